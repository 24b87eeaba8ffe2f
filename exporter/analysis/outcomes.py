"""Which sessions count for an outcome, and the ratios that are compared for it."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from exporter.core.buckets import COST
from exporter.core.counters import NANO
from exporter.core.metrics import COST_PER_OUTCOME, OUTCOME_METRIC
from exporter.core.outcomes import OutcomeOptions, outcome_ratio, ranges_in
from exporter.core.sums import NO_SUMS, Sums, SumsByRatio


class OutcomeSums(Struct, frozen=True):
    """One arm's, over the days of assignment that have had `wait_days` to get their values."""

    valued: Sums = NO_SUMS  # of value and cost, over the sessions that have a value
    sessions: Sums = NO_SUMS  # of the cost of all that count, with a value or not
    # With `missing`, the days after the last value do not count: the sender may have broken.
    # They are kept apart, since another replica may show that it had not.
    later: Sums = NO_SUMS
    last_value_day: int = 0  # this and the next are the whole experiment's
    last_day: int = 0
    lowest: int = 0  # rounded outwards, in billionths
    highest: int = 0
    is_share: bool = True  # every value is 0 or 1
    own_value_day: int = 0  # the last on which this arm has a value

    @property
    def due(self) -> int:
        """The sessions that have waited long enough to have a value."""
        return self.sessions.n + self.later.n

    @property
    def coverage(self) -> float:
        return self.valued.n / self.sessions.n if self.sessions.n else 0


def outcome_sums(
    name: str,
    options: OutcomeOptions,
    arms: Mapping[str, tuple[Mapping[int, SumsByRatio], SumsByRatio]],
    today: int,
    last_value_day: int = 0,
) -> dict[str, OutcomeSums]:
    """Takes each arm's sums by day, and their total. Other sessions may give a `last_value_day`."""
    key = outcome_ratio(name).key
    # All of a day's sessions are `wait_days` old only when one more day has passed.
    ripe = today - options.wait_days - 1 if options.wait_days else float("inf")

    def last_with(ratio: str, by_day: Mapping[int, SumsByRatio]) -> int:
        days = sorted(by_day, reverse=True)
        return next((day for day in days if day <= ripe and by_day[day].get(ratio, NO_SUMS).n), 0)

    last_day = max((last_with(COST, by_day) for by_day, _ in arms.values()), default=0)
    last_value_day = max([last_value_day, *(last_with(key, by_day) for by_day, _ in arms.values())])
    counted_until = last_day if options.missing is None else last_value_day

    def of(by_day: Mapping[int, SumsByRatio], total: SumsByRatio) -> OutcomeSums:
        valued, sessions, later = total.get(key, NO_SUMS), total.get(COST, NO_SUMS), NO_SUMS
        for day in (day for day in by_day if day > counted_until):
            valued = valued.plus(by_day[day].get(key, NO_SUMS), -1)
            sessions = sessions.plus(by_day[day].get(COST, NO_SUMS), -1)
            later = later.plus(by_day[day].get(COST, NO_SUMS)) if day <= ripe else later
        ranges = set(ranges_in(total, name))
        ends = [end for both in ranges for end in both] or [0]
        is_share = ranges <= {(0, 0), (NANO, NANO)}
        scale = min(ends), max(ends), is_share
        own_day = last_with(key, by_day)
        return OutcomeSums(valued, sessions, later, last_value_day, last_day, *scale, own_day)

    return {variant: of(*sums) for variant, sums in arms.items()}


def added(parts: Sequence[OutcomeSums], last_value_day: int) -> OutcomeSums:
    """One arm's sums on several replicas. `last_value_day` is the whole fleet's."""
    valued, sessions, later = NO_SUMS, NO_SUMS, NO_SUMS
    for part in parts:
        valued, sessions = valued.plus(part.valued), sessions.plus(part.sessions)
        if part.last_day <= last_value_day:
            sessions = sessions.plus(part.later)
        else:
            later = later.plus(part.later)
    last_day = max((part.last_day for part in parts), default=0)
    own_day = max((part.own_value_day for part in parts), default=0)
    return OutcomeSums(valued, sessions, later, last_value_day, last_day, *scale_of(parts), own_day)


def scale_of(parts: Iterable[OutcomeSums]) -> tuple[int, int, bool]:
    """The lowest and the highest value among them, and whether each value is 0 or 1."""
    seen = [part for part in parts if part.valued.n] or [OutcomeSums()]
    lowest, highest = min(part.lowest for part in seen), max(part.highest for part in seen)
    return lowest, highest, all(part.is_share for part in seen)


def outcome_ratios(
    outcomes: Mapping[str, OutcomeSums], declared: Mapping[str, OutcomeOptions]
) -> dict[str, Sums]:
    ratios = {}
    for name, sums in outcomes.items():
        missing, values, costs = (
            declared.get(name, OutcomeOptions()).missing,
            sums.valued,
            sums.sessions,
        )
        ratios[OUTCOME_METRIC + name] = (
            Sums.per_session(values.n, values.m, values.mm)
            if missing is None
            else filled(sums, round(missing * NANO))
        )
        if missing == 0:
            per_success = Sums(costs.n, costs.m, costs.mm, values.m, values.mm, values.md)
            ratios[COST_PER_OUTCOME + name] = per_success
    return ratios


def filled(sums: OutcomeSums, value: int) -> Sums:
    """The sums of the outcome's mean, with `value` for each session that has none."""
    without = sums.sessions.n - sums.valued.n
    total, squares = sums.valued.m + without * value, sums.valued.mm + without * value**2
    return Sums.per_session(sums.sessions.n, total, squares)
