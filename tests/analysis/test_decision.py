"""Ship, stop, wait or blocked, from session rows to the words."""

import pytest
from msgspec import structs
from pytest import approx

from exporter import define_ab
from exporter.analysis.periods import date_of
from exporter.analysis.summary import summaries
from exporter.core.bridge import DAY, Bridge
from exporter.core.counters import NANO
from exporter.core.plan import Plan
from exporter.core.session import Membership, Session
from exporter.core.snapshot import Snapshot
from exporter.report.document import experiment_result
from exporter.report.layout import Table, blocks
from tests.analysis.test_verdicts import EVEN, FAILED, FIRST, UNPRICED, comparison, usual

COST = "costUsdPerSession"
CHEAPER = {"goal": COST}
MERGED = {"merged": {"better": "higher", "missing": 0, "wait_days": 3}}
RATED = {"merged": {"better": "higher"}}


def guarded(margin, metric="outcome.merged"):
    return CHEAPER | {"guardrails": {metric: margin}}


def scored(sessions, *values):
    """Gives the sessions these values of `merged` in turn. None is no value."""
    return [turn | {"merged": values[n % len(values)]} for n, turn in enumerate(sessions)]


def merging(percent, count, size=1):
    return scored(usual(count, size), *(int(n * percent % 100 < percent) for n in range(100)))


def experiment(*arms, today=100, **definition):
    """Each arm is a key, its sessions' counts, and optionally their day."""
    declared = define_ab(**{"variants": {"a": {}, "b": {}}} | definition)
    plan = Plan(
        declared={"exp": dict.fromkeys(declared.variants)},
        thresholds={"exp": declared.thresholds},
        outcomes={"exp": tuple(declared.outcomes)},
    )
    bridge = Bridge(plan)
    for key, sessions, *day in arms:
        member = {"exp": Membership(key, (FIRST + sum(day)) * DAY, settlements=-1)}
        for counts in sessions:
            value = (counts := dict(counts)).pop("merged", None)
            outcomes = {} if value is None else {"merged": round(value * NANO)}
            row = Session(settled=counts, arms=member, logged_outcomes=outcomes)
            row.turn_starts = (FIRST * DAY,) * counts.pop("started", 0)
            bridge.add("", Session(), row, live=True)
    snapshot = Snapshot(plan).plus(bridge.deltas(), 0)
    (summary,) = summaries(snapshot, {"exp": declared.design}, (FIRST + today) * DAY)
    return experiment_result(summary, declared)


def decision(*arms, **definition):
    return experiment(*arms, **definition).analysis.decisions[0]


def states(found):
    return {need.metric: need.state for need in found.requirements}


def test_a_cheaper_variant_ships_once_its_guardrails_hold():
    found = experiment(("a", usual(600, 2)), ("b", usual(600)), decision=CHEAPER).analysis
    assert (found.decisions[0].status, found.decisions[0].sessions_left) == ("ship", None)
    assert found.conclusion == (
        "Ship b: against a, cost per session is 50.0% lower and every guardrail holds."
    )
    assert structs.astuple(found.headlines[0]) == ("b", "better", "should ship")


def test_no_days_are_promised_once_sessions_have_stopped_coming():
    def on(today, **options):
        arms = ("a", usual(100, 2)), ("b", usual(100))
        return decision(*arms, today=today, decision=CHEAPER, **options)

    paused, stopped, closed = on(5), on(20), on(2, until=date_of(FIRST + 1))
    assert paused.days_left == on(1, until=date_of(FIRST + 1)).days_left == 4
    assert stopped.text.endswith(f"But no session has come since {date_of(FIRST)}.")
    assert closed.text.endswith("has passed, so no new session counts.")
    for found in (stopped, closed):
        assert (found.sessions_left, found.days_left) == (paused.sessions_left, None)
        assert "day" not in found.text
        assert not any(each.shown_in_a_month for each in found.requirements)


def test_the_default_guardrails_keep_an_early_saving_waiting_for_as_long_as_it_says():
    found = decision(("a", usual(100, 2)), ("b", usual(100)), today=0, decision=CHEAPER)
    assert (found.status, found.days_left) == ("wait", 4)
    assert states(found) == {COST: "met"} | dict.fromkeys(
        ("failureRate", "cancellationRate", "openTurnsPerSession"), "open"
    )
    for more, status in ((found.sessions_left, "ship"), (found.sessions_left - 20, "wait")):
        each = 100 + more // 2
        assert (
            decision(("a", usual(each, 2)), ("b", usual(each)), decision=CHEAPER).status == status
        )


