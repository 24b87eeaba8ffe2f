"""Runs of days in which sessions were assigned. Two of them either nest or do not overlap."""

from collections.abc import Callable, Collection, Mapping
from datetime import date
from functools import lru_cache, partial

Period = tuple[int, int]  # the first day (since 1970, UTC), and how many days

_LENGTHS = (64, 16, 4)
_EPOCH = date(1970, 1, 1).toordinal()


def day_of(when: date) -> int:
    return when.toordinal() - _EPOCH


def date_of(day: int) -> date:
    return date.fromordinal(min(day + _EPOCH, date.max.toordinal()))


def thinned(assigned: Mapping[Period, int], latest: int) -> Mapping[Period, int]:
    """Older days in ever longer periods, so that a year takes under 30."""
    return _merged(assigned, _thinning(latest))


def aligned(assigned: Mapping[Period, int], others: Collection[Period]) -> Mapping[Period, int]:
    """Each period widened to the longest of `others` that holds it."""
    return _merged(assigned, partial(_widened, others.__contains__))


@lru_cache(8)
def _thinning(latest: int) -> Callable[[Period], Period]:
    """Every arm has the same days, so each is worked out once."""
    return lru_cache(1024)(partial(_widened, lambda wide: wide[0] + 2 * wide[1] <= latest))


def _widened(fits: Callable[[Period], bool], period: Period) -> Period:
    first, days = period
    for length in _LENGTHS:
        if length > days and fits(wide := (first - first % length, length)):
            return wide
    return period


def _merged(assigned: Mapping[Period, int], widen: Callable[[Period], Period]) -> dict[Period, int]:
    merged: dict[Period, int] = {}
    for period, sessions in zip(map(widen, assigned), assigned.values(), strict=True):
        merged[period] = merged.get(period, 0) + sessions
    return merged
