"""Old logs that turn up after the first start."""

import json
import os

import pytest

from tests.support.logs import Log
from tests.support.process import eventually, run

DECLARED = "variants: {a: {}, b: {}}\nderive: {calls: {event: action.result}}"


def old_logs(root, count=3, agent=""):
    return [Log(root, f"old_{n}", agent).start().turn(errors=1).idle() for n in range(count)]


def ledger_of(scrape):
    return scrape.series("turns_total")[0].labels["ledger"]


def counters(scrape):
    return {key: n for key, n in scrape.arm_series().items() if "analysis" not in key[0]}


def turns_in_results(rig):
    return sum(arm.folded.get("turns", 0) for arm in rig.snapshot.arms.values())


@pytest.mark.parametrize("history", ["include", "exclude"])
@pytest.mark.parametrize("while_down", [False, True])
def test_before_anything_is_counted_they_are_the_first_replay(rig, history, while_down):
    rig.declare(DECLARED)
    rig.root.rmdir()
    empty = rig.start(history=history)
    logs = old_logs(rig.root)
    scrape = rig.start() if while_down else rig.settle()
    shown = 3 if history == "include" else 0
    assert (scrape("turns_total"), scrape("custom_total"), rig.samples()) == (shown, shown, [])
    assert ledger_of(scrape) != ledger_of(empty)
    logs[0].turn()
    later = rig.start()
    assert (later("turns_total"), len(rig.samples())) == (shown + 1, 1)
    assert ledger_of(later) == ledger_of(scrape)


@pytest.mark.parametrize("history", ["include", "exclude"])
def test_later_they_enter_the_results_and_never_the_counters(rig, history):
    rig.declare(DECLARED)
    rig.log().start().turn(errors=1)
    before = rig.start(history=history)
    logs = old_logs(rig.root)
    for scrape in (rig.settle(), rig.start()):
        assert counters(scrape) == counters(before)
        assert (turns_in_results(rig), scrape("analysis_sessions"), rig.samples()) == (4, 4, [])
    logs[0].turn()
    assert rig.settle()("turns_total") == before("turns_total") + 1
    assert [sample["metrics"]["turns"] for sample in rig.samples()] == [2]


def test_old_logs_in_no_experiment_leave_the_series_alone(rig):
    rig.declare(DECLARED)
    before = rig.start()
    rig.log().start({}).turn().idle()
    assert ledger_of(rig.settle()) == ledger_of(before)


def test_a_log_that_was_unreadable_does_not_raise_the_counters(rig):
    rig.log().start().turn()
    (log,) = old_logs(rig.root, 1)
    away = log.path.rename(rig.root.parent / "away")
    log.path.mkdir()
    rig.start()
    log.path.rmdir()
    away.rename(log.path)
    assert (rig.settle()("turns_total"), turns_in_results(rig)) == (1, 2)


def test_the_first_turns_are_traffic_though_they_end_during_a_restart(rig):
    rig.declare(DECLARED)
    before = rig.start()
    rig.close()
    rig.log().start().turn()
    scrape = rig.start()
    assert (scrape("turns_total"), len(rig.samples())) == (1, 1)
    assert ledger_of(scrape) == ledger_of(before)


@pytest.mark.parametrize("has_counted", [False, True])
def test_a_volume_that_is_mounted_late_adds_nothing_to_increase(
    rig, serve, prometheus, tmp_path, has_counted
):
    rig.declare(DECLARED)
    if has_counted:
        rig.log().start().turn()
    logs = old_logs(tmp_path / "volume", 50, "late")
    served = serve().ready()
    server = prometheus(served.url.rpartition(":")[2])
    turns = "agent_ab_turns_total"
    eventually(lambda: server.value(f"min(count_over_time({turns}[1m])) > 2"))
    (tmp_path / "volume" / "late").rename(rig.root / "late")
    server.sees('sum(agent_ab_analysis_sessions{agent="late"})', 50)
    eventually(lambda: server.value(f'min(count_over_time({turns}{{agent="late"}}[1m])) > 2'))
    assert server.value(f"sum(increase({turns}[1m]))") == 0
    fleet = json.loads(run("report", "--prometheus", server.url, "--format", "json").stdout)
    (late,) = (result for result in fleet["experiments"] if result["agent"] == "late")
    assert late["analysis"]["arms"][0]["sessions"] == 50
    logs[0].path = rig.root / logs[0].path.relative_to(tmp_path / "volume")
    logs[0].turn()
    eventually(lambda: server.value(f"sum(increase({turns}[1m]))"))


def test_an_old_log_that_takes_the_place_of_an_empty_one_is_replayed_once(rig):
    log = rig.log().start().turn()
    text = log.path.read_bytes()
    log.path.write_bytes(b"")  # as while a restore is under way
    rig.start()
    log.path.write_bytes(text)
    os.utime(log.path, (1e9, 1e9))
    for _ in range(5):
        scrape = rig.step()
    assert (scrape("turns_total"), rig.loop.is_busy) == (1, False)


def test_an_enrollment_is_traffic_though_its_empty_log_is_old(rig, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    rig.declare("variants: {a: {}, b: {}}\nsplit: {by: always, variant: b}")
    rig.log("ses_other").start().turn()
    rig.log().append(b"").idle()
    rig.start()
    rig.client("secret").simulate_post("/v1/enrollments", json={"sessionId": "ses_1"})
    assert rig.settle()("sessions_total", variant="b") == 1
