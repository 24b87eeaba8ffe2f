from datetime import date

import pytest
from pytest import approx

from exporter import define_ab
from exporter.analysis.periods import day_of, thinned
from exporter.core.bridge import DAY, Bridge
from exporter.core.plan import Plan
from exporter.core.session import Membership, Session
from exporter.core.snapshot import MAX_DAYS, Snapshot
from exporter.errors import UserError
from exporter.report.document import experiment_results

FIRST = day_of(date(2026, 3, 1))
EVEN = {"by": "random"}
FAILED = {"turns": 1, "turnFailures": 1, "unpricedFailures": 1}
UNPRICED = {"turns": 1, "unpricedTurns": 1, "outputTokens": 100}
COSTS = ("costUsdPerSession", "costUsdPerCompletedTurn")
TOKENS = "outputTokensPerCompletedTurn"


def usual(count, size=1):
    sizes = (size * (90 + number % 21) for number in range(count))
    return [{"turns": 1, "outputTokens": n, "costUsd": n * 10**6} for n in sizes]


def delta(variant, sessions, day=0, unknown=()):
    bridge, arms = Bridge(Plan()), {"exp": Membership(variant, (FIRST + day) * DAY, settlements=-1)}
    for counts in sessions:
        bridge.add("", Session(), Session(settled=counts, arms=arms, unknown=unknown), live=True)
    return bridge.deltas()[0]


def result(*deltas, **definition):
    declared = {"exp": define_ab(**{"variants": {"a": {}, "b": {}}} | definition)}
    snapshot = Snapshot(Plan()).plus(deltas, 0)
    return experiment_results(snapshot, declared if definition else {}, 0)[0]


def outcomes(found, variant="b"):
    own = (c for c in found.analysis.comparisons if c.variant == variant)
    return {c.metric: c.reason or c.verdict for c in own}


def comparison(found, metric):
    return next(c for c in found.analysis.comparisons if c.metric == metric)


def test_a_clear_change_gets_a_verdict_a_lift_and_a_sentence():
    found = result(delta("a", usual(210)), delta("b", usual(210, 2)), metrics=[TOKENS])
    tokens = comparison(found, TOKENS)
    assert (tokens.verdict, tokens.difference, tokens.lift) == ("higher", 100, 1)
    assert 0 < tokens.interval[0] < 100 < tokens.interval[1]
    assert [arm.means["costUsdPerSession"] for arm in found.analysis.arms] == approx([0.1, 0.2])
    expected = "Against a, b has higher output tokens per completed turn (+100.0%)."
    assert found.analysis.conclusion.startswith(expected)


def test_errors_that_are_gone_get_a_verdict():
    found = result(delta("a", usual(160) + [FAILED] * 40), delta("b", usual(200)))
    assert outcomes(found)["failureRate"] == "lower"


@pytest.mark.parametrize(
    ("status", "rate"), [({}, "failureRate"), ({"turnCancellations": 1}, "cancellationRate")]
)
def test_turns_that_do_not_complete_get_a_verdict_and_withhold_cost(status, rate):
    found = outcomes(
        result(delta("a", usual(420)), delta("b", usual(336) + [FAILED | status] * 84))
    )
    assert found[rate] == "higher"
    assert [found[cost] for cost in COSTS] == ["unpriced_shares_differ"] * 2


@pytest.mark.parametrize(
    ("odd", "bias"),
    [
        ({"openTurns": 1}, "open_turns_differ"),
        (UNPRICED, "unpriced_shares_differ"),
        (FAILED, "unpriced_shares_differ"),
    ],
)
def test_a_biased_metric_that_was_not_chosen_is_not_offered_as_a_hint(odd, bias):
    arms = delta("a", usual(420)), delta("b", usual(336) + [odd] * 84)
    found = result(*arms, metrics=["openTurnsPerSession"])
    assert outcomes(found)["costUsdPerSession"] == bias
    assert "withheld" not in found.analysis.conclusion


