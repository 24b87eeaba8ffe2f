"""Python rules, splits and experiment files that never return."""

import json
import threading
from contextvars import ContextVar

import pytest

from exporter import Recorder
from exporter.config import python_file, reloading, split_guard, watchdog
from exporter.config.loader import ConfigLoader
from exporter.errors import UserError
from exporter.pipeline import reader, replay, workers
from exporter.pipeline.loop import RULE_RETRY_SECONDS
from tests.support.process import Served, eventually, run

HANGS = {
    "loop": "while True: pass",
    "sleep": "time.sleep(1e6)",
    "lock": "threading.Event().wait()",
    "regex": "re.match('(a+)+$', 'a' * 99 + 'b')",
    "caught": "try: time.sleep(1e6)\n    except: return",
    "retried": "while True:\n        try: time.sleep(1e6)\n        except: time.sleep(0)",
}
EXPERIMENT = """
import os, re, threading, time
from exporter import define_ab

def hang():
    {hang}

def rule(event):
    if os.path.exists({flag!r}):
        hang()
    return 1

def split(context):
    if os.path.exists({flag!r}):
        hang()
    return "a"

experiment = define_ab(
    variants={{"a": {{}}, "b": {{}}}},
    split=split,
    derive={{
        "risky": {{"event": "action.result", "value": rule}},
        "sound": {{"event": "action.result", "value": lambda event: 1}},
    }},
)
"""
OTHER = "variants: {a: {}, b: {}}\nsplit: {by: always, variant: b}"
TOKEN = "t" * 32
REQUEST = ContextVar("request")


@pytest.fixture(autouse=True)
def short_limits(monkeypatch):
    monkeypatch.setattr(watchdog, "_TICK_SECONDS", 0.01)
    monkeypatch.setattr(reader, "RULE_SECONDS", 0.1)
    monkeypatch.setattr(split_guard, "SPLIT_SECONDS", 0.3)
    monkeypatch.setattr(reloading, "_USUAL_SECONDS", 0.01)


def declare(rig, hang="sleep"):
    """The rule and the split hang while the file that this returns exists."""
    flag = rig.root.parent / "hang"
    rig.declare(EXPERIMENT.format(hang=HANGS[hang], flag=str(flag)), "exp.py")
    return flag


def counts(scrape):
    custom = {s.labels["name"]: s.value for s in scrape.series("custom_total", variant="a")}
    return scrape("turns_total"), custom, scrape("ab_exporter_set_aside")


def notes(rig):
    return rig.client().get("/v1/abs").json["experiments"][0]["notes"]


@pytest.mark.parametrize("hang", HANGS)
def test_a_rule_that_hangs_is_set_aside_and_catches_up(rig, hang):
    flag = declare(rig, hang)
    log = rig.log().start().turn()
    rig.start()
    flag.touch()
    log.turn()
    rig.log("ses_2").start().turn()
    scrape = rig.settle()
    assert (counts(scrape), scrape.errors()) == ((3, {"sound": 3}, 1), {"derive": 1})
    assert "risky is not shown" in notes(rig)[0]
    flag.unlink()
    rig.settle(RULE_RETRY_SECONDS)
    assert counts(rig.settle()) == (3, {"risky": 3, "sound": 3}, 0)
    assert notes(rig) == []


def test_a_rule_that_hangs_in_a_recount_keeps_its_totals_until_it_is_mended(rig):
    flag = declare(rig)
    deleted, kept = rig.log().start().turn(), rig.log("ses_2").start().turn()
    rig.start()
    deleted.path.unlink()
    flag.touch()
    kept.turn()
    rig.settle()
    assert counts(rig.start()) == (3, {"sound": 3}, 1)
    flag.unlink()
    assert counts(rig.start()) == (3, {"risky": 3, "sound": 3}, 0)


@pytest.mark.parametrize("cores", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_first_replay_waits_for_a_rule_once_in_each_process(rig, monkeypatch, cores):
    monkeypatch.setattr(replay, "_BATCH_BYTES", 1)
    monkeypatch.setattr(workers, "usable_cores", lambda: cores)
    flag = declare(rig, "loop")
    flag.touch()
    for number in range(12):
        rig.log(f"ses_{number}").start().turn()
    scrape = rig.start()
    assert (counts(scrape), scrape.errors()) == ((12, {"sound": 12}, 1), {"derive": cores})
    flag.unlink()
    rig.reload()
    assert counts(rig.settle()) == (12, {"risky": 12, "sound": 12}, 0)


@pytest.mark.slow
def test_report_says_that_a_rule_is_set_aside(rig):
    declare(rig, "lock").touch()
    rig.log().start().turn()
    report = run("report", "--state-root", rig.root, "--config", rig.config)
    assert "The metric risky is not shown" in report.stdout
    assert "exp/risky is set aside" in report.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("hang", "returns"), [("loop", True), ("sleep", False), ("lock", False)])
