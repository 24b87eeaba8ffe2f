"""The sums that the statistics need. They are a view of session rows, and add up across pods."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from operator import add, itemgetter, mul, neg, sub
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
        n, m, mm, d, dd, md = self
        n2, m2, mm2, d2, dd2, md2 = other if sign > 0 else map(neg, other)
        return _new(Sums, (n + n2, m + m2, mm + mm2, d + d2, dd + dd2, md + md2))


SumsByRatio = Mapping[str, Sums]
NO_SUMS = Sums()
_new = tuple.__new__  # takes half the time of a named tuple's own


def add_sums(left: SumsByRatio, right: SumsByRatio, sign: int = 1) -> SumsByRatio:
    if not left and sign > 0:
        return right
    total = dict(left)
    for key, sums in right.items():
        if sums != NO_SUMS or key not in total:
            total[key] = total.get(key, NO_SUMS).plus(sums, sign)
    return total


class Terms:
    """All that some ratios need of each session, in a fixed order.

    First is a 1, which counts the session. Then come the formulas' values, and then their products.
    """

    def __init__(self, ratios: Iterable[Ratio]) -> None:
        pairs = {ratio.key: (ratio.numerator, ratio.denominator) for ratio in ratios}
        formulas = dict.fromkeys(formula for pair in pairs.values() for formula in pair if formula)
        self.places = {formula: place for place, formula in enumerate(formulas, 1)}
        self._products: dict[tuple[int, int], int] = {}  # the factors' places, and its own
        self._pickers: dict[str, itemgetter[tuple[int, ...]]] = {}
        for key, (numerator, denominator) in pairs.items():
            m, d = self.places[numerator], self.places[denominator] if denominator else 0
            mm, dd, md = self._product(m, m), self._product(d, d), self._product(m, d)
            self._pickers[key] = itemgetter(0, m, mm, d, dd, md)

    def columns(self, sessions: Sequence[Counts]) -> list[list[int]]:
        """Each term's values. Working down columns is far quicker than session by session."""
        found = [[1] * len(sessions), *(evaluate(formula, sessions) for formula in self.places)]
        return found + [list(map(mul, found[a], found[b])) for a, b in self._products]

    def sums(self, keys: Iterable[str], totals: Sequence[int]) -> dict[str, Sums]:
        """Those of the ratios with these keys, given each term's total."""
        pickers = self._pickers
        found = {SESSIONS: Sums(totals[0])}
        for key in keys:
            found[key] = _new(Sums, pickers[key](totals))
        return found

    def _product(self, a: int, b: int) -> int:
        following = 1 + len(self.places) + len(self._products)
        return self._products.setdefault((a, b), following) if b else a


terms_of = lru_cache(64)(Terms)


def sums_of(ratios: Iterable[Ratio], sessions: Sequence[Counts]) -> dict[str, Sums]:
    """Each ratio's sums by its key."""
    terms = terms_of(ratios := tuple(ratios))
    return terms.sums((ratio.key for ratio in ratios), list(map(sum, terms.columns(sessions))))


def evaluate(formula: str, sessions: Sequence[Counts]) -> list[int]:
    first, *rest = formula.split()
    values = [counts.get(first, 0) for counts in sessions]
    for operator, key in zip(rest[::2], rest[1::2], strict=True):
        others = [counts.get(key, 0) for counts in sessions]
        values = list(map(add if operator == "+" else sub, values, others))
    return values
