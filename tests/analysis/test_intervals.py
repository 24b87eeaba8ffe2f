from math import exp, sqrt

import pytest
from pytest import approx

from exporter.analysis.intervals import Estimate, errors_wide, standard_error
from exporter.analysis.shares import log_bayes_factor
from exporter.core.sums import Sums

MEANS = Sums.per_session(3407, 1396.87, 52377.9767), Sums.per_session(3461, 2422.7, 134698.29)
RATIOS = Sums(500, 200, 360, 2000, 11000, 1200), Sums(520, 130, 210, 2132, 12000, 800)


def estimates(*arms):
    return [Estimate.of(arm, arm.n) for arm in arms]


@pytest.mark.parametrize(
    ("arms", "difference", "error"), [(MEANS, 0.29, 0.12478363), (RATIOS, -0.03902439, 0.00960386)]
)
def test_the_unpooled_error_is_that_of_gbstats(arms, difference, error):
    control, variant = estimates(*arms)
    found = variant.value - control.value, sqrt(control.variance + variant.variance)
    assert found == approx((difference, error), abs=1e-8)


@pytest.mark.parametrize(("arms", "error"), [(MEANS, 0.125249), (RATIOS, 0.009654)])
def test_the_error_is_the_larger_of_pooled_and_unpooled(arms, error):
    assert standard_error(*estimates(*arms)) == approx(error, abs=1e-6)


def test_a_small_arm_that_varies_more_keeps_its_own_variance():
    steady, wild = Sums.per_session(1000, 1000, 1000), Sums.per_session(100, 100, 10_000)
    assert standard_error(*estimates(steady, wild)) == approx(1)


@pytest.mark.parametrize(
    ("alpha", "widths"),
    [(0.05, [3.1832, 2.9767, 2.9606, 3.1606]), (0.01, [3.7962, 3.5564, 3.5129, 3.6418])],
)
def test_a_bound_is_about_as_tight_at_any_size(alpha, widths):
    assert [errors_wide(10**n, alpha) for n in (2, 3, 4, 5)] == approx(widths, abs=5e-5)


def test_tuning_makes_a_bound_tighter_near_that_size_and_wider_far_from_it():
    assert errors_wide(5000, 0.05, 5000) < errors_wide(5000, 0.05)
    assert errors_wide(100, 0.05, 5000) > 1.5 * errors_wide(100, 0.05)


@pytest.mark.parametrize("sessions", [2, 10**12])
@pytest.mark.parametrize("tuning", [None, 1, 10**9])
def test_extreme_options_give_a_finite_bound(sessions, tuning):
    assert 0 < errors_wide(sessions, 0.5, tuning) < errors_wide(sessions, 1e-10, tuning) < 10**6


def test_the_bayes_factor_of_a_lopsided_split():
    assert exp(-log_bayes_factor([1000, 1200], [0.5, 0.5])) == approx(7.925e-4, abs=1e-7)


def test_a_constant_has_no_error_even_after_a_trip_through_floats():
    cost = 12_345_677
    arms = (Sums.per_session(n, n * cost, round(float(n * cost**2))) for n in (1001, 777))
    assert standard_error(*estimates(*arms)) == 0
