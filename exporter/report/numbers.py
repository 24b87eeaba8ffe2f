"""Numbers as people read them."""

from collections.abc import Sequence
from datetime import datetime
from math import floor, log10

from exporter.core.counters import NANO
from exporter.core.counts import Counts
from exporter.core.metrics import FORMULAS, Unit
from exporter.core.sums import evaluate

NOT_RECORDED = "not recorded"
NOTHING = "-"


def amount(value: float | None, unit: Unit, *, is_change: bool = False) -> str:
    if value is None:
        return NOTHING
    size = abs(value)
    sign = "-" if value < 0 else "+" if value and is_change else ""
    match unit:
        case "usd":
            return f"{sign}${_digits(size, at_least=2)}"
        case "ms":
            return (
                f"{sign}{_digits(size / 1000)} s" if size >= 1000 else f"{sign}{_digits(size)} ms"
            )
        case "share":
            return f"{sign}{_digits(100 * size)}{' pp' if is_change else '%'}"
    return sign + _digits(size)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def percent(fraction: float) -> str:
    return amount(fraction, "share")


def lift_text(lift: float | None) -> str:
    return NOTHING if lift is None else f"{lift:+,.1%}"


def moment_text(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M %Z}"


def cost_text(counts: Counts) -> str:
    cost = counts.get("costUsd", 0) / NANO
    (unpriced,) = evaluate(FORMULAS["allUnpricedTurns"], [counts])
    text = priced(cost, is_partial=unpriced > 0)
    return estimated(text, bool(counts.get("estimatedCostUsd")))


def estimated(text: str, is_estimated: bool) -> str:
    return f"{text} (estimated)" if is_estimated else text


def priced(cost: float | None, *, is_partial: bool) -> str:
    """A turn with no recorded cost adds 0, but was not free."""
    if not is_partial:
        return amount(cost, "usd")
    return f"at least {amount(cost, 'usd')}" if cost else NOT_RECORDED


def _digits(size: float, at_least: int = 0) -> str:
    """Three significant digits, or all of those before the point."""
    decimals = 2 - floor(log10(float(f"{size:.3g}"))) if size else 0
    return f"{size:,.{max(decimals, at_least)}f}"