@pytest.mark.parametrize(
    "odd", [FAILED, FAILED | {"turnCancellations": 1}, {"openTurns": 1}], ids=str
)
def test_a_cheaper_variant_that_breaks_turns_is_stopped(odd):
    found = decision(("a", usual(600, 2)), ("b", usual(540) + [odd] * 60), decision=CHEAPER)
    assert found.status == "stop"
    assert found.text.endswith("is 10.0 pp higher, past its margin of 2 pp.")


def test_turns_that_are_still_running_neither_stop_a_variant_nor_let_it_ship():
    running = [{"openTurns": 1, "started": 1}] * 60
    found = decision(("a", usual(600, 2)), ("b", usual(540) + running), decision=CHEAPER)
    assert (found.status, states(found)[COST]) == ("wait", "met")
    assert "running turns could still change the result" in found.text


def test_a_wider_margin_replaces_the_default():
    arms = ("a", usual(1000, 2)), ("b", usual(950) + [FAILED] * 50)
    assert decision(*arms, decision=guarded("10pp", "failureRate")).status == "ship"


def test_a_goal_that_is_worse_stops():
    found = decision(("a", usual(100)), ("b", usual(100, 2)), decision=CHEAPER)
    assert found.text == "Stop b: against a, cost per session is 100% higher."


def test_guardrails_alone_ship_what_is_no_worse():
    rule = {"guardrails": {COST: "5%"}}
    assert decision(("a", usual(600)), ("b", usual(600)), decision=rule).status == "ship"
    assert decision(("a", usual(600)), ("b", usual(600)), decision=CHEAPER).status == "wait"


@pytest.mark.parametrize(
    ("margin", "status"),
    [("2pp", "stop"), (0.02, "stop"), ("3%", "stop"), ("12pp", "wait"), ("25%", "ship")],
)
def test_a_cheaper_variant_that_merges_less(margin, status):
    arms = ("a", merging(70, 2000, 2)), ("b", merging(60, 2000))
    found = experiment(*arms, outcomes=MERGED, decision=guarded(margin))
    (decided,), row = found.analysis.decisions, comparison(found, "outcome.merged")
    assert decided.status == status
    # The row shows the bounds that decide.
    assert row.interval[1] < 0
    assert (row.interval[0] > -decided.requirements[1].margin) == (status == "ship")


def test_a_margin_in_points_shows_the_rate_and_advises_a_relative_one():
    arms = ("a", merging(50, 2000, 2)), ("b", merging(40, 2000))
    found = experiment(*arms, outcomes=MERGED, decision=guarded("2pp"))
    assert (
        "merged is 10.0 pp lower, past its margin of 2 pp (of 50.0%)" in found.analysis.conclusion
    )
    assert found.analysis.notes[0].endswith("A relative margin is safe from that: here, 4.00%.")
    table = [block for block in blocks([found]) if isinstance(block, Table)][-1]
    assert [row[-1] for row in table.rows if row[0] == "merged"] == [
        "within 2 pp (of 50.0%): broken"
    ]


def test_a_small_team_learns_on_its_first_day_what_a_margin_costs():
    arms = ("a", usual(21, 2)), ("b", usual(22))
    found = decision(*arms, today=0, outcomes=MERGED, decision=guarded("2pp"))
    assert (found.status, found.sessions_left) == ("wait", None)
    assert "needs about 23,000 more sessions (530 days at 43 sessions a day)" in found.text
    assert "Another 30 days could show" in found.text
    assert found.requirements[1].shown_in_a_month == approx(0.087, abs=0.002)


def test_a_handful_of_lucky_sessions_promise_no_time():
    arms = ("a", merging(60, 20, 2)), ("b", merging(80, 20))
    found = decision(*arms, today=0, outcomes=RATED, decision=guarded("2pp"))
    assert (found.status, found.sessions_left) == ("wait", None)
    assert "If the arms are equal on merged, its margin of 2 pp" in found.text


def test_an_experiment_that_has_ended_promises_no_days():
    found = decision(("a", usual(100, 2)), ("b", usual(100)), decision=CHEAPER, force="a")
    assert (found.status, found.days_left, "day" in found.text) == ("wait", None, False)
    assert found.text.endswith("has ended, and enrolls no more sessions.")


def test_no_time_is_promised_while_an_estimate_is_past_its_margin():
    arms = ("a", merging(70, 200, 2)), ("b", merging(65, 200))
    found = decision(*arms, outcomes=MERGED, decision=guarded("2pp"))
    assert (found.status, found.sessions_left, found.days_left) == ("wait", None, None)
    assert "So far merged is 5.00 pp lower, past its margin" in found.text