def test_a_split_that_hangs_skips_only_its_experiment(rig, monkeypatch, hang, returns):
    flag = declare(rig, hang)
    flag.touch()
    rig.declare(OTHER, "other.yaml")
    recorder, threads = Recorder(rig.root, rig.config), threading.active_count()
    for number in range(5):
        assert recorder.session(f"ses_{number}").abs == {"exp": None, "other": "b"}
    eventually(lambda: threading.active_count() <= threads + (not returns))
    flag.unlink()
    monkeypatch.setattr(split_guard, "RETRY_SECONDS", 0)
    assert recorder.session("ses_later").abs["exp"] == ("a" if returns else None)


def test_a_split_sees_its_callers_context_variables(rig):
    rig.declare(
        f"from exporter import define_ab\nfrom {__name__} import REQUEST\n"
        "experiment = define_ab(variants={'a': {}, 'b': {}}, split=lambda _: REQUEST.get())",
        "exp.py",
    )
    REQUEST.set("b")
    assert Recorder(rig.root, rig.config).session("ses_1").abs == {"exp": "b"}


def test_a_file_that_hangs_at_the_start_is_invalid(rig, monkeypatch):
    monkeypatch.setattr(python_file, "LOAD_SECONDS", 0.05)
    rig.declare("import time\ntime.sleep(1e6)", "exp.py")
    with pytest.raises(UserError, match=r"exp\.py:2: still loading"):
        ConfigLoader(rig.config, {}).load()


def test_a_file_that_hangs_in_a_reload_is_invalid_in_the_end(rig, monkeypatch):
    loader = ConfigLoader(rig.config, {})
    loader.load()
    monkeypatch.setattr(python_file, "LOAD_SECONDS", 0.05)
    rig.declare("while True: pass", "exp.py")
    with pytest.raises(UserError, match=r"exp\.py: still loading"):
        eventually(loader.reload)
    declare(rig)
    assert list(eventually(loader.reload).declared.experiments) == ["exp"]


def test_a_recorder_keeps_the_last_config_while_a_file_hangs(rig):
    rig.declare(OTHER, "other.yaml")
    recorder = Recorder(rig.root, rig.config)
    rig.declare("import time\ntime.sleep(1e6)", "exp.py")
    assert recorder.session("ses_1").abs == {"other": "b"}
    declare(rig)
    ids = (f"ses_{number}" for number in range(2, 10_000))
    eventually(lambda: recorder.session(next(ids)).abs == {"exp": "a", "other": "b"})


@pytest.mark.slow
def test_a_sidecar_goes_on_through_every_hang_and_takes_up_the_mended_config(rig, cleanup):
    declare(rig, "loop").touch()
    rig.declare(OTHER, "other.yaml")
    rig.log("ses_0").start()
    flags = ("--state-root", rig.root, "--config", rig.config, "--data-dir", rig.data)
    served = Served("serve", *flags, env={"AB_EXPORTER_TOKEN": TOKEN})
    cleanup.callback(served.kill)
    served.ready()

    def enroll(session_id):
        request = json.dumps({"sessionId": session_id}).encode()
        status, body, _ = served.get(
            "/v1/enrollments", request, {"Authorization": f"Bearer {TOKEN}"}
        )
        assert status == 200
        return json.loads(body)["abs"]

    log = rig.log().start().turn()
    assert enroll("ses_2") == {"exp": None, "other": "b"}
    assert counts(served.shows("turns_total", 1)) == (1, {"sound": 1}, 2)
    assert len(json.loads(served.get("/v1/abs")[1])["experiments"][0]["notes"]) == 2

    loading = rig.root.parent / "loading"
    rig.declare(f"import time\nopen({str(loading)!r}, 'w').close()\ntime.sleep(1e6)", "exp.py")
    eventually(loading.exists)
    log.turn()
    served.shows("turns_total", 2)

    rig.declare(EXPERIMENT.format(hang="pass", flag=""), "exp.py")
    eventually(lambda: counts(served.scrape()) == (2, {"risky": 2, "sound": 2}, 0))
    assert enroll("ses_3") == {"exp": "a", "other": "b"}
    assert served.stop() == 0


def test_a_bad_line_is_reported_once_though_a_hang_has_it_read_twice(rig):
    declare(rig).touch()
    log = rig.log().start()
    with log.path.open("ab") as file:
        file.write(b'{"type": "turn.completed", broken\n')
    log.turn()
    assert list(rig.start().dropped().values()) == [1]
