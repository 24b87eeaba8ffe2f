"""Short runs of benchmarks/false_verdicts.py."""

from dataclasses import replace

import pytest

from benchmarks.false_verdicts import EFFECTS, NO_EFFECT, TRAPS, first_verdict
from exporter.analysis import verdicts


def rate(scenario, runs, sessions):
    shorter = replace(scenario, sessions=sessions)
    return sum(first_verdict(shorter, seed) is not None for seed in range(runs)) / runs


@pytest.mark.parametrize("name", NO_EFFECT)
def test_equal_arms_rarely_get_a_verdict(name):
    assert rate(NO_EFFECT[name], runs=20, sessions=3000 if name == "ramp" else 1500) <= 0.05


def test_the_ramp_would_mislead_if_it_went_unnoticed(monkeypatch):
    monkeypatch.setattr(verdicts, "steady_since", lambda arms: None)
    assert rate(NO_EFFECT["ramp"], runs=4, sessions=5000) >= 0.75


@pytest.mark.parametrize("name", TRAPS)
def test_turns_that_record_no_cost_do_not_make_an_arm_cheaper(name):
    assert rate(TRAPS[name], runs=5, sessions=5000) == 0


def test_a_cost_that_is_a_fifth_higher_gets_its_verdict():
    assert rate(EFFECTS["cost+20%"], runs=20, sessions=5000) >= 0.8
