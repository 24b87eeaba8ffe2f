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

from msgspec import Struct, structs

from exporter.core.counts import Counts, accumulate, add
from exporter.core.outcomes import outcome_ratio
from exporter.core.parts import Part, total_of
from exporter.core.rules import sessions_key
from exporter.core.sums import SESSIONS, Ratio, Terms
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


def buckets_of(
    bucketing: Bucketing, ratios: Iterable[Ratio], terms: Terms, days: Mapping[int, Sequence[Part]]
) -> Buckets:
    """`ratios` are the experiment's. Those of its rules cover only the sessions read for them."""
    rules = [(ratio.rule, ratio.key) for ratio in ratios if ratio.rule is not None]
    groups: defaultdict[int, list[Part]] = defaultdict(list)
    rows: dict[int, dict[int, dict[str, int]]] = {ALL_DAYS: {}}

    def add_to_row(day: int, bucket: int, counts: Counts, sign: int) -> None:
        accumulate(rows.setdefault(day, {}).setdefault(bucket, {}), counts, sign)

    for day, parts in days.items():
        for part in parts:
            if (bucket := part.bucket) is None or not bucketing.covers(day, part.has_user):
                continue
            groups[bucket].append(part)
            if part.has_user:
                add_to_row(ALL_DAYS, bucket, {WITH_USER: 1}, part.sign)
            for rule, formula in rules:
                if rule in part.rules:
                    value = part.sign * part.row[terms.places[formula]]
                    add_to_row(ALL_DAYS, bucket, {sessions_key(rule): 1, formula: value}, part.sign)
            if bucketing.waits:
                add_to_row(day, bucket, {SESSIONS: 1, COST: part.counts.get(COST, 0)}, part.sign)
            for name, value in part.outcomes.items():
                counts = dict(zip(outcome_keys(name), (value, 1), strict=True))
                add_to_row(
                    day if name in bucketing.waiting else ALL_DAYS, bucket, counts, part.sign
                )
    places = [(SESSIONS, 0), *((formula, terms.places[formula]) for formula in bucketing.formulas)]
    whole = rows[ALL_DAYS]
    for bucket, group in groups.items():
        totals = total_of(group, 1 + len(terms.places))
        if row := {key: total for key, place in places if (total := totals[place])}:
            whole[bucket] = row | whole.get(bucket, {})
    return Buckets(bucketing, rows)
