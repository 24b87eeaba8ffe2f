"""docs/tutorial.md, followed as it is written."""

import json
import re
from pathlib import Path

import pytest

from tests.end_to_end.test_manual import examples, page, shell
from tests.support.process import Served

# The tests already run where the package is installed, so they leave out that step.
_, FOLDER, VALIDATE, FIRST, SECOND, REPORT, SERVE, GATE = examples("tutorial.md", "sh")
FILES = re.findall(r"(?s)Save \w+ as `([^`]+)`.*?```\w+\n(.*?)```", page("tutorial.md"))
WAIT, SHIP = examples("tutorial.md", "text")


@pytest.fixture(autouse=True)
def lesson(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.chdir(shell(FOLDER + "pwd").stdout.strip())
    for name, text in FILES:
        Path(name).write_text(text)


def gate():
    job = shell(GATE)
    return job.returncode, job.stdout.splitlines()[-1]


def test_a_cheaper_prompt_waits_and_then_ships(cleanup):
    assert shell(VALIDATE).returncode == 0
    assert shell(FIRST).stdout.startswith(WAIT.rstrip())
    assert gate() == (0, "Not yet.")
    assert shell(SECOND).stdout == SHIP
    assert "better: met" in shell(REPORT).stdout

    served = Served(*SERVE.split()[1:])
    cleanup.callback(served.kill)
    results = json.loads(served.ready().get("/v1/abs")[1])
    assert results["experiments"][0]["analysis"]["decisions"][0]["status"] == "ship"
    assert results["sessions"]
    assert gate() == (0, "Promote it.")


def test_a_prompt_that_resolves_less_fails_the_job():
    good, bad = re.search(r"To see `stop`, change `(.*?)` to `(.*?)`", page("tutorial.md")).groups()
    agent = Path("agent.py")
    agent.write_text(agent.read_text().replace(good, bad))
    assert shell(FIRST).returncode == 3
    assert gate() == (1, "Roll it back.")


def test_a_mistake_in_the_config_fails_the_job():
    Path("config/ab/short-prompt.yaml").write_text("varaints:")
    assert shell(GATE).returncode == 2
