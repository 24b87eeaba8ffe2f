"""Nothing grows without bound."""

import json
import resource
import shutil
import sqlite3
from contextlib import closing

import pytest

from exporter.ledger.schema import FILE
from tests.support.process import run

DAY = 86_400
DECLARED = "variants: {a: {}, b: {}}"


def rows(rig, table):
    with closing(sqlite3.connect(rig.data / FILE)) as ledger:
        return ledger.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_samples_are_kept_for_a_week_and_deleted_sessions_for_a_year(rig):
    rig.log("ses_kept").start()
    rig.start()
    log = rig.log().start().turn()
    rig.settle()
    shutil.rmtree(log.path.parent)
    rig.settle()
    kept = []
    for days in (6, 2, 356, 2):
        assert rig.settle(seconds=days * DAY)("turns_total") == 1
        kept.append((rows(rig, "abs"), rows(rig, "sessions")))
    assert kept == [(1, 2), (0, 2), (0, 2), (0, 1)]
    rig.log("ses_later").start().turn()
    rig.settle()
    assert rig.samples()[0]["id"].endswith("2")


def test_samples_stored_while_the_clock_was_ahead_do_not_keep_later_ones(rig, monkeypatch):
    monkeypatch.setattr("exporter.ledger.store._PAGE", 2)
    log = rig.log().start()
    rig.start()
    for days in (3650, -3650):
        log.turn().turn()
        rig.settle(seconds=days * DAY)
    rig.settle(seconds=8 * DAY)
    assert [sample["metrics"]["turns"] for sample in rig.samples()] == [1, 2]


def test_tools_past_the_limit_before_an_assignment_take_nothing_from_the_arm(rig):
    failures = [{"toolName": f"tool_{number}", "isError": True} for number in range(25)]
    first = rig.log("ses_0").start()
    first.append(first.line("action.result", failures[-1])).turn()
    rig.start()
    log = rig.log().start({})
    log.append(*(log.line("action.result", failure) for failure in failures))
    log.append(log.line("ab.assigned", {"experiment": "exp", "variant": "a"})).turn()
    scrape = rig.settle()
    assert scrape("tool_errors_by_tool_total", tool="tool_24") == scrape("tool_errors_total") == 1


def test_retiring_an_experiment_hides_it_and_frees_its_share(rig):
    rig.log("ses_1").start({"old": "a"}).turn()
    rig.log("ses_2").start({"old": "b"})
    rig.start(max_arms=2)
    refused = rig.log("ses_3").start({"new": "a"}).turn()
    scrape = rig.settle()
    assert (scrape("sessions_total"), scrape.dropped()) == (2, {"too_many_arms": 1})

    rig.declare("retired: true", "old.yaml")
    rig.reload()
    rig.log("ses_4").start({"new": "a"}).turn()
    refused.turn()
    scrape = rig.settle()
    assert "old" not in {sample.labels.get("experiment") for sample in scrape.samples}
    assert (scrape("sessions_total"), scrape("turns_total"), len(rig.samples())) == (1, 1, 1)

    (rig.config / "ab/old.yaml").unlink()
    assert rig.start()("turns_total", experiment="old") == 1


def test_turns_that_never_end_are_all_open_but_not_all_remembered(rig):
    log = rig.log().start()
    log.append(*(log.line("turn.started", {}, f"{n}{'x' * 300}") for n in range(1500)))
    scrape = rig.start()
    assert (scrape("open_turns"), scrape.dropped()) == (1500, {"too_many_open_turns": 500})


def test_agents_past_a_hundred_are_skipped(rig):
    for number in range(103):
        rig.log(f"ses_{number}", agent=f"agent_{number}").start()
    scrape = rig.start()
    assert (scrape("sessions_total"), scrape.dropped()) == (100, {"too_many_agents": 3})


def long_line(rig):
    log = rig.log("ses_bad").start({})
    with log.path.open("ab") as file:
        file.truncate(1 << 30)
    log.append(b"\n")


def deep_line(rig):
    rig.log("ses_bad").append(b'{"a":' * 5_000_000 + b"1" + b"}" * 5_000_000 + b"\n")


def long_name(rig):
    rig.log("ses_bad").start({"x" * 1_000_000: "a", "other": "x" * 201})


def many_variants(rig):
    for number in range(10_000):
        rig.log(f"ses_bad_{number}").start({"exp": f"v{number}"})


def many_experiments(rig):
    rig.log("ses_bad").start({f"e{number}": "a" for number in range(10_000)})


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


@pytest.mark.parametrize(
    ("write", "dropped"),
    [
        (long_line, "1 oversized_line"),
        (deep_line, "1 malformed_line"),
        (long_name, "2 long_name"),
        (many_variants, "9,500 too_many_arms"),
        (many_experiments, "9,900 too_many_experiments"),
    ],
)
@pytest.mark.slow
def test_past_each_limit_memory_is_bounded_and_declared_arms_are_whole(rig, write, dropped):
    rig.declare(DECLARED)
    write(rig)
    rig.log("ses_good").start({"exp": "a"}).turn()
    folders = ("--state-root", rig.root, "--config", rig.config)
    result = run("report", *folders, "--format", "json", preexec_fn=capped)
    assert result.returncode == 0, result.stderr
    assert f"in all: {dropped}\n" in result.stderr
    (experiment,) = (e for e in json.loads(result.stdout)["experiments"] if e["name"] == "exp")
    assert experiment["variants"][0]["metrics"]["turns"] == 1


def test_a_step_stops_reading_once_it_has_made_many_samples(rig, monkeypatch):
    monkeypatch.setattr("exporter.pipeline.reader._MOST_SAMPLES", 10)
    arms = {f"exp-{number}": "a" for number in range(5)}
    logs = [rig.log(f"ses_{number}").start(arms) for number in range(20)]
    rig.start()
    for log in logs:
        log.turn().turn()
    assert rig.step()("ab_exporter_samples_total") <= 20  # a live batch, and one of the backlog
    assert (rig.settle()("turns_total"), len(rig.samples())) == (200, 200)
