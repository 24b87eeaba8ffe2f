"""The table of what is compared."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from exporter.config.validation import ConfigError, suggestion
from exporter.core.metrics import NANO
from exporter.core.moments import product_key

Unit = Literal["count", "tokens", "usd", "ms", "share"]
VALUE = "value"  # the one quantity in a custom metric's sums
CUSTOM_TERMS = ("sessions", VALUE, product_key(VALUE, VALUE))


class Measure(NamedTuple):
    key: str
    title: str
    unit: Unit
    better: Literal["lower"] | None
    quantity: str
    per: str | None = None  # None is per session
    scale: int = 1  # stored units in one shown unit
    rule: str | None = None  # a custom metric's name


BUILT_IN = (
    Measure("turnsPerSession", "Turns per session", "count", None, "turns"),
    Measure("openTurnsPerSession", "Open turns per session", "count", "lower", "openTurns"),
    Measure("costUsdPerSession", "Cost per session", "usd", "lower", "costUsd", None, NANO),
    Measure("failureRate", "Failure rate", "share", "lower", "errorTurns", "turns"),
    Measure("toolCallsPerTurn", "Tool calls per turn", "count", None, "toolCalls", "turns"),
    Measure("wallTimeMsPerTurn", "Wall time per turn", "ms", "lower", "wallTimeMs", "turns", 1000),
    Measure("inputTokensPerCompletedTurn", "Input tokens per completed turn",
            "tokens", "lower", "inputTokens", "completedTurns"),
    Measure("outputTokensPerCompletedTurn", "Output tokens per completed turn",
            "tokens", "lower", "outputTokens", "completedTurns"),
    Measure("costUsdPerCompletedTurn", "Cost per completed turn",
            "usd", "lower", "costUsd", "completedTurns", NANO),
    Measure("toolErrorRate", "Tool error rate", "share", "lower", "toolErrors", "toolCalls"),
)  # fmt: skip


def measures(rules: Iterable[str]) -> list[Measure]:
    """The built-in metrics, and one for each of these derive rules."""
    custom = (
        Measure(f"custom.{name}", f"{name} per session", "count", None, VALUE, None, NANO, name)
        for name in sorted(rules)
    )
    return [*BUILT_IN, *custom]


def check_metrics(names: Iterable[str] | None, rules: Iterable[str]) -> None:
    """Checks an experiment's `metrics`, given the names of its derive rules."""
    known = {measure.key: measure for measure in measures(rules)}
    for name in names or ():
        if name not in known:
            meant = f"custom.{name}" if f"custom.{name}" in known else name
            advice = suggestion(meant, known) or f"; choose from {', '.join(known)}"
            raise ConfigError(f"{name!r} is not a compared metric{advice}", "metrics")
