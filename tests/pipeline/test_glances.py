"""A streaming session is read when a turn ends, when it falls quiet, and every few seconds."""

import shutil

import pytest


@pytest.fixture
def log(rig):
    log = rig.log().start()
    rig.start(allow_anonymous=True)
    return log


@pytest.fixture
def notify(rig, log, monkeypatch):
    """Appends to the log, and tells the loop of it with no sweep."""
    (key,) = rig.loop._tailer.sweep.recent(rig.now)
    monkeypatch.setattr(rig.loop._notifier, "keys_for", lambda paths, _: [key] * len(paths))

    def append(*lines):
        log.append(*lines)
        rig.loop.step([str(log.path)])
        return rig.scrape()

    return append


def test_the_end_of_a_turn_is_read_at_once_and_its_deltas_are_not(rig, log, notify):
    started, delta, result, completed = log.turn_lines()
    read = notify(started)("ab_exporter_read_bytes_total")
    assert notify(delta, result, completed[:70])("ab_exporter_read_bytes_total") == read
    assert notify(completed[70:])("tool_calls_total") == 1


def test_an_assignment_is_read_at_once(log, notify):
    notify(log.line("message.received"))
    assigned = log.line("ab.assigned", {"experiment": "late", "variant": "a"})
    assert notify(assigned)("sessions_total", experiment="late") == 1


def test_a_session_that_falls_quiet_is_read_a_sweep_later(rig, log, notify):
    notify(log.line("message.received"))
    notify(log.line("turn.started", turn="t"))
    assert [rig.step()("open_turns") for _ in range(2)] == [0, 1]


def test_a_session_that_never_falls_quiet_is_read_by_the_sixth_sweep(rig, log, notify):
    notify(log.line("message.received"))
    notify(log.line("turn.started", turn="t"))
    seen = []
    for _ in range(6):
        notify(log.line("message.appended", {"delta": "x"}))
        seen.append(rig.step()("open_turns"))
    assert seen == [0, 0, 0, 0, 0, 1]


def test_a_session_that_is_deleted_while_it_streams_leaves_the_listing(rig, log, notify):
    notify(log.line("message.received"))
    notify(log.line("message.appended", {"delta": "x"}))
    shutil.rmtree(log.path.parent)
    rig.step()
    assert rig.client().get("/v1/abs").json["sessions"] == []


def test_a_turns_end_that_no_notification_tells_of_is_read_at_the_next_sweep(rig, log, notify):
    started, delta, *rest = log.turn_lines()
    notify(started)
    notify(delta)
    log.append(*rest)
    assert rig.step()("turns_total") == 1
