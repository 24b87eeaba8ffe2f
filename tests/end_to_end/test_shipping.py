"""The examples of docs/shipping.md and docs/outcomes.md, as they are written."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.end_to_end.test_manual import examples
from tests.support.process import ENVIRONMENT, require


def shell(script, **variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = ENVIRONMENT | {"PATH": path, "no_proxy": "*"} | variables
    return subprocess.run(["sh", "-ec", script], capture_output=True, text=True, env=env)


@pytest.mark.parametrize(
    ("sessions", "resolves", "exits", "step"),
    [
        (40, 0.9, (4, 0), "Not yet."),
        (2000, 0.9, (0, 0), "promote"),
        (600, 0.5, (3, 1), "roll-back"),
    ],
)
def test_a_changed_prompt_leads_to_a_gate(tmp_path, monkeypatch, sessions, resolves, exits, step):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(1)

    def answer(question, extra_instructions):
        cost, rate = (0.7, resolves) if extra_instructions else (1, 0.9)
        return SimpleNamespace(cost_usd=cost * rng.uniform(1, 2), text=str(rng.random() < rate))

    monkeypatch.setitem(sys.modules, "my_agent", SimpleNamespace(answer=answer))
    Path("config/ab").mkdir(parents=True)
    Path("config/ab/short-prompt.yaml").write_text(examples("shipping.md", "yaml")[0])
    exec(examples("shipping.md", "python")[0], agent := {})
    rows = (f"ticket-{n},{agent['handle'](f'ticket-{n}', '?')}\n" for n in range(sessions))
    Path("resolved.csv").write_text(examples("shipping.md", "csv")[0] + "".join(rows))
    for name in ("promote", "roll-back"):
        Path(name).write_text(f"#!/bin/sh\necho {name}")
        Path(name).chmod(0o755)

    asked, gate = map(shell, examples("shipping.md", "sh"))
    assert (asked.returncode, gate.returncode) == exits, asked.stdout + asked.stderr
    assert gate.stdout.splitlines()[-1] == step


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