def test_a_wait_that_outlasts_until_says_so():
    arms = ("a", usual(100, 2)), ("b", usual(100))
    found = decision(*arms, today=0, decision=CHEAPER, until="2026-03-02")
    assert "`until: 2026-03-02` ends the experiment sooner" in found.text


def test_sessions_that_only_have_to_age_need_days_and_no_more_sessions():
    days = [
        (key, merging(70, 700, size), day) for key, size in (("a", 2), ("b", 1)) for day in range(5)
    ]
    found = decision(*days, today=4, outcomes=MERGED, decision=guarded("5pp"))
    assert (found.status, found.sessions_left, found.days_left) == ("wait", 0, 1)
    assert decision(*days, today=6, outcomes=MERGED, decision=guarded("5pp")).status == "ship"


def test_an_experiment_with_no_sessions_waits():
    found = decision(outcomes=MERGED, decision=guarded("2pp"))
    assert (found.status, found.sessions_left) == ("wait", None)


def test_a_metric_that_has_no_sums_yet_keeps_the_decision_open():
    derive = {"edits": {"event": "edit", "better": "lower"}}
    arms = ("a", usual(600, 2)), ("b", usual(600))
    found = decision(*arms, derive=derive, decision=guarded("5%", "custom.edits"))
    assert (found.status, "custom.edits is still being counted" in found.text) == ("wait", True)


def test_a_doubtful_split_blocks_everything_but_a_stop_for_failures():
    options = {"split": EVEN, "decision": CHEAPER}
    assert decision(("a", usual(1200)), ("b", usual(600, 2)), **options).status == "blocked"
    assert decision(("a", usual(1200, 2)), ("b", usual(600)), **options).status == "blocked"
    failing = usual(500) + [FAILED] * 100
    assert decision(("a", usual(1200)), ("b", failing), **options).status == "stop"


@pytest.mark.parametrize(
    ("treatment", "margin", "words"),
    [
        ([UNPRICED] * 600, "2pp", "none of the 600 sessions in b has a recorded cost"),
        (usual(600), "2pp", "merged: none of the 600 sessions in b has a value"),
        (scored(usual(600), 1, 0.5), "2pp", "`pp` does not fit it"),
        (merging(10, 600), 2, "For percentage points, write `2pp`"),
    ],
)
def test_data_that_would_mislead_blocks_with_the_reason(treatment, margin, words):
    arms = ("a", merging(70, 600, 2)), ("b", treatment)
    found = decision(*arms, outcomes=MERGED, decision=guarded(margin))
    assert (found.status, words in found.text) == ("blocked", True)


def test_outcomes_that_stop_coming_block_and_do_not_make_the_arms_alike():
    early = ("a", merging(70, 200, 2)), ("b", merging(63, 200))
    late = ("a", usual(5000, 2), 5), ("b", usual(5000), 5)
    found = experiment(*early, *late, outcomes=MERGED, decision=guarded("2pp"))
    assert found.analysis.decisions[0].status == "blocked"
    assert "none of the 10,000 sessions assigned after 2026-03-01" in found.analysis.conclusion
    assert comparison(found, "outcome.merged").difference == approx(-0.07)


@pytest.mark.parametrize("silent", ["a", "b"])
def test_outcomes_that_stop_coming_for_one_arm_neither_ship_nor_stop(silent):
    def decided(*late_values):
        early = ("a", merging(70, 600, 2)), ("b", merging(60, 600))
        late = [
            (key, scored(sessions, *late_values) if key == silent else sessions, 2)
            for key, sessions in (("a", merging(70, 600, 2)), ("b", merging(60, 600)))
        ]
        return decision(*early, *late, outcomes=MERGED, decision=guarded("5%"))

    found = decided(None)
    assert found.status == "blocked"
    assert f"none of the 600 sessions in {silent} assigned after 2026-03-01" in found.text
    assert decided(0).status == {"a": "ship", "b": "stop"}[silent]


def test_a_rare_outcome_may_skip_days_in_one_arm():
    early = (
        ("a", scored(usual(900, 2), 1, *[None] * 99)),
        ("b", scored(usual(900), 1, *[None] * 99)),
    )
    late = ("a", usual(900, 2), 2), ("b", scored(usual(900), 1, *[None] * 99), 2)
    assert decision(*early, *late, outcomes=MERGED, decision=guarded("2pp")).status == "ship"


def test_no_wait_is_promised_for_ratings_that_have_stopped_coming():
    early = ("a", merging(70, 200, 2)), ("b", merging(70, 200))
    late = ("a", usual(200, 2), 5), ("b", usual(200), 5)
    found = decision(*early, *late, outcomes=RATED, decision=guarded("5pp"))
    assert (found.status, "none of the 400 sessions assigned" in found.text) == ("blocked", True)


