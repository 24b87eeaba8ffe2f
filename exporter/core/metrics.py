"""The table of metrics: what the analysis compares. Each is a ratio of two of a session's counts.

To add one, add a row to `METRICS`. Its sums are then built from the stored sessions.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec import Struct

from exporter.core.counters import NANO
from exporter.core.counts import Counts
from exporter.core.sums import Ratio, evaluate

Unit = Literal["count", "tokens", "usd", "ms", "share"]
CUSTOM_METRIC = "custom."


class Metric(NamedTuple):
    key: str
    title: str
    unit: Unit
    better: Literal["lower"] | None
    quantity: str  # a count's key, or a name in `FORMULAS`
    per: str | None = None  # None is per session
    scale: int = 1  # stored units in one shown unit

    @property
    def ratio(self) -> str:
        return ratio_name(self.quantity, self.per)


METRICS = (
    Metric("turnsPerSession", "Turns per session", "count", None, "turns"),
    Metric("openTurnsPerSession", "Hung turns per session", "count", "lower", "openTurns"),
    Metric("costUsdPerSession", "Cost per session", "usd", "lower", "costUsd", None, NANO),
    Metric("failureRate", "Failure rate", "share", "lower", "errorTurns", "turns"),
    Metric("toolCallsPerTurn", "Tool calls per turn", "count", None, "toolCalls", "turns"),
    Metric("wallTimeMsPerTurn", "Wall time per turn", "ms", "lower", "wallTimeMs", "turns", 1000),
    Metric("inputTokensPerCompletedTurn", "Input tokens per completed turn",
           "tokens", "lower", "inputTokens", "completedTurns"),
    Metric("outputTokensPerCompletedTurn", "Output tokens per completed turn",
           "tokens", "lower", "outputTokens", "completedTurns"),
    Metric("costUsdPerCompletedTurn", "Cost per completed turn",
           "usd", "lower", "costUsd", "completedTurns", NANO),
    Metric("toolErrorRate", "Tool error rate", "share", "lower", "toolErrors", "toolCalls"),
)  # fmt: skip

# Ratios that are not shown. The analysis uses them to tell whether a metric can be trusted.
CHECKS = (("completedTurns", "turns"), ("unpricedTurns", "completedTurns"))

FORMULAS = {
    "errorTurns": "turnFailures - turnCancellations",
    "completedTurns": "turns - turnFailures",
}


class Thresholds(Struct, frozen=True):
    """The options of an experiment that decide what its metrics count."""

    hung_turn_seconds: int = 3600

    @property
    def hung_turns(self) -> str:
        """The key of a session's hung turns. With another threshold, they are another count."""
        return f"hungTurns>{self.hung_turn_seconds}"


def ratio_name(quantity: str, per: str | None = None) -> str:
    return quantity if per is None else f"{quantity}/{per}"


def built_in_ratios(thresholds: Thresholds) -> list[Ratio]:
    formulas = FORMULAS | {"openTurns": thresholds.hung_turns}  # a running turn is no evidence
    pairs = dict.fromkeys((*((metric.quantity, metric.per) for metric in METRICS), *CHECKS))
    return [
        Ratio(ratio_name(of, per), formulas.get(of, of), per and formulas.get(per, per))
        for of, per in pairs
    ]


def metrics_with(rules: Iterable[str]) -> list[Metric]:
    """The built-in metrics, and one for each of these derive rules."""
    keys = {name: CUSTOM_METRIC + name for name in sorted(rules)}
    custom = (Metric(k, f"{n} per session", "count", None, k, None, NANO) for n, k in keys.items())
    return [*METRICS, *custom]


def error_turns(counts: Counts) -> int:
    """The turns that failed, and were not cancelled."""
    return evaluate(FORMULAS["errorTurns"], [counts])[0] if counts.get("turnFailures") else 0
