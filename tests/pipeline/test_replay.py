"""History, samples and restarts."""

import os
import shutil
import signal
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.pipeline import replay, workers
from exporter.sources import files
from tests.support.logs import START, Log
from tests.support.rig import Rig


def test_history_rebuilds_the_counters_and_gives_no_sample(rig):
    rig.declare("variants: {a: {label: First}, b: {}}\nderive: {calls: {event: action.result}}")
    log = rig.log().start().turn()
    assert (rig.start()("turns_total"), rig.samples()) == (1, [])
    log.turn(status="error")
    ledger = rig.settle().series("turns_total")[0].labels["ledger"]
    (sample,) = rig.samples()
    metrics = sample.pop("metrics")
    assert sample == {
        "id": f"{ledger}-0000000001",
        "experiment": "exp",
        "variant": "a",
        "variantLabel": "First",
        "agent": None,
        "sessionId": "ses_1",
        "channelId": "http",
        "reason": "turn.failed",
        "at": "2026-03-01T00:00:09Z",
    }
    assert (metrics["turns"], metrics["wallTimeMs"], metrics["custom"]) == (2, 6000, {"calls": 2})


def test_a_restart_serves_the_stored_totals_first_and_reads_only_new_bytes(rig):
    log = rig.log().start().turn()
    before = rig.start()
    rig.close()
    size = log.path.stat().st_size
    log.turn()
    rig.open()
    rig.loop.adopt_config()
    assert rig.scrape().arm_series() == before.arm_series()
    rig.loop.start(lambda: False)
    scrape = rig.settle()
    assert scrape("ab_exporter_read_bytes_total") == log.path.stat().st_size - size
    assert (scrape("turns_total"), len(rig.samples())) == (2, 1)


def test_an_arms_start_time_is_its_first_event_and_then_never_moves(rig):
    rig.log("ses_a", start=START.replace(day=9)).start()
    rig.log("ses_b").start()
    rig.start()
    rig.log("ses_c", start=START.replace(year=2020)).start()
    rig.start()
    (arm,) = rig.snapshot.arms.values()
    assert (arm.started, arm.settled["sessions"]) == (START.timestamp() + 1, 3)


def test_an_interrupted_first_replay_shows_nothing_and_resumes_as_history(rig, monkeypatch):
    monkeypatch.setattr(replay, "_BATCH_BYTES", 1)
    logs = [rig.log(f"ses_{number}").start().turn() for number in range(5)]
    rig.open()
    rig.loop.start(lambda: True)
    scrape = rig.scrape()
    assert scrape("ab_exporter_read_events_total") > 0
    assert (scrape.arm_series(), scrape("ab_exporter_ready")) == ({}, 0)
    logs[-1].turn()
    assert rig.start()("turns_total") == 6
    assert [sample["sessionId"] for sample in rig.samples()] == ["ses_4"]


def test_mending_a_wrong_root_does_not_turn_history_into_traffic(rig):
    rig.log().start().turn()
    rig.start(state_root=str(rig.root / "sessions"))
    assert "try --state-root" in rig.health.notice
    assert (rig.start(state_root=str(rig.root))("turns_total"), rig.samples()) == (1, [])


def test_a_root_that_is_new_to_the_ledger_brings_history_and_no_samples(rig, tmp_path):
    known = rig.log().start().turn()
    rig.start()
    known.turn()
    moved = shutil.copytree(rig.root, tmp_path / "moved")
    log = Log(moved, "ses_2").start().turn()
    assert rig.start(state_root=str(moved))("turns_total") == 2
    assert [sample["sessionId"] for sample in rig.samples()] == ["ses_1"]
    log.turn()
    Log(moved, "ses_3").start().turn()
    assert (rig.start()("turns_total"), len(rig.samples())) == (4, 3)
    assert rig.scrape()("analysis_moment", term="turns") == 5


def test_a_root_that_becomes_readable_brings_history_and_no_samples(rig, monkeypatch):
    def refuse(path):  # root can read anything, so chmod would not do
        raise PermissionError(13, "Permission denied", path)

    log = rig.log().start().turn().idle()
    with monkeypatch.context() as patch:
        patch.setattr(files, "subfolders", refuse)
        assert rig.start().dropped() == {"unreadable": 1}
    assert (rig.settle()("turns_total"), rig.samples()) == (1, [])
    log.turn()
    assert (rig.settle()("turns_total"), len(rig.samples())) == (2, 1)


