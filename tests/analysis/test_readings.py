"""Work that was not measured, and the remedies for it."""

from tests.analysis.test_verdicts import (
    COSTS,
    FAILED,
    UNPRICED,
    comparison,
    delta,
    outcomes,
    result,
    usual,
)

COST, TIME, INPUT = COSTS[0], "wallTimeMsPerTurn", "inputTokensPerCompletedTurn"
UNRECORDED = "unrecorded_shares_differ"
OF_FORMAT_1 = ("failedTimeMs", "unpricedTimeMs", "unpricedFailures")


def timed(count, size=1, **more):
    return [
        turn | {"wallTimeMs": turn["costUsd"], "inputTokens": 9000 + turn["outputTokens"]} | more
        for turn in usual(count, size)
    ]


def failed(time):
    return FAILED | dict.fromkeys(("wallTimeMs", "failedTimeMs", "unpricedTimeMs"), time)


# The treatment's sessions, beside a control with ordinary failures; the metric; the reason.
FAULTS = [
    (timed(980) + [failed(10**10)] * 20, COST, "unpriced_shares_differ"),
    ([UNPRICED] * 1000, COST, "unpriced"),
    (timed(1000, unpricedTurns=1), COST, "unpriced_shares_differ"),
    (timed(700, 2) + [failed(1) | {"turnCancellations": 1}] * 300, TIME, "failure_rates_differ"),
    ([failed(1)] * 1000, TIME, "failure_rates_differ"),
    (timed(600, 2) + timed(400, wallTimeMs=0, untimedTurns=1), TIME, UNRECORDED),
    (timed(600, 2) + timed(400, inputTokens=0, unmeteredTurns=1), INPUT, UNRECORDED),
    (timed(980) + [failed(10**10) | {"unmeteredTimeMs": 10**10}] * 20, INPUT, UNRECORDED),
    (usual(1000), TIME, "not_recorded"),
    (timed(1000, inputTokens=200, cacheReadTokens=9000), INPUT, "cached_tokens_differ"),
    (timed(1000, inputTokens=5200, cacheReadTokens=4000), INPUT, "cached_tokens_differ"),
    (timed(850) + [{"openTurns": 1}] * 150, COST, "open_turns_differ"),
]
CONTROL = timed(980, 2) + [failed(2 * 10**8)] * 20


def test_a_few_more_timeouts_by_chance_leave_wall_time_undecided():
    arms = (delta(key, timed(300) + [failed(2 * 10**9)] * n) for key, n in (("a", 6), ("b", 9)))
    assert outcomes(result(*arms))[TIME] == "undecided"


def test_input_tokens_are_compared_when_both_arms_include_their_cached_ones():
    arms = (delta(key, timed(200, n, cacheReadTokens=9000)) for key, n in (("a", 2), ("b", 1)))
    assert outcomes(result(*arms))[INPUT] == "lower"


def test_a_saving_that_holds_either_way_gets_its_verdict_and_a_lower_bound():
    found = result(delta("a", CONTROL), delta("b", timed(900) + [failed(10**8)] * 100))
    cost = comparison(found, COST)
    assert cost.verdict == "lower"
    assert cost.interval[0] < cost.difference < 0.1 - 0.196 < cost.interval[1]
    assert found.analysis.arms[1].mean_texts[COST] == "at least $0.0900"


def test_failures_that_an_earlier_release_counted_withhold_cost_and_time():
    old = {"turns": 1, "turnFailures": 1}
    arms = (
        delta("a", [*timed(200, 2), old], 0, OF_FORMAT_1),
        delta("b", timed(200), 0, OF_FORMAT_1),
    )
    found = result(*arms)
    assert (outcomes(found)[COST], outcomes(found)[TIME]) == ("earlier_release",) * 2
    assert found.analysis.arms[0].mean_texts[COST].startswith("at least")
    newer = delta("a", CONTROL, 1), delta("b", timed(1000), 1)
    assert outcomes(result(*arms, *newer, since="2026-03-02"))[COST] == "lower"


def test_an_earlier_release_with_nothing_unmeasured_withholds_nothing():
    arms = (delta(key, timed(200, n), 0, OF_FORMAT_1) for key, n in (("a", 2), ("b", 1)))
    found = outcomes(result(*arms))
    assert (found[COST], found[TIME]) == ("lower", "lower")


def test_an_arm_whose_turns_have_yet_to_end_is_not_free():
    found = result(delta("a", usual(100)), delta("b", [{"openTurns": 1}] * 100))
    assert "no session in b ended a turn" in comparison(found, COST).explanation


def test_a_metric_that_covers_fewer_sessions_says_so():
    arms = (
        delta("a", usual(60), 0, ("outputTokens",)),
        delta("a", usual(70)),
        delta("b", usual(130)),
    )
    analysis = result(*arms).analysis
    assert analysis.arms[0].coverage == {"outputTokensPerCompletedTurn": 70}
    assert analysis.notes == [
        "Output tokens per completed turn covers only some sessions: 70 of 130 in a and 130 of "
        "130 in b."
    ]
