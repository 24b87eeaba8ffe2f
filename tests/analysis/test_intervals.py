"""The reference values are those of gbstats 0.8.0, at alpha 0.05 and 5,000 tuning sessions."""

from math import exp, sqrt

import pytest
from pytest import approx

from exporter.analysis.intervals import Difference, variance
from exporter.analysis.shares import log_bayes_factor
from exporter.core.sums import Sums

MEANS = Sums.per_session(3407, 1396.87, 52377.9767), Sums.per_session(3461, 2422.7, 134698.29)
RATIOS = Sums(500, 200, 360, 2000, 11000, 1200), Sums(520, 130, 210, 2132, 12000, 800)


@pytest.mark.parametrize(
    ("arms", "difference", "error", "interval"),
    [
        (MEANS, 0.29, 0.12478363, (-0.08941010, 0.66941010)),
        (RATIOS, -0.03902439, 0.00960386, (-0.07123631, -0.00681247)),
    ],
)
def test_with_an_unpooled_error_the_interval_is_that_of_gbstats(arms, difference, error, interval):
    unpooled = sqrt(sum(variance(arm) / arm.n for arm in arms))
    found = Difference.between(*arms)._replace(error=unpooled)
    assert (found.value, found.error) == approx((difference, error), abs=1e-8)
    assert found.interval(0.05, 5000) == approx(interval, abs=1e-8)


@pytest.mark.parametrize(("arms", "error"), [(MEANS, 0.125249), (RATIOS, 0.009654)])
def test_the_error_is_the_larger_of_pooled_and_unpooled(arms, error):
    assert Difference.between(*arms).error == approx(error, abs=1e-6)


def test_a_small_arm_that_varies_more_keeps_its_own_variance():
    steady, wild = Sums.per_session(1000, 1000, 1000), Sums.per_session(100, 100, 10_000)
    assert Difference.between(steady, wild).error == approx(1)


def test_the_bayes_factor_of_a_lopsided_split():
    assert exp(-log_bayes_factor([1000, 1200], [0.5, 0.5])) == approx(7.925e-4, abs=1e-7)


def test_a_constant_has_no_interval_even_after_a_trip_through_floats():
    cost = 12_345_677
    arms = (Sums.per_session(n, n * cost, round(float(n * cost**2))) for n in (1001, 777))
    assert Difference.between(*arms).interval(0.05, 5000) is None
