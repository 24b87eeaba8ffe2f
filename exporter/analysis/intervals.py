"""A mean or a ratio from sums, and a confidence sequence for the difference of two."""

from math import log, sqrt
from typing import NamedTuple

from exporter.core.counts import Counts
from exporter.core.moments import product_key

_ROUNDING = 1e-13  # sums that went through Prometheus are floats


class Sums(NamedTuple):
    """Over n sessions, of a numerator m and a denominator d. For a mean, each d is 1."""

    n: int
    m: int
    mm: int
    d: int
    dd: int
    md: int

    @classmethod
    def of(cls, moments: Counts, quantity: str, per: str | None = None) -> "Sums":
        get = moments.get
        n, m, mm = get("sessions", 0), get(quantity, 0), get(product_key(quantity, quantity), 0)
        if per is None:
            return cls(n, m, mm, n, n, m)
        dd, md = get(product_key(per, per), 0), get(product_key(quantity, per), 0)
        return cls(n, m, mm, get(per, 0), dd, md)

    @property
    def mean(self) -> float | None:
        return self.m / self.d if self.d else None

    @property
    def effective_sessions(self) -> float:
        """Fewer than n when a few sessions hold most of the denominator."""
        return self.d**2 / self.dd if self.dd else 0

    @property
    def variance(self) -> float:
        """Of one session, by the delta method. In integers, so that nothing cancels badly."""
        n, m, mm, d, dd, md = self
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
        both = Sums(*(left + right for left, right in zip(control, variant, strict=True)))
        # A small arm that has yet to see a rare event has no variance of its own to go by.
        variance = max(
            control.variance / control.n + variant.variance / variant.n,
            both.variance * (1 / control.n + 1 / variant.n),
        )
        return cls(variant.m / variant.d - control.m / control.d, sqrt(variance), both.n)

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
