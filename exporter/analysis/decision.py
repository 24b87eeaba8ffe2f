"""Whether a variant should ship, by the experiment's own rule (arXiv 2402.11609)."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from exporter.analysis.comparison import Comparison
from exporter.analysis.decision_rule import DecisionRule
from exporter.analysis.doubts import SHORTAGES, Reason
from exporter.analysis.verdicts import Findings

Status = Literal["ship", "stop", "wait", "blocked"]
State = Literal["met", "broken", "open", "blocked"]

# A variant that breaks sessions may well lose some too, and that must not keep it running.
_STOP_DESPITE_THE_SPLIT = ("failureRate", "cancellationRate")
_DOUBTS_OF_SPLIT = (Reason.shares_moved, Reason.sample_ratio_mismatch)
# The first state that any metric is in gives the status.
_STATUSES: dict[State, Status] = {
    "broken": "stop",
    "blocked": "blocked",
    "open": "wait",
    "met": "ship",
}


class Decision(NamedTuple):
    variant: str
    status: Status
    comparisons: list[Comparison]  # of the goal, and then of the guardrails
    uncounted: list[str]  # the rule's metrics that have no sums yet, as during a recount

    def those(self, state: State) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if state_of(comparison) == state]


def decide(rule: DecisionRule, findings: Findings) -> Iterator[Decision]:
    keys = rule.margins
    for variant, own in findings.by_variant().items():
        by_key = {comparison.metric.key: comparison for comparison in own}
        comparisons = [by_key[key] for key in keys if key in by_key]
        uncounted = [key for key in keys if key not in by_key]
        states = {*map(state_of, comparisons), "open" if uncounted else "met"}
        status = next(status for state, status in _STATUSES.items() if state in states)
        yield Decision(variant, status, comparisons, uncounted)


def state_of(comparison: Comparison) -> State:
    bounds, reason = comparison.bounds, comparison.reason
    is_excused = reason in _DOUBTS_OF_SPLIT and comparison.metric.key in _STOP_DESPITE_THE_SPLIT
    if bounds and bounds.is_past_margin and (reason is None or is_excused):
        return "broken"
    if reason:
        return "open" if reason in SHORTAGES else "blocked"
    return "met" if bounds and bounds.is_within_margin else "open"
