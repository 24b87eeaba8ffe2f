"""Segments' statistics, with short runs of benchmarks/segments.py."""

from itertools import islice

import pytest
from msgspec import structs

from benchmarks import segments
from benchmarks.segments import NOW, has_verdict, segments_of, sessions, setup, with_sessions
from exporter.config.splits import parse_split
from exporter.core.snapshot import Snapshot
from exporter.report.document import experiment_results
from exporter.report.explanation import RowSums
from tests.analysis.test_verdicts import EVEN, comparison

COST = "costUsdPerSession"


def widths(rows, **options):
    """Of the whole's interval, and the segments."""
    plan, declared = setup("session")
    declared["exp"] = structs.replace(declared["exp"], **options)
    snapshot, sums = with_sessions(Snapshot(plan), rows), RowSums(plan, declared, "channel", NOW)
    for row in rows:
        sums.add("", row)
    (whole,) = experiment_results(snapshot, declared, NOW)
    return comparison(whole, COST).interval, segments_of(snapshot, declared, sums)


def cost_in(segment):
    return next(c for c in segment.comparisons if c.metric == COST)


def test_segments_share_alpha_among_values_and_keys():
    rows = [structs.replace(row, channel="one") for row in islice(sessions(0, False), 200)]
    twins = [structs.replace(row, channel="two") for row in rows]
    expected, _ = widths(rows, alpha=0.05 / 4)
    _, found = widths(rows + twins, segments=["plan"])
    assert [cost_in(segment).interval for segment in found] == [pytest.approx(expected)] * 2


def test_a_fault_in_the_split_withholds_a_segment_that_looks_sound():
    rows = [structs.replace(row, channel="sound") for row in islice(sessions(0, False), 200)]
    only_a = [structs.replace(r, channel="lossy") for r in rows if r.arms["exp"].variant == "a"]
    _, found = widths(rows + only_a * 3, split=parse_split(EVEN))
    assert [cost_in(segment).reason for segment in found] == ["sample_ratio_mismatch"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["session", "user"])
def test_equal_arms_give_no_segment_a_verdict(unit):
    assert not any(has_verdict(seed, unit, unit == "user", looks=2) for seed in range(4))


@pytest.mark.slow
def test_a_few_users_would_win_one_if_sessions_were_the_unit(monkeypatch):
    monkeypatch.setattr(segments, "USERS", 40)

    def wrong(unit):
        return sum(has_verdict(seed, unit, True, looks=1, each=8000) for seed in range(4))

    assert wrong("session") > wrong("user") == 0