def test_too_few_sessions_give_no_verdict_and_no_interval():
    found = result(delta("a", usual(500)), delta("b", usual(49, 9)))
    assert set(outcomes(found).values()) == {"too_few_sessions"}
    assert comparison(found, TOKENS).interval is None
    assert "b has 49 sessions. At least 50 are needed." in found.analysis.conclusion


def test_a_ratio_that_rests_on_one_session_is_withheld():
    calls = {"turns": 1, "toolCalls": 2}
    loop = {"turns": 1, "toolCalls": 5000, "toolErrors": 5000}
    found = result(delta("a", [calls] * 200), delta("b", [calls] * 200 + [loop]))
    assert outcomes(found)["toolErrorRate"] == "too_little_data"


def test_a_reason_names_the_metric_the_arm_and_the_numbers():
    calls = [{"turns": 1, "toolCalls": 2}]
    arms = delta("a", calls * 4 + usual(96)), delta("b", calls * 100)
    found = result(*arms, variants={"a": {"label": "Baseline"}, "b": {}})
    why = comparison(found, "toolErrorRate").explanation
    assert why.startswith("Tool error rate: only 4 sessions in Baseline called a tool")
    assert why.endswith("At least 10 are needed.")


def test_a_metric_that_no_arm_has_is_left_out():
    assert "toolErrorRate" not in outcomes(result(delta("a", usual(60)), delta("b", usual(60))))


def test_failures_get_a_verdict_whatever_metrics_names():
    arms = delta("a", usual(196) + [FAILED] * 4), delta("b", usual(140) + [FAILED] * 60)
    found = outcomes(result(*arms, metrics=[TOKENS]))
    assert found["failureRate"] == "higher"
    assert found["cancellationRate"] == found["openTurnsPerSession"] == "undecided"


def test_a_variant_that_cures_hangs_can_still_be_cheaper():
    found = result(delta("a", usual(340, 2) + [{"openTurns": 1}] * 60), delta("b", usual(400)))
    assert outcomes(found)["costUsdPerSession"] == "lower"


def test_a_stray_variant_is_not_the_control():
    found = result(delta("test", usual(2)), delta("v1", usual(1000)), delta("v2", usual(1000, 2)))
    assert (found.analysis.control, outcomes(found, "v2")[TOKENS]) == ("v1", "higher")


def test_hanging_turns_get_a_verdict_and_withhold_the_others():
    found = outcomes(
        result(delta("a", usual(400)), delta("b", usual(340) + [{"openTurns": 1}] * 60))
    )
    assert found.pop("openTurnsPerSession") == "higher"
    assert (found.pop("failureRate"), found.pop("cancellationRate")) == ("undecided", "undecided")
    assert set(found.values()) == {"open_turns_differ"}


def test_a_cost_that_was_not_recorded_is_never_free():
    found = result(delta("a", usual(100)), delta("b", [UNPRICED] * 100))
    assert {outcomes(found)[cost] for cost in COSTS} == {"unpriced"}
    arm, cost = found.analysis.arms[1], comparison(found, COSTS[0])
    assert arm.means[COSTS[0]] is cost.difference is cost.lift is None
    assert arm.mean_texts[COSTS[0]] == found.variants[1].cost_text == "not recorded"


def test_a_cost_recorded_in_part_is_a_lower_bound():
    found = result(delta("a", usual(210)), delta("b", usual(105) + [UNPRICED] * 105))
    assert {outcomes(found)[cost] for cost in COSTS} == {"unpriced_shares_differ"}
    assert found.variants[1].cost_text == "at least $10.50"


def test_losing_half_of_a_small_arm_is_a_mismatch():
    split = EVEN | {"weights": {"a": 95, "b": 5}}
    found = result(delta("a", usual(4750)), delta("b", usual(125, 2)), split=split)
    assert found.analysis.sample_ratio.mismatch
    assert set(outcomes(found).values()) == {"sample_ratio_mismatch"}
    assert [arm.declared_share for arm in found.analysis.arms] == [0.95, 0.05]


