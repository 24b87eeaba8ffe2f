"""Sums are a view of session rows, so any way to them gives the same ones."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exporter.core import facts
from exporter.core.bridge import Bridge
from exporter.core.fold import fold
from exporter.core.metrics import Thresholds
from exporter.core.plan import Plan
from exporter.core.rules import Rule, rule_keys
from exporter.core.session import Session
from exporter.core.snapshot import Snapshot
from tests.support.logs import START
from tests.support.sums import figures, rebuilt

RULE = Rule("early", "score", "fingerprint", "outline", None, len)
PLANS = [
    Plan(rules=(RULE,), thresholds={"early": Thresholds(seconds)}).from_scratch()
    for seconds in (3600, 60)
]

amounts = st.integers(0, 10**12)
times = st.sampled_from([START + timedelta(seconds=s) for s in (0, 100, 4000, 90_000)])
statuses = st.sampled_from(["completed", "failed", "cancelled"])
by_name = st.dictionaries(st.sampled_from(["search", "read"]), st.integers(1, 3))
assignments = st.builds(
    facts.Assigned,
    st.sampled_from(["early", "late"]),
    st.sampled_from(["a", "b", None]),
    times,
    st.booleans(),
)
any_fact = st.one_of(
    assignments,
    st.builds(facts.TurnStarted, times),
    st.builds(facts.ToolsUsed, st.integers(0, 3), by_name, by_name),
    st.builds(facts.Used, *[amounts] * 5),
    st.builds(facts.Unpriced, statuses, amounts),
    st.builds(facts.TurnEnded, statuses, times, st.none() | amounts, st.none() | times),
    st.builds(facts.TurnRanOn, amounts),
    st.builds(facts.Derived, st.dictionaries(st.sampled_from(rule_keys(1)), amounts)),
    st.builds(facts.Checked, times.map(lambda at: at.timestamp())),
)
readings = st.tuples(st.integers(0, 2), st.lists(any_fact, max_size=6), st.sampled_from(PLANS))


@pytest.mark.slow
@settings(max_examples=100)
@given(st.lists(assignments, min_size=3, max_size=3), st.lists(readings, min_size=8, max_size=16))
def test_sums_kept_step_by_step_equal_sums_rebuilt_from_the_rows(firsts, readings):
    """The last session has a count that is unknown, and the threshold for hung turns changes."""
    rows = [Session(), Session(), Session(unknown=("wallTimeMs",))]
    snapshot = Snapshot(PLANS[0])
    for which, said, plan in [*((n, [f], PLANS[0]) for n, f in enumerate(firsts)), *readings]:
        snapshot = snapshot.with_plan(plan, [("", row) for row in rows])
        before, bridge = rows[which], Bridge(plan)
        rows[which] = fold(before, said, plan).session
        bridge.add("", before, rows[which], live=True)
        snapshot = snapshot.plus(bridge.deltas(), 0)
        assert figures(snapshot.arms) == figures(rebuilt(plan, [("", row) for row in rows]))
