"""An arm's totals in parts: failures by code, calls by tool, cost by model and turns by time."""

from bisect import bisect_left
from itertools import accumulate

from msgspec import Struct

from exporter.core.counters import (
    DURATION_BOUNDS,
    DURATION_KEYS,
    FAILURE_CODE,
    MODEL_COST,
    NANO,
    UNKNOWN,
    by_name,
)
from exporter.core.counts import Counts
from exporter.core.metrics import error_turns
from exporter.report.numbers import amount

_BOUNDS_MS = tuple(1000 * bound for bound in DURATION_BOUNDS)


class TurnsUpTo(Struct, rename="camel"):
    up_to_ms: float | None  # None in the last bucket, which has no end
    turns: int  # those longer than the bound before


class TurnTime(Struct, rename="camel"):
    median_ms: float
    p95_ms: float
    median_text: str
    p95_text: str
    histogram: list[TurnsUpTo]


def ranked(prefix: str, counts: Counts, total: int = 0) -> dict[str, int]:
    """The largest first. What they lack of `total` is `unknown`."""
    parts = by_name(prefix, counts)
    if (rest := total - sum(parts.values())) > 0:
        parts[UNKNOWN] = parts.get(UNKNOWN, 0) + rest
    return dict(sorted(((k, n) for k, n in parts.items() if n > 0), key=lambda p: (-p[1], p[0])))


def failures_by_code(counts: Counts) -> dict[str, int]:
    return ranked(FAILURE_CODE, counts, error_turns(counts))


def cost_by_model(counts: Counts) -> dict[str, float]:
    parts = ranked(MODEL_COST, counts, counts.get("costUsd", 0))
    return {model: cost / NANO for model, cost in parts.items()}


def turn_time(counts: Counts) -> TurnTime | None:
    turns = [counts.get(key, 0) for key in DURATION_KEYS]
    if not any(turns):
        return None
    (median, median_text), (p95, p95_text) = _percentile(turns, 0.5), _percentile(turns, 0.95)
    histogram = list(map(TurnsUpTo, (*_BOUNDS_MS, None), turns))
    return TurnTime(median, p95, median_text, p95_text, histogram)


def _percentile(turns: list[int], share: float) -> tuple[float, str]:
    """Only its bucket is certain, so that is the text. The number takes turns as evenly spread."""
    reached = list(accumulate(turns))
    at = bisect_left(reached, rank := share * reached[-1])
    low = _BOUNDS_MS[at - 1] if at else 0
    if at == len(_BOUNDS_MS):
        return low, f"over {amount(low, 'ms')}"
    high = _BOUNDS_MS[at]
    value = high - (high - low) * (reached[at] - rank) / turns[at]
    return value, f"{low / 1000:,g} to {high / 1000:,g} s"
