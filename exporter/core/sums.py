"""The sums that the statistics need. They are a view of session rows, and add up across pods."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from operator import add, mul, sub
from typing import NamedTuple

from msgspec import Struct

from exporter.core.counts import Counts

SESSIONS = "sessions"  # the key of the sums that only count sessions


class Ratio(Struct, frozen=True, dict=True):
    """Two formulas, such as `turns - turnFailures`, over the keys of a session's counts."""

    name: str
    numerator: str
    denominator: str | None = None  # None is one for each session
    rule: int | None = None  # it covers only the sessions that were read for this rule

    @cached_property
    def key(self) -> str:
        """Sums are stored under their definition, so a changed one can never meet stale sums."""
        return " / ".join(filter(None, (self.numerator, self.denominator)))

    @cached_property
    def counts(self) -> frozenset[str]:
        return frozenset(self.key.split()[::2])


class Sums(NamedTuple):
    """Over n sessions, of a numerator m and a denominator d, and of their products."""

    n: int = 0
    m: int = 0
    mm: int = 0
    d: int = 0
    dd: int = 0
    md: int = 0

    @classmethod
    def per_session(cls, n: int, m: int, mm: int) -> "Sums":
        return cls(n, m, mm, n, n, m)

    def plus(self, other: "Sums", sign: int = 1) -> "Sums":
        return Sums._make(map(add if sign > 0 else sub, self, other))


SumsByRatio = Mapping[str, Sums]
NO_SUMS = Sums()


def add_sums(left: SumsByRatio, right: SumsByRatio, sign: int = 1) -> SumsByRatio:
    if not left and sign > 0:
        return right
    total = dict(left)
    for key, sums in right.items():
        total[key] = total.get(key, NO_SUMS).plus(sums, sign)
    return total


def sums_of(ratios: Iterable[Ratio], sessions: Sequence[Counts]) -> dict[str, Sums]:
    """Each ratio's sums by its key. Working down columns is far quicker than session by session."""
    columns: dict[str, tuple[list[int], int, int]] = {}

    def column(formula: str) -> tuple[list[int], int, int]:
        if formula not in columns:
            values = evaluate(formula, sessions)
            columns[formula] = values, sum(values), sum(map(mul, values, values))
        return columns[formula]

    n = len(sessions)
    found = {SESSIONS: Sums(n)}
    for ratio in ratios:
        numerators, m, mm = column(ratio.numerator)
        if ratio.denominator is None:
            found[ratio.key] = Sums.per_session(n, m, mm)
        else:
            denominators, d, dd = column(ratio.denominator)
            found[ratio.key] = Sums(n, m, mm, d, dd, sum(map(mul, numerators, denominators)))
    return found


def evaluate(formula: str, sessions: Sequence[Counts]) -> list[int]:
    first, *rest = formula.split()
    values = [counts.get(first, 0) for counts in sessions]
    for operator, key in zip(rest[::2], rest[1::2], strict=True):
        others = [counts.get(key, 0) for counts in sessions]
        values = list(map(add if operator == "+" else sub, values, others))
    return values
