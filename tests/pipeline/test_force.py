"""`force`, and the turn at which a session leaves its experiment."""

import json
import shutil

import pytest

from exporter import Recorder
from exporter.config.loader import ConfigLoader
from exporter.errors import UserError
from exporter.ledger import schema
from exporter.ledger.database import remove
from exporter.pipeline.once import fold_once
from tests.support.process import run
from tests.support.sums import figures

VARIANTS = "variants: {a: {instructions: Old.}, b: {instructions: New.}}\n"
ALL_IN_B = VARIANTS + "split: {by: always, variant: b}\n"
HALVES = VARIANTS + "split: {by: session_hash}\n"
FORCE = "force: a\n"
RULE = "derive: {starts: {event: turn.started}}\n"


@pytest.fixture(autouse=True)
def started(rig, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    rig.declare(ALL_IN_B)
    rig.log("ses_earlier").start({})
    rig.start()


def ask(rig, session_id="ses_1", **fields):
    body = {"sessionId": session_id, **fields}
    return rig.client("secret").simulate_post("/v1/enrollments", json=body).json["abs"].get("exp")


def configure(rig, text):
    rig.declare(text)
    rig.reload()


def result(rig):
    rig.settle()
    return rig.client().simulate_get("/v1/abs").json["experiments"][0]


def in_b(rig):
    return result(rig)["variants"][1]["metrics"]


def assert_every_reading_agrees(rig):
    """`report`, and a replay after a lost ledger."""
    live = result(rig)
    settings = {"state_root": str(rig.root), "data_dir": str(rig.data)}
    report = fold_once(ConfigLoader(rig.config, settings).load())
    rig.close()
    remove(rig.data / schema.FILE)
    rig.start()
    assert result(rig) == live
    assert figures(report.arms) == figures(rig.snapshot.arms)


@pytest.mark.parametrize("is_read_first", [False, True])
def test_a_session_leaves_when_it_next_asks(rig, is_read_first):
    configure(rig, ALL_IN_B + RULE)
    assert ask(rig) == "b"
    log = rig.log().start({}).turn()
    configure(rig, ALL_IN_B + RULE + FORCE)
    log.turn()  # it has yet to ask, so this one ran with its arm
    if is_read_first:
        rig.settle()
    assert ask(rig) == "a"
    log.turn(status="error")
    assert ask(rig) == "a"
    log.turn()
    shown = in_b(rig)
    assert (shown["turns"], shown["turnFailures"], shown["toolCalls"]) == (2, 0, 2)
    assert (shown["custom"], len(rig.samples())) == ({"starts": 2}, 2)
    assert_every_reading_agrees(rig)


@pytest.mark.parametrize("is_read_first", [False, True])
def test_the_turn_in_which_a_session_asks_does_not_count(rig, is_read_first):
    ask(rig)
    log = rig.live_log().start({}).turn()
    configure(rig, ALL_IN_B + FORCE)
    *beginning, end = log.turn_lines(tools=3)
    log.append(*beginning)
    if is_read_first:
        rig.settle()
    ask(rig)
    log.append(end)
    shown = in_b(rig)
    assert (shown["turns"], shown["toolCalls"], shown["openTurns"]) == (1, 1, 0)
    assert_every_reading_agrees(rig)


def test_a_turn_that_had_hung_stays_evidence(rig):
    ask(rig)
    log = rig.live_log().start({})
    log.append(*log.turn_lines(tools=3)[:-1])
    rig.settle(4000)
    log.index += 4000
    configure(rig, ALL_IN_B + FORCE)
    ask(rig)
    log.turn()
    scrape = rig.settle()
    assert scrape("analysis_moment", variant="b", term="openTurns") == 1
    assert (scrape("tool_calls_total"), scrape("turns_total")) == (3, 0)
    assert_every_reading_agrees(rig)


@pytest.mark.parametrize("arms", [{}, {"exp": "b"}], ids=["enrolled", "assigned in the log"])
def test_a_recount_stops_at_the_same_turn(rig, arms):
    log = rig.log().start(arms)
    ask(rig)
    log.turn().turn()
    configure(rig, ALL_IN_B + FORCE)
    ask(rig)
    log.turn().turn().turn()
    rig.settle()
    configure(rig, ALL_IN_B + RULE)
    assert in_b(rig)["custom"] == {"starts": 2}


def test_late_outcomes_still_count(rig):
    ask(rig)
    log = rig.log().start({}).turn()
    configure(rig, ALL_IN_B + FORCE)
    ask(rig)
    log.turn().append(log.line("outcome.recorded", {"name": "rating", "value": 4}))
    body = {"outcomes": [{"sessionId": "ses_1", "name": "merged", "value": 1}]}
    rig.client("secret").simulate_post("/v1/outcomes", json=body)
    outcomes = result(rig)["variants"][1]["outcomes"]
    assert {name: found["sum"] for name, found in outcomes.items()} == {"merged": 1, "rating": 4}
    assert_every_reading_agrees(rig)


def test_a_day_under_force_changes_nothing_and_its_removal_raises_no_alarm(rig):
    def day_of_sessions(day):
        rig.now += 86_400
        logs = [rig.log(f"ses_{day}_{n}") for n in range(40)]
        answers = {ask(rig, log.id) for log in logs}
        return [log.start({}).turn() for log in logs], answers

    configure(rig, HALVES)
    under_way, _ = day_of_sessions(1)
    before = result(rig)
    configure(rig, HALVES + FORCE)
    assert {ask(rig, log.id) for log in under_way} == {"a"}
    for log in under_way:
        log.turn(status="error")
    assert day_of_sessions(2)[1] == {"a"}
    after = result(rig)
    assert (after["variants"], after["analysis"]) == (before["variants"], before["analysis"])
    assert (after["skipped"], before["ended"]) == (40, None)
    assert (after["ended"]["by"], after["ended"]["variant"]) == ("force", "a")

    configure(rig, HALVES)
    assert day_of_sessions(3)[1] == {"a", "b"}
    assert {ask(rig, log.id) for log in under_way} == {None}
    reasons = {comparison["reason"] for comparison in result(rig)["analysis"]["comparisons"]}
    assert reasons.isdisjoint({"shares_moved", "sample_ratio_mismatch"})
    assert (rig.scrape()("sample_ratio_mismatch"), rig.scrape().dropped()) == (0, {})


def test_force_keeps_to_where_leaves_evals_alone_and_outlasts_retiring(rig):
    split = "split: {by: if, where: {attributes.plan: pro}, then: {by: random, holdout: 1}}\n"
    configure(rig, VARIANTS + split + FORCE)
    assert ask(rig, "ses_pro", attributes={"plan": "pro"}) == ask(rig, "ses_pro") == "a"
    assert ask(rig, "ses_free", attributes={"plan": "free"}) is None
    assert ask(rig, "ses_eval", attributes={"plan": "pro"}, purpose="eval") is None
    configure(rig, VARIANTS + split + FORCE + "retired: true")
    assert ask(rig, "ses_later", attributes={"plan": "pro"}) == "a"


def test_a_log_may_name_the_variant_that_was_forced_on_it(rig):
    configure(rig, VARIANTS + FORCE)
    assert ask(rig) == "a"
    rig.log().start({"exp": "a"}).turn()
    scrape = rig.settle()
    assert (scrape("sessions_total"), scrape("sessions_skipped_total")) == (0, 1)
    assert scrape.dropped() == {}


def test_ofrep_serves_it(rig):
    ask(rig)
    log = rig.log().start({}).turn()
    configure(rig, ALL_IN_B + FORCE)
    body = {"context": {"targetingKey": "ses_1"}}
    flag = rig.client("secret").simulate_post("/ofrep/v1/evaluate/flags/exp", json=body).json
    assert (flag["value"], flag["reason"], flag["metadata"]) == (
        "a",
        "STATIC",
        {"instructions": "Old."},
    )
    log.turn()
    assert in_b(rig)["turns"] == 1


def test_it_must_name_a_variant(rig):
    with pytest.raises(UserError, match="force: 'c' is not a declared variant"):
        configure(rig, ALL_IN_B + "force: c")


@pytest.mark.slow
def test_the_report_says_that_it_has_ended(rig):
    rig.declare(ALL_IN_B + FORCE)
    rig.log().start().turn()
    assert (
        "has ended: `force` serves a to"
        in run("report", "--state-root", rig.root, "--config", rig.config).stdout
    )


def one_turn(session):
    with session.turn():
        return session.instructions


def test_the_recorder_takes_it_up_at_the_next_turn(rig):
    session = Recorder(rig.root, rig.config).session("ses_1")
    with session.turn():
        rig.declare(ALL_IN_B + FORCE)
        assert session.instructions == "New."
    assert (one_turn(session), one_turn(session), session.abs) == ("Old.", "Old.", {"exp": "a"})
    assert one_turn(Recorder(rig.root, rig.config).session("ses_2")) == "Old."
    assert (in_b(rig)["turns"], result(rig)["skipped"]) == (1, 1)
    events = map(json.loads, rig.log().path.read_text().splitlines())
    assert [event["type"] for event in events].count("ab.left") == 1
    configure(rig, ALL_IN_B + RULE)
    assert in_b(rig)["custom"] == {"starts": 1}
    assert_every_reading_agrees(rig)


def test_a_recorded_session_never_gets_its_arm_back(rig):
    recorder = Recorder(rig.root, rig.config)
    one_turn(session := recorder.session("ses_1"))
    rig.declare(ALL_IN_B + FORCE)
    assert session.instructions == "Old."
    rig.declare(ALL_IN_B)
    shutil.rmtree(rig.log().path.parent)
    assert one_turn(reopened := recorder.session("ses_1")) == ""
    assert reopened.abs == session.abs == {"exp": None}
    assert in_b(rig)["turns"] == 0


def test_a_fork_of_a_session_that_left_is_a_skip(rig):
    log = rig.log().start({"exp": "b"}).turn()
    log.append(log.line("ab.left", {"experiment": "exp"}))
    fork = rig.log("ses_fork").append(log.path.read_bytes())
    fork.index, fork.turns = log.index, log.turns
    fork.turn()
    assert (in_b(rig)["turns"], result(rig)["skipped"]) == (1, 1)


def test_a_session_that_is_drawn_again_after_a_lost_root_leaves(rig):
    one_turn(Recorder(rig.root, rig.config, clock=lambda: rig.now).session("ses_1"))
    rig.settle(60)
    shutil.rmtree(rig.root)
    rig.declare(VARIANTS + "split: {by: always, variant: a}")
    assert (
        one_turn(Recorder(rig.root, rig.config, clock=lambda: rig.now).session("ses_1")) == "Old."
    )
    scrape = rig.settle()
    assert (scrape("turns_total"), scrape.dropped()["conflicting_assignment"]) == (1, 1)
