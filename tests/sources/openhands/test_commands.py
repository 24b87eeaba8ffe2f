"""The real commands, on conversations whose every text is a canary."""

import json
from datetime import UTC, datetime

from benchmarks import openhands_root
from tests.sources.openhands.conversation import TAGS
from tests.support.logs import Log
from tests.support.process import Served, run

LEAKY_RULES = """
from exporter import define_ab

experiment = define_ab(
    variants={"a": {}, "b": {}},
    derive={"raises": lambda e: int(e.data["text"]), "text": lambda e: e.data["text"]},
)
"""


def arms(*flags):
    (experiment,) = json.loads(run("report", *flags, "--format", "json").stdout)["experiments"]
    return {v["key"]: v["metrics"] | {"sessions": v["sessions"]} for v in experiment["variants"]}


def test_both_roots_feed_the_same_arms(rig, tmp_path):
    rig.conversation().run()
    Log(tmp_path / "sdk").start().turn()
    arm = arms("--openhands-root", rig.root, "--state-root", tmp_path / "sdk")["a"]
    assert (arm["sessions"], arm["turns"], arm["inputTokens"]) == (2, 2, 200)


def test_report_gives_the_totals_of_a_generated_root(rig):
    expected = openhands_root.write(rig.root, 60, seed=1)
    found = arms("--openhands-root", rig.root)
    assert {key: {name: found[key][name] for name in expected[key]} for key in found} == expected


def test_no_text_of_a_conversation_leaves_the_sidecar(rig, cleanup):
    rig.declare(LEAKY_RULES, "exp.py")
    rig.conversation(0).run()
    flags = ("--openhands-root", rig.root, "--config", rig.config, "--data-dir", rig.data)
    served = Served("serve", *flags, "--allow-anonymous")
    cleanup.callback(served.kill)
    served.ready()

    tags = TAGS | {"automationname": "CANARY"}
    conversation = rig.conversation(1, tags, now=datetime.now(UTC)).status("running")
    conversation.status("CANARY").status({"CANARY": 1}).event("CANARY", timestamp="CANARY")
    conversation.event("AgentErrorEvent", tool_name="CANARY_tool", error="CANARY")
    conversation.tool(is_error=True).save().status("error")
    scrape = served.shows("turn_failures_total", 1)
    assert (scrape("tool_errors_total"), list(scrape.errors())) == (2, ["derive"])
    seen = [scrape.text.encode(), served.get("/v1/abs")[1], served.get("/")[1]]
    seen += [file.read_bytes() for file in rig.data.iterdir()]
    served.stop()

    conversation.files[1].write_text('{"kind": ["CANARY"]}')
    (conversation.path / "base_state.json").write_text('{"stats": "CANARY"}')
    (rig.conversation(2).path / "meta.json").write_text('{"tags": CANARY')
    report = run("report", *flags, "--format", "json")
    assert "2 bad_file" in report.stderr
    assert "1 unreadable" in report.stderr
    seen.append((served.output + report.stdout + report.stderr).encode())
    assert b"CANARY" not in b"".join(seen)