def test_with_history_excluded_counters_start_at_zero_in_series_of_their_own(rig):
    log = rig.live_log().start().turn()
    *running, end = log.turn_lines(tools=2)
    log.append(*running)
    excluded = rig.start(history="exclude")
    assert [excluded(n) for n in ("sessions_total", "turns_total", "open_turns")] == [0, 0, 1]
    log.append(end)
    excluded = rig.start()
    assert (excluded("turns_total"), excluded("tool_calls_total")) == (1, 2)
    included = rig.start(history="include")
    assert included("turns_total") == 2
    assert included.series("turns_total")[0].labels != excluded.series("turns_total")[0].labels


turns = st.fixed_dictionaries(
    {
        "tools": st.integers(0, 3),
        "errors": st.integers(0, 2),
        "status": st.sampled_from([None, "error", "cancelled"]),
        "cost": st.sampled_from([None, 0.1, 0.000_007]),
    }
)


def unlabelled(scrape):
    return {
        (name, tuple(label for label in labels if label[0] not in ("ledger", "replica"))): value
        for (name, labels), value in scrape.arm_series().items()
        if "ledger" not in name
    }


@settings(max_examples=60)
@given(st.lists(turns, min_size=1, max_size=4), st.data())
@pytest.mark.slow
def test_however_a_log_is_cut_live_totals_equal_replayed_ones(tmp_path_factory, turns, data):
    with closing(Rig(tmp_path_factory.mktemp("live"))) as rig:
        rig.declare("variants: {a: {}, b: {}}\nderive: {deltas: {event: message.appended}}")
        rig.log("ses_earlier").start({})
        log = rig.log()
        text, ends = log.opening({"exp": "a", "other": "b", "skipped": None}), []
        for turn in turns:
            text += b"".join(log.turn_lines(**turn))
            ends.append(len(text) - 1)
        near_ends = st.sampled_from([end + step for end in ends for step in (-1, 0, 1)])
        cuts = sorted(data.draw(st.lists(st.integers(0, len(text)) | near_ends, min_size=1)))
        log.append(text[: cuts[0]])
        rig.start()
        for start, stop in zip(cuts, [*cuts[1:], len(text)], strict=True):
            log.append(text[start:stop])
            live = rig.start() if data.draw(st.booleans()) else rig.settle()

        expected = [
            (experiment, number)
            for number, end in enumerate(ends, 1)
            if end > cuts[0]
            for experiment in ("exp", "other")
        ]
        assert [(s["experiment"], s["metrics"]["turns"]) for s in rig.samples()] == expected
        rig.data = tmp_path_factory.mktemp("replayed")
        assert unlabelled(live) == unlabelled(rig.start())
        assert live("turns_total", experiment="exp") == live("custom_total") == len(turns)


@pytest.mark.parametrize("workers_die", [False, True])
def test_workers_give_the_same_totals_even_if_they_are_killed(rig, monkeypatch, workers_die):
    monkeypatch.setattr(replay, "_BATCH_BYTES", 1)
    monkeypatch.setattr(replay, "_BUDGET", 1)
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    rig.declare(
        f"""import os
from exporter import define_ab
def in_worker(event):
    if os.getpid() != {os.getpid()}:
        return os.kill(os.getpid(), {signal.SIGKILL}) if {workers_die} else 1
experiment = define_ab(variants=dict(a=None, b=None), derive=dict(in_worker=in_worker))""",
        "exp.py",
    )
    for number in range(10):
        log = rig.log(f"ses_{number}").start().turn()
    log.append(log.line("message.appended", {"text": "x" * 1000}) * 1000).turn()
    scrape = rig.start()
    assert (scrape("turns_total"), rig.samples()) == (11, [])
    assert (scrape("custom_total") == 0) == workers_die


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 1),
        ({"cpu.max": "300000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "20000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_workers_keep_within_the_containers_cpu_limit(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert workers.usable_cores(tmp_path) == cores
