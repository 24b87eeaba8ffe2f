"""An arm's plain sums for each bucket of users: a view of session rows, like every other sum.

A user's sessions may lie on several replicas, and squares of sums do not add up. So users are
hashed into buckets, and nothing is squared until the replicas' sums have been added.

They cover `since` to `until` as a whole, and are built again when that changes. Only an outcome
that waits needs days, and only those that may not count yet.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, structs

from exporter.core.counts import Counts, add
from exporter.core.outcomes import outcome_ratio
from exporter.core.rules import sessions_key
from exporter.core.sums import SESSIONS, Ratio, evaluate
from exporter.core.users import DEFAULT_UNIT, Unit

ALL_DAYS = -1  # in place of a day, for the sums over the whole window
WITH_USER = "sessionsWithUser"
COST = "costUsd"
_VALUED = " valued"
_EVERY_DAY = range(date.max.toordinal() - date(1970, 1, 1).toordinal() + 1)

Rows = Mapping[int, Mapping[int, Counts]]  # by day and bucket, then by formula


class Bucketing(Struct, frozen=True, dict=True):
    """What an experiment's bucket sums are of. Sums under another definition are of no use."""

    needs_user: bool  # a session that names no user is left out
    first_day: int
    last_day: int
    waits: tuple[tuple[str, int], ...]  # each outcome that waits, and its `wait_days`
    formulas: tuple[str, ...] = ()  # those of the built-in ratios

    def covers(self, day: int, has_user: bool) -> bool:
        return self.first_day <= day <= self.last_day and (has_user or not self.needs_user)

    @cached_property
    def waiting(self) -> frozenset[str]:
        return frozenset(name for name, _ in self.waits)


def bucketing_for(
    unit: Unit = DEFAULT_UNIT, days: range = _EVERY_DAY, waits: Mapping[str, int] | None = None
) -> Bucketing | None:
    if unit == "session":
        return None
    in_order = tuple(sorted((waits or {}).items()))
    first, last = max(days.start, 0), days.stop - 1
    return Bucketing(unit == "user_or_unknown", first, last, in_order)


def formulas_of(ratios: Iterable[Ratio]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(f for r in ratios for f in (r.numerator, r.denominator) if f))


def outcome_keys(name: str) -> tuple[str, str]:
    """Of the sum of an outcome's values, and of the number of sessions that have one."""
    return (key := outcome_ratio(name).numerator), key + _VALUED


class Buckets(Struct, frozen=True):
    """An arm's bucket sums, or a change to them."""

    bucketing: Bucketing
    rows: Rows = {}
    merged_day: int = 0  # its rows hold the earlier days too

    def plus(self, change: "Buckets", today: int) -> "Buckets":
        rows = dict(self.rows)
        for day, by_bucket in change.rows.items():
            _add_to(rows, day if day == ALL_DAYS else max(day, self.merged_day), by_bucket)
        added = structs.replace(self, rows=rows)
        return added._merged(today) if len(rows) > len(self.rows) else added

    @property
    def has_users(self) -> bool:
        return any(row.get(WITH_USER) for row in self.rows.get(ALL_DAYS, {}).values())

    def without(self, keys: Container[str]) -> "Buckets":
        rows = {
            day: {b: {k: n for k, n in row.items() if k not in keys} for b, row in found.items()}
            for day, found in self.rows.items()
        }
        return structs.replace(self, rows=rows)

    def _merged(self, today: int) -> "Buckets":
        """With one row for all the days that count for every outcome that waits."""
        days = sorted(day for day in self.rows if day != ALL_DAYS)

        def last_counted(name: str, wait_days: int) -> int:
            valued, ripe = outcome_keys(name)[1], (d for d in days[::-1] if d < today - wait_days)
            return next((d for d in ripe if any(r.get(valued) for r in self.rows[d].values())), 0)

        last = min((last_counted(*wait) for wait in self.bucketing.waits), default=0)
        if last <= self.merged_day:
            return self
        rows = dict(self.rows)
        for day in days[: days.index(last)]:
            _add_to(rows, last, rows.pop(day))
        return Buckets(self.bucketing, rows, last)


def _add_to(rows: dict[int, Mapping[int, Counts]], day: int, more: Mapping[int, Counts]) -> None:
    former = rows.get(day, {})
    rows[day] = {**former, **{b: add(former.get(b, {}), row) for b, row in more.items()}}


class Member(NamedTuple):
    """What one session adds to an arm, or with a sign of -1, no longer adds."""

    bucket: int
    sign: int
    day: int
    has_user: bool
    rules: tuple[int, ...]
    outcomes: Counts
    counts: Counts


def buckets_of(bucketing: Bucketing, ratios: Iterable[Ratio], members: Sequence[Member]) -> Buckets:
    """`ratios` are the experiment's. Those of its rules cover only the sessions read for them."""
    rows: defaultdict[int, defaultdict[int, defaultdict[str, int]]]
    rows = defaultdict(lambda: defaultdict(lambda: defaultdict(int)))
    whole, counts = rows[ALL_DAYS], [member.counts for member in members]
    places = [(whole[member.bucket], member.sign) for member in members]

    def add_column(key: str, values: Iterable[int]) -> None:
        for (row, sign), value in zip(places, values, strict=True):
            if value:
                row[key] += sign * value

    add_column(SESSIONS, [1] * len(members))
    add_column(WITH_USER, [member.has_user for member in members])
    for formula in bucketing.formulas:
        if any(values := evaluate(formula, counts)):
            add_column(formula, values)
    for ratio in ratios:
        if ratio.rule is not None:
            is_read = [ratio.rule in member.rules for member in members]
            add_column(sessions_key(ratio.rule), is_read)
            add_column(ratio.key, map(int.__mul__, evaluate(ratio.key, counts), is_read))
    for member in members:
        if bucketing.waits:
            row = rows[member.day][member.bucket]
            row[SESSIONS] += member.sign
            row[COST] += member.sign * member.counts.get(COST, 0)
        for name, value in member.outcomes.items():
            row = rows[member.day if name in bucketing.waiting else ALL_DAYS][member.bucket]
            for key, amount in zip(outcome_keys(name), (value, 1), strict=True):
                row[key] += member.sign * amount
    plain = {day: {b: dict(row) for b, row in found.items()} for day, found in rows.items()}
    return Buckets(bucketing, plain)
