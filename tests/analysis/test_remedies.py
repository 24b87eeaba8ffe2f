"""For each reason that a verdict can be withheld: do what the remedy says, and get a verdict."""

import re
from typing import NamedTuple

import pytest

from exporter.analysis.doubts import Reason
from tests.analysis.test_decision import experiment, guarded, merging, scored
from tests.analysis.test_readings import CONTROL, COST, FAULTS, OF_FORMAT_1, timed
from tests.analysis.test_verdicts import EVEN, TOKENS, comparison, delta, result, usual

MERGED = "outcome.merged"
RATED = {"outcomes": {"merged": {"better": "higher"}}}
ALL_COUNT = {"outcomes": {"merged": {"better": "higher", "missing": 0, "wait_days": 0}}}
THEN_SINCE = "then set `since` in `ab/exp.yaml` to the day after the fix"
NEXT_DAY = {"since": "2026-03-02"}
PLAIN = [("a", usual(200, 2)), ("b", usual(200))]
CUT_SHORT = [turn | {"movedSessions": 1} for turn in usual(200)]
MENDED = [("a", CONTROL, 1), ("b", timed(1000), 1)]


class Case(NamedTuple):
    """The remedy `says` to add the arms in `more`, to `send` these instead, or to `set` options."""

    reason: str
    metric: str
    arms: list
    says: str
    options: dict = {}  # noqa: RUF012
    more: list = []  # noqa: RUF012
    send: list | None = None
    set: dict = {}  # noqa: RUF012


def tool_users(count, errors):
    return [{"turns": 1, "toolCalls": 4, "toolErrors": errors + n % 2} for n in range(count)]


def rated(percents, count=300, day=0):
    return [
        (key, merging(percent, count), day) for key, percent in zip("ab", percents, strict=True)
    ]


CASES = [
    *(
        Case(reason, metric, [("a", CONTROL), ("b", faulty)], THEN_SINCE, more=MENDED, set=NEXT_DAY)
        for faulty, metric, reason in FAULTS
    ),
    Case(
        "sessions_moved", COST, [PLAIN[0], ("b", usual(200, 2) + CUT_SHORT)],
        f"in its first variant, {THEN_SINCE}", more=MENDED, set=NEXT_DAY,
    ),
    Case("not_chosen", COST, PLAIN, "name it", {"metrics": [TOKENS]}, set={"metrics": [COST]}),
    Case(
        "not_in_split", COST, PLAIN, f"positive weight, {THEN_SINCE}",
        {"split": EVEN | {"weights": {"b": 0}}}, MENDED, set={"split": EVEN} | NEXT_DAY,
    ),
    Case("unknown_unit", COST, PLAIN, "set `unit: session`", {"split": lambda _: "a"}),
    Case(
        "shares_moved", COST,
        [("a", usual(400, 2)), ("b", usual(20))]
        + [(key, sessions, day) for day in (1, 2, 3) for key, sessions in PLAIN],
        "Set `since: ",
    ),
    Case(
        "sample_ratio_mismatch", COST, [("a", usual(400, 2)), ("b", usual(100))], THEN_SINCE,
        {"split": EVEN}, MENDED, set=NEXT_DAY,
    ),
    Case("too_few_sessions", COST, [("a", usual(9, 2)), ("b", usual(9))], "Wait", more=PLAIN),
    Case("too_few_covered", MERGED, [*PLAIN, *rated((20, 80), 20)], "Wait", RATED, rated((20, 80))),
    Case(
        "too_little_data", "toolErrorRate", [*PLAIN, ("a", tool_users(4, 0))], "Wait",
        more=[("a", tool_users(200, 0)), ("b", tool_users(200, 2))],
    ),
    Case("no_values", MERGED, PLAIN, "Send the outcome", RATED, send=rated((20, 80), 200)),
    Case(
        "coverage_differs", MERGED,
        [("a", merging(50, 900)), ("b", scored(usual(900), 1, 1, 1, 0, None, None))],
        "Send a value for every session", RATED,
        send=[("a", merging(50, 900)), ("b", scored(usual(900), 1, 1, 1, 0, 1, 0))],
    ),
    Case(
        "values_stopped", MERGED,
        [*rated((50, 50), 60), *((key, usual(300), 5) for key in "ab")],
        "send what it missed", ALL_COUNT, send=[*rated((50, 50), 60), *rated((20, 80), 300, 5)],
    ),
    Case(
        "scales_differ", MERGED, [("a", scored(usual(200), 0, 1)), ("b", scored(usual(200), 4, 5))],
        "again, on one scale", RATED,
        send=[("a", scored(usual(200), 1, 5)), ("b", scored(usual(200), 4, 5))],
    ),
    Case(
        "unfit_margin", MERGED, rated((20, 80)), "write `2pp`", RATED | {"decision": guarded(2)},
        set={"decision": guarded("2pp")},
    ),
    Case(
        "unfit_margin", MERGED, [("a", scored(usual(200), 1, 2)), ("b", scored(usual(200), 4, 5))],
        "as a number", RATED | {"decision": guarded("2pp")}, set={"decision": guarded(0.1)},
    ),
]  # fmt: skip


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.reason)
def test_the_remedy_leads_to_a_verdict(case):
    withheld = comparison(experiment(*case.arms, **case.options), case.metric)
    assert withheld.reason == case.reason
    assert case.says in withheld.remedy
    spelled_out = dict(re.findall(r"`(\w+): (\S+)`", withheld.remedy))
    after = experiment(
        *(case.send or case.arms), *case.more, **case.options | case.set | spelled_out
    )
    assert comparison(after, case.metric).verdict in ("higher", "lower")


def test_the_remedy_for_an_earlier_release_leads_to_a_verdict():
    old = [*timed(200), {"turns": 1, "turnFailures": 1}]
    arms = [delta(key, old, 0, OF_FORMAT_1) for key in "ab"]
    withheld = comparison(result(*arms), COST)
    assert withheld.reason == Reason.earlier_release
    assert "set `since` in `ab/exp.yaml` to the day after the upgrade" in withheld.remedy
    after = result(*arms, *(delta(*arm) for arm in MENDED), **NEXT_DAY)
    assert comparison(after, COST).verdict == "lower"


def test_every_reason_has_its_remedy_followed():
    assert {case.reason for case in CASES} | {Reason.earlier_release} == set(Reason)


def test_a_note_names_the_one_arm_with_no_cost_and_no_metric_that_does_not_apply():
    unpriced = [{"turns": 1, "unpricedTurns": 1, "outputTokens": 100}] * 60
    found = result(*(delta(key, usual(60)) for key in "abcd"), delta("e", unpriced)).analysis
    whys = {c.variant: c.explanation for c in found.comparisons if c.metric == COST and c.reason}
    assert whys == {"e": "Cost: none of the 60 sessions in e has a recorded cost."}
    assert "toolErrorRate" not in [metric.key for metric in found.metrics]
