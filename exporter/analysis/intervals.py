"""A mean or a ratio from sums, and a confidence sequence for the difference of two."""

from math import log, sqrt
from typing import NamedTuple

from exporter.core.sums import Sums

_ROUNDING = 1e-13  # sums that went through Prometheus are floats


def effective_sessions(sums: Sums) -> float:
    """Fewer than n when a few sessions hold most of the denominator."""
    return sums.d**2 / sums.dd if sums.dd else 0


def variance(sums: Sums) -> float:
    """Of one session, by the delta method. In integers, so that nothing cancels badly."""
    n, m, mm, d, dd, md = sums
    squares = mm * d * d + m * m * dd
    residual = squares - 2 * m * d * md
    return residual * n * n / ((n - 1) * d**4) if residual > _ROUNDING * squares else 0


class Difference(NamedTuple):
    value: float
    error: float
    sessions: int

    @classmethod
    def between(cls, control: Sums, variant: Sums) -> "Difference | None":
        if min(control.n, variant.n) < 2 or not (control.d and variant.d):
            return None
        both = control.plus(variant)
        # A small arm that has yet to see a rare event has no variance of its own to go by.
        squared = max(
            variance(control) / control.n + variance(variant) / variant.n,
            variance(both) * (1 / control.n + 1 / variant.n),
        )
        return cls(variant.m / variant.d - control.m / control.d, sqrt(squared), both.n)

    def interval(self, alpha: float, tuning_sessions: int) -> tuple[float, float] | None:
        """None while nothing has varied: 0 to 0 would claim a certainty that there is not."""
        if not self.error:
            return None
        half = self.error * errors_wide(self.sessions, alpha, tuning_sessions)
        return self.value - half, self.value + half


def errors_wide(sessions: int, alpha: float, tuning_sessions: int) -> float:
    """The half-width in standard errors (Waudby-Smith et al., arXiv 2103.06476)."""
    u = sessions / tuning_sessions * (log(1 - 2 * log(alpha)) - 2 * log(alpha))
    return sqrt(2 * (u + 1) / u * log(sqrt(u + 1) / alpha))


def excludes_zero(interval: tuple[float, float] | None) -> bool:
    return interval is not None and (interval[0] > 0 or interval[1] < 0)
