"""Runs of days in which sessions were assigned. Two of them either nest or do not overlap."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from datetime import date

Period = tuple[int, int]  # the first day (since 1970, UTC), and how many days

_LENGTHS = (64, 16, 4)
_EPOCH = date(1970, 1, 1).toordinal()


def day_of(when: date) -> int:
    return when.toordinal() - _EPOCH


def date_of(day: int) -> date:
    return date.fromordinal(min(day + _EPOCH, date.max.toordinal()))


def thinned(assigned: Mapping[Period, int], latest: int) -> Mapping[Period, int]:
    """Older days in ever longer periods, so that a year takes under 30."""
    return _widened(assigned, lambda wide: wide[0] + 2 * wide[1] <= latest)


def aligned(assigned: Mapping[Period, int], others: Collection[Period]) -> Mapping[Period, int]:
    """Each period widened to the longest of `others` that holds it."""
    return _widened(assigned, others.__contains__)


def _widened(assigned: Mapping[Period, int], fits: Callable[[Period], bool]) -> Counter[Period]:
    merged: Counter[Period] = Counter()
    for period, sessions in assigned.items():
        first, days = period
        for length in _LENGTHS:
            if length > days and fits(wide := (first - first % length, length)):
                period = wide
                break
        merged[period] += sessions
    return merged
