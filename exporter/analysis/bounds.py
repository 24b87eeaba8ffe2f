"""How much worse the variant may be than the control, and how much better, under every reading."""

from collections.abc import Sequence
from typing import NamedTuple

from exporter.analysis.decision_rule import Margin
from exporter.analysis.intervals import Estimate, errors_wide, standard_error
from exporter.analysis.readings import Reading
from exporter.core.metrics import Metric


class Levels(NamedTuple):
    """The chance that each of the two bounds is ever wrong."""

    at_worst: float
    at_best: float
    tuning_sessions: int | None


class Harm(NamedTuple):
    """One reading's difference, positive where the variant is worse."""

    size: float
    allowed: float
    error: float
    error_at_margin: float  # if the variant were worse by just what is allowed
    sessions: int

    @classmethod
    def of(cls, reading: Reading, metric: Metric, margin: Margin) -> "Harm":
        control, variant, _ = reading
        error = at_margin = standard_error(control, variant)
        if allowed := margin.beside(control.value):
            limit = control.value + worse_sign(metric) * allowed
            moved = control.times(limit / control.value) if margin.kind == "relative" else control
            floor = _least_variance(variant, limit) if _counts_events(reading, metric) else 0
            at_margin = standard_error(moved, variant, floor)
        size = worse_sign(metric) * reading.difference
        return cls(size, allowed, error, at_margin, reading.sessions)

    @property
    def room(self) -> float:
        return self.allowed - self.size

    def at_worst(self, levels: Levels) -> float:
        wide = errors_wide(self.sessions, levels.at_worst, levels.tuning_sessions)
        return self.size + wide * self.error_at_margin

    def at_best(self, levels: Levels) -> float:
        wide = errors_wide(self.sessions, levels.at_best, levels.tuning_sessions)
        return self.size - wide * self.error


class Bounds(NamedTuple):
    """On the harm."""

    at_best: float
    at_worst: float
    is_within_margin: bool
    is_past_margin: bool

    @classmethod
    def spanning(cls, harms: Sequence[Harm], levels: Levels) -> "Bounds | None":
        """None while nothing has varied: 0 to 0 would claim a certainty that there is not."""
        if not any(harm.error_at_margin for harm in harms):
            return None
        at_best = min(harm.at_best(levels) for harm in harms)
        # A relative margin differs between readings. The one shown is that of the first.
        excess = max(harm.at_worst(levels) - harm.allowed for harm in harms)
        is_past = at_best > 0 and all(harm.room < 0 for harm in harms)
        return cls(at_best, harms[0].allowed + excess, excess < 0, is_past)

    def interval(self, metric: Metric) -> tuple[float, float]:
        """Of the difference."""
        if worse_sign(metric) > 0:
            return self.at_best, self.at_worst
        return -self.at_worst, -self.at_best


def worse_sign(metric: Metric) -> int:
    return -1 if metric.better == "higher" else 1


def _counts_events(reading: Reading, metric: Metric) -> bool:
    """True for a share, and for a count whose values may be mostly 0 and sometimes 1 or more."""
    return metric.unit == "share" or (
        metric.unit == "count"
        and all(
            # Squares over a few buckets are only a rough guide to those over sessions.
            arm.squares
            >= (0.99 if arm.units == arm.sessions else 0.5) * arm.d * arm.value * (1 - arm.value)
            for arm in (reading.control, reading.variant)
        )
    )


def _least_variance(variant: Estimate, rate: float) -> float:
    """That of events at this rate. Without it, an arm that has yet to see one looks certain."""
    # A session's turns may all fail together, as may a user's, so each unit is one trial.
    independent = variant.sessions / variant.design_effect
    trials = min(variant.d, independent * variant.effective_units / variant.units)
    return max(rate * (1 - rate), 0) / trials