@pytest.mark.parametrize(("in_a", "in_b"), [(1, 5), (100, 1), (0.9, 90)])
def test_arms_that_are_scored_on_different_scales_neither_ship_nor_stop(in_a, in_b):
    arms = ("a", scored(usual(600, 2), 0, in_a, in_a)), ("b", scored(usual(600), 0, in_b))
    found = decision(*arms, outcomes=RATED, decision=guarded("5%"))
    assert (found.status, "different scales" in found.text) == ("blocked", True)


def test_values_that_came_under_a_like_name_are_pointed_out():
    arms = ("a", merging(70, 100, 2)), ("b", merging(70, 100))
    declared = {"Merged": {"better": "higher"}}
    found = decision(*arms, outcomes=declared, decision=guarded("2pp", "outcome.Merged"))
    assert "under the name Merged, not merged." in found.text


def test_unhappy_users_who_rate_less_often_do_not_make_an_arm_better():
    def rated(unhappy):
        return scored(usual(4000), *[1] * 21, *[0] * unhappy, *[None] * (79 - unhappy))

    rule = {"outcomes": RATED, "decision": {"goal": "outcome.merged"}}
    found = experiment(("a", rated(9)), ("b", rated(2)), **rule)
    assert comparison(found, "outcome.merged").reason == "coverage_differs"
    assert found.analysis.notes == [
        "merged covers only some sessions: 1,200 of 4,000 in a and 920 of 4,000 in b."
    ]
    really_better = scored(usual(4000), *[1] * 27, *[0] * 3, *[None] * 70)
    assert decision(("a", rated(9)), ("b", really_better), **rule).status == "ship"


def test_more_variants_need_more_evidence():
    two = ("a", usual(460, 2)), ("b", usual(460))
    assert decision(*two, decision=CHEAPER).status == "ship"
    three = {"variants": {"a": {}, "b": {}, "c": {}}, "decision": CHEAPER}
    assert decision(*two, ("c", usual(460)), **three).status == "wait"


def test_a_guardrail_on_slow_turns_sees_a_tail_that_the_mean_hides():
    def lasting(count, seconds, size):
        time = {"wallTimeMs": seconds * 10**6, f"duration:{seconds}": 1}
        return [turn | time for turn in usual(count, size)]

    arms = ("a", lasting(900, 30, 2)), ("b", lasting(800, 10, 1) + lasting(100, 60, 1))
    rule = guarded("2pp", "slowTurnRate")
    found = decision(*arms, slow_turn_seconds=30, decision=rule)
    assert "share of turns over 30 s is 11.1 pp higher" in found.text
    assert decision(*arms, slow_turn_seconds=60, decision=rule).status == "ship"
    untimed = ("a", usual(900, 2)), ("b", usual(900))
    assert decision(*untimed, slow_turn_seconds=60, decision=rule).status == "blocked"


def test_with_no_decision_nothing_ships_and_quality_is_said_to_be_unknown():
    found = experiment(("a", usual(600, 2)), ("b", usual(600))).analysis
    assert (found.decisions, found.headlines[0].tone) == ([], "differs")
    assert "Quality was not measured" in found.conclusion
    assert "`decision`" in found.conclusion
    rated = experiment(("a", merging(70, 600, 2)), ("b", merging(70, 600))).analysis
    assert "Quality" not in rated.conclusion


def test_a_lucky_first_day_does_not_hide_what_a_margin_costs():
    arms = ("a", merging(55, 60, 2)), ("b", merging(65, 60))
    found = decision(*arms, today=0, outcomes=RATED, decision=guarded("2pp"))
    assert found.days_left < 30
    assert "If the arms are equal on merged, its margin of 2 pp" in found.text


@pytest.mark.parametrize(("missing", "better"), [(0, "higher"), (1, "lower")])
def test_sessions_whose_turn_still_runs_do_not_make_the_faster_arm_succeed_more(missing, better):
    def ended(count):
        return scored(usual(count), *[1 - missing] * 7, *[missing] * 3)

    slow = ended(1700) + [{"openTurns": 1, "started": 1}] * 300
    outcomes = {"merged": {"better": better, "missing": missing, "wait_days": 0}}
    rule = {"outcomes": outcomes, "decision": {"goal": "outcome.merged"}}
    assert decision(("a", slow), ("b", ended(2000)), **rule).status == "wait"
    assert decision(("a", slow), ("b", scored(usual(2000), 1 - missing)), **rule).status == "ship"