def test_an_arm_of_weight_zero_is_left_out():
    arms = delta("a", usual(200)), delta("b", usual(200, 2), 0)
    three = {"variants": {"a": {}, "b": {}, "c": {}}, "split": EVEN | {"weights": {"c": 0}}}
    found = result(*arms, delta("c", usual(200), -1), **three)
    assert set(outcomes(found, "c").values()) == {"not_in_split"}
    assert comparison(found, TOKENS) == comparison(result(*arms, split=EVEN), TOKENS)


def test_fewer_comparisons_give_narrower_intervals():
    arms = delta("a", usual(200)), delta("b", usual(200))
    chosen = result(*arms, metrics=[TOKENS])
    options = (chosen, result(*arms), result(*arms, delta("c", usual(200))))
    one, ten, twenty = (comparison(found, TOKENS).interval[1] for found in options)
    assert one < ten < twenty
    assert outcomes(chosen)["turnsPerSession"] == "not_chosen"


def ramp(*shares):
    for day, share in enumerate(shares):
        yield delta("a", usual(200 - 2 * share), day)
        yield delta("b", usual(2 * share, 2), day)


@pytest.mark.parametrize("declared", [{}, {"split": EVEN}])
def test_a_ramp_names_a_since_that_cures_it(declared):
    days = list(ramp(5, 5, 20, 20, 20, 35, 50, 50, 50, 50))
    tokens = comparison(found := result(*days, **declared), TOKENS)
    since = found.analysis.sample_ratio.steady_since
    assert since in (date(2026, 3, 7), date(2026, 3, 8))
    assert tokens.reason == "shares_moved"
    assert f"`since: {since}`" in tokens.remedy
    assert outcomes(result(*days, since=since, **declared))[TOKENS] == "higher"


def test_a_ramp_by_holdout_withholds_nothing():
    days = [delta(key, usual(n), day) for day, n in enumerate((20, 200)) for key in "ab"]
    found = result(*days, delta(None, [{}] * 360), split=EVEN)
    assert outcomes(found)[TOKENS] == "undecided"


def test_since_and_until_include_their_own_days_and_leave_the_totals():
    found = result(*ramp(50, 50, 50, 50), since="2026-03-02", until="2026-03-03")
    assert [arm.sessions for arm in found.analysis.arms] == [200, 200]
    assert [variant.sessions for variant in found.variants] == [400, 400]


def test_merging_the_oldest_days_does_not_look_like_a_ramp():
    daily = (delta("a", usual(10), day) for day in range(MAX_DAYS + 200))
    rarely = (delta("b", usual(2), day) for day in range(0, MAX_DAYS + 200, 2))
    assert result(*daily, *rarely).analysis.sample_ratio.steady_since is None


def test_any_age_of_experiment_exports_few_periods():
    for latest in range(FIRST, FIRST + 128):
        periods = thinned({(latest - age, 1): 1 for age in range(MAX_DAYS)}, latest)
        assert len(periods) < 30
        assert (sum(periods.values()), periods[latest, 1]) == (MAX_DAYS, 1)


@pytest.mark.parametrize(("keys", "control"), [(("a", "stable"), "stable"), (("y", "x"), "x")])
def test_a_discovered_experiment_has_a_control(keys, control):
    assert result(*(delta(key, usual(1)) for key in keys)).analysis.control == control


@pytest.mark.parametrize("keys", [[None], ["a"]])
def test_fewer_than_two_arms_have_nothing_to_compare(keys):
    assert "nothing to compare" in result(*(delta(key, [{}]) for key in keys)).analysis.conclusion


@pytest.mark.parametrize(
    ("name", "advice"),
    [("failureRat", "'failureRate'"), ("n", "'custom.n'"), ("zzz", "choose from turnsPerSession")],
)
def test_an_unknown_metric_gets_advice(name, advice):
    with pytest.raises(UserError, match=advice):
        define_ab(variants={"a": {}, "b": {}}, derive={"n": {"event": "e"}}, metrics=[name])


@pytest.mark.parametrize(("option", "value"), [("alpha", 1e-320), ("tuning_sessions", 10**10)])
def test_an_option_that_the_analysis_cannot_use_is_refused(option, value):
    with pytest.raises(UserError, match=option):
        define_ab(variants={"a": {}, "b": {}}, **{option: value})
