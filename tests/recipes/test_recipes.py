"""The recipes of docs/traces.md, run with the real frameworks against a stand-in model."""

import os
import subprocess
from contextlib import closing

import pytest

from tests.end_to_end.test_manual import PROJECT, examples
from tests.recipes.model import Model
from tests.support.process import Served

pytestmark = pytest.mark.slow

HOME = PROJECT / ".tools/frameworks"
SHARED, PYDANTIC_AI, OPENAI_AGENTS, LANGGRAPH, _ = examples("traces.md", "python")
ONLY_LOOPBACK = """
import os, sys

def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        print("stopped a call to", arguments[0], file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(only_loopback)
"""
# Each of six sessions has a turn that completes, and one that fails after its tool call.
PYTHON_DRIVER = '''
from contextlib import suppress
from experiment import rate

def weather(city: str) -> str:
    """Looks the weather up."""
    return "CANARY sunny"

for number in range(6):
    assert reply(f"s{number}", "CANARY ask", [weather]) == "CANARY reply"
    with suppress(Exception):
        reply(f"s{number}", "CANARY fail", [weather])
    rate(f"s{number}", 2)
'''
NODE_DRIVER = """
import { z } from "zod";

const weather = { inputSchema: z.object({ city: z.string() }), execute: () => "CANARY sunny" };
for (let number = 0; number < 6; number++) {
  await reply(`s${number}`, "CANARY ask", { weather });
  await reply(`s${number}`, "CANARY fail", { weather }).catch(() => {});
  await rate(`s${number}`, 2);
}
await provider.shutdown();
"""


def require_installed(pattern, *, in_ci=True):
    if not any(HOME.glob(pattern)):
        how = "run .ci/install-frameworks" + ("" if in_ci else " --all")
        (pytest.fail if in_ci and os.environ.get("CI") else pytest.skip)(how)


@pytest.fixture
def check(rig, tmp_path, cleanup):
    def run(*command):
        rig.declare(examples("traces.md", "yaml")[0], "small-model.yaml")
        token = {"AB_EXPORTER_TOKEN": "hush"}
        folders = ("--config", rig.config, "--data-dir", rig.data)
        served = Served("serve", "--traces", *folders, env=token)
        cleanup.callback(served.kill)
        model = cleanup.enter_context(closing(Model()))
        # Nothing is inherited, so no framework finds a key, a proxy or a place to upload to.
        env = token | {
            "HOME": str(tmp_path),
            "AB_EXPORTER_URL": served.ready().url,
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{served.url}/v1/traces",
            "OTEL_EXPORTER_OTLP_TRACES_HEADERS": "X-API-Key=hush",
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "none",
            "LANGSMITH_TRACING": "false",
            "DO_NOT_TRACK": "1",
            "PYDANTIC_AI_NO_VERSION_CHECK": "1",
            "PYDANTIC_AI_NO_BANNER": "1",
        }
        subprocess.run(command, cwd=tmp_path, env=env, check=True, timeout=120)

        scrape = served.shows("turns_total", 12)
        for variant, name in (("large", "gpt-4o"), ("small", "gpt-4o-mini")):
            bill = model.bills[name]
            assert bill["cost_usd_total"] > 0
            assert {key: scrape(key, variant=variant) for key in bill} == pytest.approx(bill)
        names = ("sessions_total", "turn_failures_total", "tool_calls_total", "outcome_sum")
        assert [scrape(name) for name in names] == [6, 6, 12, 12]
        assert scrape("unpriced_turns_total") == scrape("unpriced_failures_total") == 0
        assert (model.instructed, scrape.dropped()) == ({"gpt-4o-mini"}, {})
        assert "CANARY" not in served.output + scrape.text
        assert not any(b"CANARY" in path.read_bytes() for path in rig.data.iterdir())

    return run


@pytest.mark.parametrize(
    ("package", "recipe"),
    [("pydantic_ai", PYDANTIC_AI), ("agents", OPENAI_AGENTS), ("langgraph", LANGGRAPH)],
    ids=["pydantic-ai", "openai-agents", "langgraph"],
)
def test_a_python_recipe_gives_the_models_bill(check, tmp_path, package, recipe):
    require_installed(f"python/lib/*/site-packages/{package}", in_ci=package == "pydantic_ai")
    (tmp_path / "experiment.py").write_text(SHARED)
    (tmp_path / "main.py").write_text(ONLY_LOOPBACK + recipe + PYTHON_DRIVER)
    check(HOME / "python/bin/python", "main.py")


def test_the_vercel_recipe_gives_the_models_bill(check, tmp_path):
    require_installed("node_modules/ai")
    (tmp_path / "node_modules").symlink_to(HOME / "node_modules")
    (tmp_path / "main.mjs").write_text(examples("traces.md", "js")[0] + NODE_DRIVER)
    check(HOME / "node/bin/node", "main.mjs")
