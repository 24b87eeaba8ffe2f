"""The table of metrics: what the analysis compares. Each is a ratio of two of a session's counts.

To add one, add a row to `METRICS`. Its sums are then built from the stored sessions.
"""

from collections.abc import Container, Iterable, Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from exporter.core.counters import DURATION_BOUNDS, DURATION_KEYS, NANO
from exporter.core.counts import Counts
from exporter.core.outcomes import OutcomeOptions
from exporter.core.sums import Ratio, evaluate

Unit = Literal["count", "tokens", "usd", "ms", "share"]
Direction = Literal["higher", "lower"]
CUSTOM_METRIC = "custom."
OUTCOME_METRIC = "outcome."
COST_PER_OUTCOME = "costUsdPer."
HUNG_TURNS = "openTurns"  # as a quantity or a ratio. `UNENDED_TURNS` has the running ones too
SLOW_TURN_RATE = "slowTurnRate"
OR_FAILED = "failedOr."  # before the slow turns' ratio, names one that takes failed turns for slow


class Metric(NamedTuple):
    key: str
    title: str
    unit: Unit
    better: Direction | None
    quantity: str  # a count's key, or a name in `FORMULAS`
    per: str | None = None  # None is per session
    scale: int = 1  # stored units in one shown unit

    @property
    def ratio(self) -> str:
        return ratio_name(self.quantity, self.per)

    @property
    def takes_points(self) -> bool:
        """Hung turns are no share, but a session seldom has two."""
        return self.unit == "share" or self.quantity == HUNG_TURNS

    @property
    def outcome(self) -> str | None:
        """The name of the outcome that it is made from."""
        is_outcome = self.key.startswith((OUTCOME_METRIC, COST_PER_OUTCOME))
        return self.key.partition(".")[2] if is_outcome else None


METRICS = (
    Metric("turnsPerSession", "Turns per session", "count", None, "turns"),
    Metric("openTurnsPerSession", "Hung turns per session", "count", "lower", HUNG_TURNS),
    Metric("costUsdPerSession", "Cost per session", "usd", "lower", "costUsd", None, NANO),
    Metric("failureRate", "Failure rate", "share", "lower", "errorTurns", "turns"),
    Metric("cancellationRate", "Cancellation rate", "share", "lower", "turnCancellations", "turns"),
    Metric("toolCallsPerTurn", "Tool calls per turn", "count", None, "toolCalls", "turns"),
    WALL_TIME := Metric("wallTimeMsPerTurn", "Wall time per turn",
                        "ms", "lower", "wallTimeMs", "turns", 1000),
    Metric("inputTokensPerCompletedTurn", "Input tokens per completed turn",
           "tokens", "lower", "inputTokens", "completedTurns"),
    Metric("outputTokensPerCompletedTurn", "Output tokens per completed turn",
           "tokens", "lower", "outputTokens", "completedTurns"),
    Metric("costUsdPerCompletedTurn", "Total cost per completed turn",
           "usd", "lower", "costUsd", "completedTurns", NANO),
    Metric("toolErrorRate", "Tool error rate", "share", "lower", "toolErrors", "toolCalls"),
)  # fmt: skip

# These get a verdict whatever an experiment's `metrics` names.
ALWAYS_JUDGED = ("failureRate", "cancellationRate", "openTurnsPerSession")

# Ratios that are not shown. The analysis uses them to tell whether a metric can be trusted.
CHECKS = (
    COMPLETED_TURNS := "completedTurns/turns",
    COMPLETED_TIME := "completedTimeMs/completedTurns",
    UNPRICED_COMPLETED := "unpricedTurns/completedTurns",
    UNPRICED_TURNS := "allUnpricedTurns/turns",
    UNENDED_TURNS := "unendedTurns/turns",
    UNENDED_PER_SESSION := "unendedTurns",
    UNPRICED_TIME := "unpricedTimeMs/wallTimeMs",
    UNMETERED_TURNS := "unmeteredTurns/turns",
    UNMETERED_TIME := "unmeteredTimeMs/wallTimeMs",
    UNTIMED_TURNS := "untimedTurns/turns",
    CACHED_TOKENS := "cachedTokens/completedTurns",
    MOVED_SESSIONS := "movedSessions",
)

