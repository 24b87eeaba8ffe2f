"""The manual's examples run, and its tables are complete."""

import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from exporter import Experiment, RecordedSession, Recorder, Turn
from exporter.config.settings import Settings
from exporter.core.counters import COUNTERS
from tests.support.process import ENVIRONMENT, Served, require, run

PROJECT = Path(__file__).parents[2]


def page(name):
    return (PROJECT / "docs" / name).read_text()


def examples(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.DOTALL | re.MULTILINE)


def shell(script, **variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = ENVIRONMENT | {"PATH": path, "no_proxy": "*"} | variables
    return subprocess.run(["sh", "-ec", script], capture_output=True, text=True, env=env)


def test_the_python_example_leads_from_enrollment_to_a_scraped_counter(tmp_path, cleanup):
    experiment = tmp_path / "config/ab/concise-weather.yaml"
    experiment.parent.mkdir(parents=True)
    experiment.write_text(examples("experiments.md", "yaml")[0])
    folders = ("--state-root", "state", "--config", "config", "--data-dir", "data")
    served = Served("serve", *folders, cwd=tmp_path)
    cleanup.callback(served.kill)
    served.ready()
    example = examples("recorder.md", "python")[0]
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)
    scrape = served.shows("turns_total", 1)
    assert (scrape("cost_usd_total"), scrape("custom_total")) == (0.004, 1)


def test_the_python_experiment_is_valid(tmp_path):
    (tmp_path / "ab.py").write_text(examples("experiments.md", "python")[0])
    assert run("validate", "--config", tmp_path).returncode == 0


def test_outcomes_are_sent_by_curl_and_from_a_file(rig, serve, tmp_path, monkeypatch):
    require("curl")
    monkeypatch.chdir(tmp_path)
    token = {"AB_EXPORTER_TOKEN": "secret"}
    rig.declare("variants: {a: , b: }\n" + examples("outcomes.md", "yaml")[0])
    rig.log().start().turn()
    served = serve(env=token).ready()
    Path("outcomes.csv").write_text(examples("outcomes.md", "csv")[0])
    scripts = (
        s.replace("http://localhost:19464", served.url) for s in examples("outcomes.md", "sh")
    )
    posted, sent = (shell(script, **token) for script in scripts)
    assert json.loads(posted.stdout) == json.loads(examples("outcomes.md", "json")[0])
    assert (sent.returncode, sent.stdout) == (0, "ses_9\n")
    served.shows("outcome_sum", 4.5, name="rating")


def test_every_argument_of_the_recorder_is_described():
    names = set()
    for kind in (Recorder, RecordedSession, Turn):
        for name, member in vars(kind).items():
            if not name.startswith("_") or member is Recorder.__init__:
                names |= {name, *(inspect.signature(member).parameters if callable(member) else ())}
    code = " ".join(re.findall(r"`([^`\n]+)`", page("recorder.md")))
    assert names - set(re.findall(r"\w+", code)) == {"self", "__init__"}


def test_every_key_of_an_experiment_is_described():
    keys = set(Experiment.__struct_fields__) - {"auto_stop", "stop", "file"}  # no file sets these
    assert [key for key in keys if f"`{key}`" not in page("experiments.md")] == []


def test_the_example_config_is_valid():
    assert "concise-weather, tool-budget" in run("validate", "--config", PROJECT / "config").stdout


def test_every_setting_and_metric_is_described():
    assert [n for n in Settings.__struct_fields__ if f"`{n}`" not in page("configuration.md")] == []
    assert [s.name for s in COUNTERS.values() if f"`{s.name}`" not in page("metrics.md")] == []


def test_every_link_leads_somewhere():
    broken = []
    for path in (*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            target = path.parent / file if file else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((path.name, file, anchor))
    assert broken == []


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
