"""An arm's mean or ratio, and a confidence sequence for the difference between two arms."""

from functools import lru_cache
from math import erfc, exp, log, sqrt
from typing import NamedTuple

from exporter.core.sums import Sums

_ROUNDING = 1e-13  # sums that went through Prometheus are floats
_SCALES = (200, 2000, 20_000)  # in sessions: each term of the evidence is strongest near its own


class Estimate(NamedTuple):
    """A ratio R = Σm / Σd, with what its variance needs. A mean is the case d = 1.

    The sums run over units: the things that were randomised, each independent of the others.
    """

    value: float
    squares: float  # Σ(m - R·d)²
    products: float  # Σ d·(m - R·d)
    d: float
    dd: float
    units: int
    sessions: int  # in those units
    design_effect: float = 1  # see `ArmSums`

    @classmethod
    def of(
        cls, sums: Sums, sessions: int, scale: int = 1, design_effect: float = 1
    ) -> "Estimate | None":
        """None with nothing to divide by. It works in integers, so that nothing cancels badly."""
        n, m, mm, d, dd, md = sums
        if d <= 0:
            return None
        gross = mm * d * d + m * m * dd
        net = gross - 2 * m * d * md
        squares = net / (d * scale) ** 2 if net > _ROUNDING * gross else 0
        products = (md * d - m * dd) / (d * scale)
        return cls(m / (d * scale), squares, products, d, dd, n, sessions, design_effect)

    @property
    def effective_units(self) -> float:
        """Fewer than `units` when a few of them hold most of the denominator."""
        return self.d**2 / self.dd

    @property
    def variance(self) -> float:
        """Of `value`, by the delta method."""
        return self.squares / self.d**2 * self.units / max(self.units - 1, 1)

    def times(self, factor: float, factor_variance: float = 0) -> "Estimate":
        squares = self.squares * factor**2 + (self.value * self.d) ** 2 * factor_variance
        return Estimate(self.value * factor, squares, self.products * factor, *self[3:])

    def plus(self, offset: float) -> "Estimate":
        return Estimate(self.value + offset, *self[1:])


def pooled_variance(one: Estimate, other: Estimate) -> float:
    """Of the difference, if both arms varied as their units do together."""
    d, units, gap = one.d + other.d, one.units + other.units, one.value - other.value
    squares = sum(
        arm.squares + 2 * offset * arm.products + offset**2 * arm.dd
        for arm, offset in ((one, gap * other.d / d), (other, -gap * one.d / d))
    )
    # The arms' sizes are in sessions: a small arm may fill as many buckets as a large one.
    sizes = (one.sessions + other.sessions) ** 2 / (one.sessions * other.sessions)
    return squares / d**2 * units / (units - 1) * sizes


def standard_error(control: Estimate, variant: Estimate, floor: float = 0) -> float:
    """Of the difference. `floor` is the least variance that the variant is taken to have."""
    unpooled = control.variance + max(variant.variance, floor)
    # A small arm that has yet to see a rare event has no variance of its own to go by.
    return sqrt(max(unpooled, pooled_variance(control, variant)))


@lru_cache(4096)
def errors_wide(sessions: int, alpha: float, tuning_sessions: int | None = None) -> float:
    """How many standard errors away a one-sided bound lies, if it is to hold at every look.

    That is where the evidence reaches 1 / alpha. The evidence is a mean of one-sided normal
    mixtures (Waudby-Smith et al., arXiv 2103.06476), and so is as valid as any one of them.
    """
    us = [8 * sessions / scale for scale in ((tuning_sessions,) if tuning_sessions else _SCALES)]
    terms = [(sqrt(u / (1 + u) / 2), 1 / (sqrt(1 + u) * len(us))) for u in us]

    def excess(z: float) -> float:
        return log(alpha * sum(w * erfc(-z * r) * exp((z * r) ** 2) for r, w in terms))

    # The secant method, from above: the function is convex there, so it never overshoots.
    z = 8 / max(terms)[0]
    former, former_excess = 1.01 * z, excess(1.01 * z)
    while (now := excess(z)) > 1e-10:
        z, former, former_excess = z - now * (former - z) / (former_excess - now), z, now
    return z
