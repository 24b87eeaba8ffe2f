"""Short runs of benchmarks/false_verdicts.py."""

from dataclasses import replace

import pytest

from benchmarks.false_verdicts import BIASES, EFFECTS, NO_EFFECT, SAVINGS, first_verdict
from exporter.analysis import comparison, verdicts

pytestmark = pytest.mark.slow


def rate(scenario, runs, sessions):
    shorter = replace(scenario, sessions=sessions)
    return sum(first_verdict(shorter, seed) is not None for seed in range(runs)) / runs


@pytest.mark.parametrize("name", ["50/50", "80/20-heavy", "95/5", "95/5-rare"])
def test_equal_arms_rarely_get_a_verdict(name):
    assert rate(NO_EFFECT[name], runs=10, sessions=1400) == 0


def test_a_ramp_misleads_only_if_it_goes_unnoticed(monkeypatch):
    assert rate(NO_EFFECT["ramp"], runs=2, sessions=4000) == 0
    monkeypatch.setattr(verdicts, "steady_since", lambda arms: None)
    assert rate(NO_EFFECT["ramp"], runs=2, sessions=4000) == 1


@pytest.mark.parametrize("name", BIASES)
def test_work_that_was_not_measured_wins_no_verdict(name):
    assert rate(BIASES[name], runs=2, sessions=3000) == 0


@pytest.mark.parametrize("name", sorted(BIASES.keys() - {"zero-costs", "long-turns", "hangs"}))
def test_it_would_win_one_with_no_other_reading(name, monkeypatch):
    monkeypatch.setattr(comparison, "other_readings", lambda *_: ())
    assert rate(BIASES[name], runs=2, sessions=5000) == 1


@pytest.mark.parametrize("name", SAVINGS)
def test_a_real_saving_is_found_among_ordinary_failures(name):
    assert rate(SAVINGS[name], runs=3, sessions=5000) == 1


def test_a_cost_that_is_a_fifth_higher_gets_its_verdict():
    assert rate(EFFECTS["cost+20%"], runs=10, sessions=5000) >= 0.8
