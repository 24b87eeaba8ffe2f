"""Outcomes: numbers that say how well a session went. A session has one for each name."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from exporter.core.counters import NANO
from exporter.core.counts import Counts
from exporter.core.sums import Ratio, Sums, SumsByRatio, sums_of

MAX_OUTCOMES = 20  # names for one session or arm, besides those that are declared
MAX_BATCH = 1000  # outcomes in one request
MAX_VALUE = 1e12
NAME_RULE = "1 to 64 letters, digits, `_`, `.` or `-`"
_NAME = re.compile(r"\w[\w.-]{0,63}")
_PREFIX = "outcome:"


class OutcomeOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    better: Literal["higher", "lower"] | None = None
    missing: float | None = None  # stands in for no value; unless set, such sessions are left out
    wait_days: int | None = None

    @property
    def waits(self) -> bool:
        """True if the latest days of assignment may not count yet."""
        return bool(self.wait_days) or self.missing is not None


class SessionName(NamedTuple):
    """A session as a sender knows it."""

    id: str
    agent: str | None
    source: str | None


class Outcome(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """One value for one session, as it is given. Raises ValueError if it is not valid."""

    session_id: str
    name: str
    value: bool | float | None  # None withdraws it
    agent: str | None = None
    source: str | None = None

    def __post_init__(self) -> None:
        if not is_outcome_name(self.name):
            raise ValueError(f"an outcome's name must be {NAME_RULE}")
        stored_value(self.value)

    @property
    def session(self) -> SessionName:
        return SessionName(self.session_id, self.agent, self.source)


def is_outcome_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def stored_value(value: float | None) -> int | None:
    """In billionths, so that sums are exact. Raises ValueError for NaN or too large a number."""
    if value is not None and not abs(value) <= MAX_VALUE:
        raise ValueError("an outcome must be a boolean, or a number within ±1e12")
    return None if value is None else round(value * NANO)


def outcome_counts(values: Counts) -> Counts:
    """A session's outcomes as counts, for `outcome_ratio` to read."""
    return {_PREFIX + name: value for name, value in values.items()}


def outcome_ratio(name: str) -> Ratio:
    """Over the sessions that have a value. It is paired with their cost, for cost per success."""
    return Ratio(name, _PREFIX + name, "costUsd")


def outcome_of(key: str) -> str | None:
    """The name of the outcome whose sums are stored under this key."""
    return key.split()[0].removeprefix(_PREFIX) if key.startswith(_PREFIX) else None


def sums_of_outcomes(names: Sequence[str], sessions: Sequence[Counts]) -> SumsByRatio:
    """Each one's ratio, and how many of its values lie in each rough range.

    The ranges give the lowest and the highest value. A plain minimum could not follow a value that
    is replaced.
    """
    keys = [_PREFIX + name for name in names]
    found = Counter(f"{key} in {_range(counts[key])}" for key in keys for counts in sessions)
    return sums_of(map(outcome_ratio, names), sessions) | {k: Sums(n) for k, n in found.items()}


def ranges_in(sums: SumsByRatio, name: str) -> Iterator[tuple[int, int]]:
    """The two ends of each range that holds a value."""
    start = f"{_PREFIX}{name} in "
    for key, counted in sums.items():
        if key.startswith(start) and counted.n:
            low, high = key.removeprefix(start).split()
            yield int(low), int(high)


def _range(value: int) -> str:
    """Rounded down and up to one significant digit, so 0.87 is in 0.8 to 0.9, and 5 in 5 to 5."""
    step = 10 ** (len(str(abs(value))) - 1)
    return f"{value // step * step} {-(-value // step) * step}"
