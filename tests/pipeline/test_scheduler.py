"""When a log is read, and what goes first."""

import shutil
import sys
from types import SimpleNamespace

import pytest

from exporter.pipeline.scheduler import ACTIVE_SECONDS, SWEEP_SECONDS, TICK_SECONDS
from exporter.pipeline.streaming import PUT_OFF_SECONDS
from exporter.sources.agent_sdk.source import AgentSdk
from exporter.sources.notifier import Notifier
from tests.support.process import eventually

TICK = TICK_SECONDS + 0.001
SLOW_RULE = """import stopwatch
from exporter import define_ab
experiment = define_ab(
    variants={"a": {}, "b": {}}, derive={"metric": lambda event: stopwatch.spend(0.001)}
)"""


@pytest.fixture
def reads(monkeypatch):
    """The id of each session that is read."""
    ids, read = [], AgentSdk.read
    monkeypatch.setattr(
        AgentSdk, "read", lambda self, key, *rest: ids.append(key.id) or read(self, key, *rest)
    )
    return ids


@pytest.fixture
def slow_rule(rig, monkeypatch):
    """Declares a rule that takes 1 ms an event on the rig's clock."""

    def spend(seconds):
        rig.now += seconds
        return 1

    monkeypatch.setitem(sys.modules, "stopwatch", SimpleNamespace(spend=spend))
    return lambda: rig.declare(SLOW_RULE, "exp.py")


def turns_after_notifications(rig):
    """The clock stands still, so nothing is polled or swept."""
    rig.loop.step(rig.loop.wait())
    return rig.scrape()("turns_total")


def test_an_active_session_is_read_at_the_next_tick(rig):
    log = rig.log().start()
    rig.start(notifications=True)
    log.turn()
    assert rig.step(TICK)("turns_total") == 1


def test_a_tick_reads_only_the_logs_that_changed(rig, reads):
    logs = [rig.log(f"ses_{number}").start() for number in range(3)]
    rig.start(notifications=True)
    reads.clear()
    logs[1].turn()
    for _ in range(3):
        rig.step(TICK)
    assert reads == ["ses_1"]


@pytest.fixture
def in_mid_turn(rig, reads):
    """A polled log that has been read up to a turn's start, and the line that ends the turn."""
    log = rig.live_log().start()
    rig.start(notifications=True)
    *lines, end = (line for line in log.turn_lines(tools=0) if b'"turn.' in line)
    log.append(*lines)
    assert rig.step(TICK)("open_turns") == 1
    reads.clear()
    return log, end


def test_a_log_that_streams_in_mid_turn_is_read_only_every_few_seconds(rig, reads, in_mid_turn):
    log, _ = in_mid_turn
    for _ in range(round(1.5 * PUT_OFF_SECONDS / TICK)):
        log.append(log.line("message.appended", {"delta": "a"}))
        rig.step(TICK)
    assert reads == ["ses_1"]


@pytest.mark.parametrize("written", [0, 3, 6])
def test_a_streaming_turn_is_counted_at_the_tick_after_its_end(rig, in_mid_turn, written):
    """`written` bytes of the event's type are there a tick earlier."""
    log, end = in_mid_turn
    cut = end.index(b'"turn.') + written
    log.append(end[:cut])
    rig.step(TICK)
    log.append(end[cut:])
    assert rig.step(TICK)("turns_total") == 1


def test_a_log_that_stops_streaming_is_read_by_the_next_sweep(rig, reads, in_mid_turn):
    log, _ = in_mid_turn
    log.append(log.line("action.result", {"toolName": "search"}))
    rig.step(TICK)
    assert not reads
    rig.step(SWEEP_SECONDS)
    assert reads == ["ses_1"]


def test_a_write_that_leaves_the_stamp_as_it_was_is_read_by_the_sweep(rig, monkeypatch):
    monkeypatch.setattr("exporter.sources.files.stamp_of", lambda status: 7)
    monkeypatch.setattr("exporter.sources.files._COARSEST_CLOCK", 3600)
    log = rig.log().start()
    rig.start()
    log.turn()
    assert rig.step()("turns_total") == 1