FORMULAS = {
    "errorTurns": "turnFailures - turnCancellations",
    "completedTurns": "turns - turnFailures",
    "completedTimeMs": "wallTimeMs - failedTimeMs",
    "allUnpricedTurns": "unpricedTurns + unpricedFailures - latePricedTurns",
    "unendedTurns": "openTurns",  # running or hung
    "cachedTokens": "cacheReadTokens + cacheWriteTokens",
}


class Thresholds(Struct, frozen=True):
    """The options of an experiment that decide what its metrics count."""

    hung_turn_seconds: int = 3600
    slow_turn_seconds: float | None = None  # one of the histogram's bounds

    @property
    def hung_turns(self) -> str:
        """The key of a session's hung turns. With another threshold, they are another count."""
        return f"hungTurns>{self.hung_turn_seconds}"


def ratio_name(quantity: str, per: str | None = None) -> str:
    return quantity if per is None else f"{quantity}/{per}"


def built_in_ratios(thresholds: Thresholds) -> list[Ratio]:
    formulas = FORMULAS | {HUNG_TURNS: thresholds.hung_turns}  # a running turn is no evidence
    names = [*(metric.ratio for metric in METRICS), *CHECKS]
    if seconds := thresholds.slow_turn_seconds:
        slow, buckets = (
            _slow_turn_rate(seconds),
            DURATION_KEYS[DURATION_BOUNDS.index(seconds) + 1 :],
        )
        formulas[slow.quantity] = " + ".join(buckets)
        formulas[OR_FAILED + slow.quantity] = " + ".join((*buckets, "turnFailures"))
        names += slow.ratio, OR_FAILED + slow.ratio
    return [
        Ratio(name, formulas.get(of, of), formulas.get(per, per) or None)
        for name in names
        for of, _, per in [name.partition("/")]
    ]


def _slow_turn_rate(seconds: float) -> Metric:
    """The threshold is in its ratio's name, so that a fleet never adds up two different ones."""
    title, quantity = f"Share of turns over {seconds:g} s", f"turnsOver{seconds:g}s"
    return Metric(SLOW_TURN_RATE, title, "share", "lower", quantity, "turns")


def metrics_with(
    rules: Iterable[str] = (),
    better: Mapping[str, Direction] | None = None,
    outcomes: Mapping[str, OutcomeOptions] | None = None,
    shares: Container[str] = (),
    slow_turn_seconds: float | None = None,
) -> list[Metric]:
    """The built-in metrics, with those of these derive rules and outcomes.

    `better` has the rules' directions, and `shares` the outcomes that are only ever 0 or 1.
    """
    metrics = [*METRICS, _slow_turn_rate(slow_turn_seconds)] if slow_turn_seconds else [*METRICS]
    for name in sorted(rules):
        key, direction = CUSTOM_METRIC + name, (better or {}).get(name)
        metrics.append(Metric(key, f"{name} per session", "count", direction, key, None, NANO))
    for name, options in sorted((outcomes or {}).items()):
        key, is_share = OUTCOME_METRIC + name, name in shares and options.missing in (None, 0, 1)
        unit: Unit = "share" if is_share else "count"
        metrics.append(Metric(key, name, unit, options.better, key, None, NANO))
        if options.missing == 0:
            key = COST_PER_OUTCOME + name
            direction = "lower" if options.better == "higher" else None
            metrics.append(Metric(key, f"Cost per {name}", "usd", direction, key))
    return metrics


def error_turns(counts: Counts) -> int:
    """The turns that failed, and were not cancelled."""
    return evaluate(FORMULAS["errorTurns"], [counts])[0] if counts.get("turnFailures") else 0
