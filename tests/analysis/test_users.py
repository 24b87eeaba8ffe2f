"""Users as the unit: short runs of benchmarks/users.py, and the arithmetic."""

from dataclasses import replace

import pytest

from benchmarks.users import EFFECTS, NO_EFFECT, SCENARIOS, findings_of
from exporter.analysis.bounds import Harm
from exporter.analysis.decision_rule import Margin
from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.intervals import pooled_variance
from exporter.analysis.readings import Reading
from exporter.analysis.users import by_unit
from exporter.core.metrics import METRICS
from exporter.core.sums import NO_SUMS
from exporter.core.users import BUCKETS


def estimate(ratio, **columns):
    arm = ArmSums(ratios={ratio: NO_SUMS}, buckets=columns)
    return by_unit(Design(unit="user"), {"a": arm})["a"].estimate(ratio)


def test_a_variance_is_that_between_the_buckets_that_have_sessions():
    empty = [0] * (BUCKETS - 3)
    found = estimate("costUsd", sessions=[1, 2, 3, *empty], costUsd=[4, 2, 6, *empty])
    assert (found.value, found.units, found.sessions) == (2, 3, 6)
    assert found.variance == pytest.approx(3 / 2 * (2**2 + 2**2 + 0) / 6**2)


def test_a_small_arm_that_fills_every_bucket_is_still_pooled_as_a_small_arm():
    large = estimate("costUsd", sessions=[90] * BUCKETS, costUsd=[0, 2] * (BUCKETS // 2))
    small = estimate("costUsd", sessions=[10] * BUCKETS)
    assert pooled_variance(large, small) > 8 * large.variance


def test_users_who_have_seen_no_failure_count_as_one_trial_each():
    (failures,) = (metric for metric in METRICS if metric.key == "failureRate")

    def error(sessions):
        arm = estimate(failures.ratio, sessions=sessions, turns=sessions)
        return Harm.of(Reading(arm, arm), failures, Margin(0.02, "points")).error_at_margin

    # The same 6,400 sessions, of as many users and of 64.
    assert error([100] * BUCKETS) == pytest.approx((0.02 * 0.98 / 6400) ** 0.5)
    assert error([0, 200] * (BUCKETS // 2)) > (0.02 * 0.98 / 64) ** 0.5 * 0.99


@pytest.mark.slow
@pytest.mark.parametrize("name", ["200", "200-90/10-heavy", "5000-heavy", "40000-90/10-heavy"])
def test_equal_arms_of_users_get_no_verdict_and_no_alarm(name):
    scenario = NO_EFFECT[name]
    runs = range(max(16_000 // scenario.sessions, 1))
    assert [findings_of(scenario, seed) for seed in runs] == [set()] * len(runs)


@pytest.mark.slow
def test_they_would_get_both_if_sessions_were_the_unit():
    runs = (findings_of(SCENARIOS["200-by-session"], seed) for seed in range(6))
    assert set().union(*runs) >= {"verdict", "mismatch", "shift"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sign"), [("cost+20%", "cost"), ("lost-30%", "mismatch"), ("ramp", "shift")]
)
def test_what_is_real_is_still_found_with_5000_users(name, sign):
    assert sign in findings_of(replace(EFFECTS[name], sessions=10_000), seed=0)