def test_a_watched_session_is_swept_in_turn_when_no_notification_comes(rig, monkeypatch):
    monkeypatch.setattr(Notifier, "watch", lambda self, agents, sessions, now: sessions)
    monkeypatch.setattr("exporter.sources.sweep._WATCHED_PER_SWEEP", 1)
    monkeypatch.setattr("exporter.sources.sweep._IDLE_PER_SWEEP", 0)
    logs = [rig.log(f"ses_{number}").start() for number in range(3)]
    rig.start(notifications=True)
    rig.step(ACTIVE_SECONDS + 1)
    for log in logs:
        log.turn()
    assert [rig.step()("turns_total") for _ in logs] == [1, 2, 3]


@pytest.mark.slow
def test_a_quiet_session_is_watched_instead_of_polled(rig):
    log = rig.log().start()
    rig.start(notifications=True)
    rig.step(ACTIVE_SECONDS + 1)
    eventually(lambda: rig.step() and rig.loop._scheduler.seconds_to_wait() > TICK)
    log.turn()
    eventually(lambda: turns_after_notifications(rig) == 1)


@pytest.mark.slow
def test_a_new_session_is_notified_and_then_polled(rig):
    rig.log().start().idle()
    rig.start(notifications=True)
    log = rig.log("ses_new")

    def is_notified():
        shutil.rmtree(log.path.parent, ignore_errors=True)  # until the watcher has begun
        log.path.parent.mkdir()
        rig.loop.step(paths := rig.loop.wait())
        return paths

    eventually(is_notified)
    log.start().turn()
    assert rig.step(TICK)("turns_total") == 1


def test_a_session_that_is_deleted_while_it_is_polled_leaves_the_listing(rig):
    log = rig.log().start()
    rig.start(notifications=True, allow_anonymous=True)
    shutil.rmtree(log.path.parent)
    rig.step(TICK)
    assert rig.client().get("/v1/abs").json["sessions"] == []


@pytest.mark.parametrize("work", ["recount", "backlog"])
def test_a_live_turn_does_not_wait_for_background_work_under_a_slow_rule(rig, slow_rule, work):
    logs = [rig.log(f"ses_{number}").start() for number in range(100)]
    live = rig.log("ses_live").start({"exp": "b"})
    if work == "backlog":
        slow_rule()
        rig.start()
    for log in logs:
        log.turn(tools=17).idle()
    if work == "recount":
        rig.start()
        slow_rule()
    rig.open(notifications=True)
    rig.loop.start(lambda: False)
    rig.step(0)

    for turns in range(1, 6):
        live.turn()
        ended = rig.now
        while rig.step(0)("turns_total", variant="b") != turns:
            assert rig.loop.is_busy
        assert rig.now - ended < 0.2
    assert rig.loop.is_busy
    assert rig.settle()("custom_total", variant="a") == 100 * 20


def test_a_long_log_does_not_hold_up_the_rest_of_the_backlog(rig, slow_rule):
    logs = [rig.log("ses_long").start(), rig.log("ses_short").start({"exp": "b"})]
    slow_rule()
    rig.start()
    logs[0].append(logs[0].line("message.appended", {"text": "x" * 1000}) * 2000).turn().idle()
    logs[1].turn().idle()
    rig.open()
    rig.loop.start(lambda: False)
    rig.step(0)
    scrape = rig.step(0)
    assert (scrape("turns_total", variant="a"), scrape("turns_total", variant="b")) == (0, 1)


@pytest.mark.parametrize("work", ["recount", "backlog"])
def test_no_step_is_long_while_a_slow_rule_goes_through_one_long_log(rig, slow_rule, work):
    log = rig.log().start()
    if work == "backlog":
        slow_rule()
        rig.start()
    log.turn(tools=1500).idle()
    if work == "recount":
        rig.start()
        slow_rule()
    rig.open()
    rig.loop.start(lambda: False)
    while rig.loop.is_busy:
        before = rig.now
        rig.loop.step([])
        assert rig.now - before < 0.2
    assert rig.scrape()("custom_total") == 1503
