"""Short runs of benchmarks/decisions.py."""

from dataclasses import replace

import pytest

from benchmarks.biases import Bias
from benchmarks.decisions import AT_MARGIN, BETTER, EQUAL, WORSE, run, shares_foreseen
from exporter.analysis import bounds, comparison
from exporter.analysis.intervals import errors_wide

pytestmark = pytest.mark.slow


def statuses(scenario, runs, sessions):
    shorter = replace(scenario, sessions=sessions)
    if isinstance(scenario.treatment, Bias):
        shorter = replace(scenario, treatment=replace(scenario.treatment, sessions=sessions))
    return [run(shorter, seed).status for seed in range(runs)]


@pytest.mark.parametrize(("width", "is_within_alpha"), [(1, True), (0.8, False)])
def test_the_bounds_keep_alpha_and_narrower_ones_would_not(width, is_within_alpha, monkeypatch):
    monkeypatch.setattr(bounds, "errors_wide", lambda *level: width * errors_wide(*level))
    ends = statuses(EQUAL["equal-unguarded"], runs=100, sessions=2000)
    assert (ends.count("ship") <= 5) == is_within_alpha
    assert ends.count("stop") <= 5


@pytest.mark.parametrize("name", AT_MARGIN)
def test_a_variant_at_its_margin_does_not_ship(name):
    assert "ship" not in statuses(AT_MARGIN[name], runs=2, sessions=3500)


@pytest.mark.parametrize("name", EQUAL)
def test_an_equal_variant_is_not_stopped(name):
    assert "stop" not in statuses(EQUAL[name], runs=3, sessions=3000)


def test_rare_failures_would_ship_with_no_floor_under_their_variance(monkeypatch):
    scenario = AT_MARGIN["rare-failures-90/10"]
    assert statuses(scenario, runs=20, sessions=6000).count("ship") == 0
    monkeypatch.setattr(bounds, "_least_variance", lambda *_: 1e-12)
    assert statuses(scenario, runs=20, sessions=6000).count("ship") > 2


def test_ratings_that_one_arm_gets_more_often_would_ship_with_no_other_reading(monkeypatch):
    monkeypatch.setattr(comparison, "other_readings", lambda *_: ())
    assert "ship" in statuses(AT_MARGIN["rated-goal"], runs=2, sessions=5000)


def test_a_cheaper_variant_that_fails_three_times_as_often_is_stopped():
    assert set(statuses(WORSE["fails-far-more"], runs=10, sessions=5000)) == {"stop"}


@pytest.mark.parametrize("name", ["large-saving", "saving-5pp"])
def test_a_real_saving_ships_about_when_it_was_foreseen(name):
    ends = [run(BETTER[name], seed) for seed in range(50)]
    assert {end.status for end in ends} == {"ship"}
    assert min(shares_foreseen(ends)) > 0.5
