"""How long a goal or a guardrail will stay open, if estimates and traffic stay as they are."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import ceil, sqrt
from typing import NamedTuple

from exporter.analysis.bounds import Harm
from exporter.analysis.comparison import Comparison
from exporter.analysis.doubts import MIN_EFFECTIVE_UNITS, MIN_SESSIONS
from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.intervals import errors_wide
from exporter.analysis.periods import Period, thinned

MONTH_DAYS = 30
_RECENT_DAYS = 16
_LONGEST_PAUSE_DAYS = 4  # whole days with no session, as over a long weekend
_MOST_GROWTH = 1e9


class Wait(NamedTuple):
    sessions: int  # more of them, in all arms together
    days: int


class Forecast(NamedTuple):
    left: Wait | None = None  # None if today's estimates do not meet the rule
    if_equal: Wait | None = None  # for a guardrail, if the arms do not differ at all
    in_a_month: float | None = None  # the least margin or gain that could be shown by then


class Traffic(NamedTuple):
    sessions_a_day: float
    last_day: int

    @classmethod
    def of(cls, arms: Iterable[ArmSums]) -> "Traffic":
        """Over about two weeks. Days are merged as a fleet's are, so that both give one figure."""
        assigned = Counter[Period]()
        for arm in arms:
            assigned.update(arm.assigned)
        last = max((first for first, _ in +assigned), default=0)
        periods = thinned(+assigned, last).items()
        recent = {first: n for (first, _), n in periods if first >= last - _RECENT_DAYS}
        days, sessions = last - min(recent, default=last), sum(recent.values())
        # The last day is probably not over, so it counts only if it raises the rate.
        before = (sessions - recent[last]) / days if days else 0
        return cls(max(before, sessions / (days + 1)), last)

    def has_stopped_by(self, today: int) -> bool:
        return self.sessions_a_day > 0 and today - self.last_day - 1 > _LONGEST_PAUSE_DAYS


def forecast(
    comparison: Comparison, design: Design, control: str, arms: Mapping[str, ArmSums], rate: float
) -> Forecast:
    """`rate` is the whole experiment's sessions a day."""
    metric, levels = comparison.metric, comparison.levels
    pair = arms[control], arms[comparison.variant]
    if not (rate and all(arm.sessions for arm in pair)):
        return Forecast()
    # The pair's sessions that count so far, and those that will when they have waited.
    counted, waiting, delay = sum(arm.covered(metric.ratio) for arm in pair), 0, 0
    if metric.outcome:
        counted = sum(arm.outcomes[metric.outcome].sessions.n for arm in pair)
        waiting = sum(arm.sessions for arm in pair) - counted
        wait_days = design.options_of(metric.outcome).wait_days
        delay = wait_days + 1 if wait_days else 0
    if harms := comparison.harms:
        least = max(_growth_to_minimum(arm, metric.ratio) for arm in pair)
    elif harms := _at_even_odds(comparison, pair):
        counted, waiting = harms[0].sessions, 0
        least = MIN_SESSIONS / min(arm.sessions for arm in pair)
    else:
        return Forecast()
    share = sum(arm.sessions for arm in pair) / sum(arm.sessions for arm in arms.values())

    def width(harm: Harm, growth: float) -> float:
        """As of today, but as many errors wide as it will be after that growth."""
        wide = errors_wide(round(harm.sessions * growth), levels.at_worst, levels.tuning_sessions)
        return wide * harm.error_at_margin

    def wait(rooms: Sequence[tuple[float, float]]) -> Wait | None:
        """Takes each reading's room in the sessions so far, and in those to come."""
        if min(map(min, rooms)) <= 0 or not any(harm.error_at_margin for harm in harms):
            return None
        growth = max(least, 1)
        for _ in range(5):  # the width in errors hardly moves, so this settles quickly
            each = (_growth(width(h, growth), *r) for h, r in zip(harms, rooms, strict=True))
            growth = min(max(least, *each), _MOST_GROWTH)
        more = ((growth - 1) * counted - waiting) / share
        return Wait(max(_rounded_up(more), 0), max(_rounded_up(more / rate + delay), 1))

    in_a_month = 1 + (waiting + (MONTH_DAYS - delay) * rate * share) / counted
    return Forecast(
        wait([(harm.room, _room_to_come(harm)) for harm in harms]) if comparison.harms else None,
        wait([(harm.allowed, harm.allowed) for harm in harms]),
        (max(width(harm, in_a_month) for harm in harms) / sqrt(in_a_month) or None)
        if in_a_month >= max(least, 1)
        else None,
    )


def _room_to_come(harm: Harm) -> float:
    """How far within the margin the next sessions are taken to be.

    A bound that is looked at all the while is first crossed on a lucky day, so the estimate alone
    foresees too long a wait. Luck adds up to one error, and nothing while the estimate is noise.
    """
    return harm.room + harm.error * harm.room**2 / (harm.room**2 + harm.error**2 or 1)


def _growth(width: float, room: float, room_to_come: float) -> float:
    """The factor g on the sessions at which their mean room reaches `width` / √g."""
    if room >= width:
        return 1
    root = sqrt(width**2 + 4 * room_to_come * (room_to_come - room))
    return ((width + root) / (2 * room_to_come)) ** 2


def _growth_to_minimum(arm: ArmSums, ratio: str) -> float:
    found = arm.estimate(ratio)
    if found is None:
        return _MOST_GROWTH
    return max(MIN_SESSIONS / found.sessions, MIN_EFFECTIVE_UNITS / found.effective_units)


def _at_even_odds(comparison: Comparison, pair: Sequence[ArmSums]) -> list[Harm]:
    """Until an outcome's first values are due, a margin in points is planned for a rate of 50%."""
    margin = comparison.margin
    if not (comparison.metric.outcome and margin and margin.kind == "points"):
        return []
    error = sqrt(sum(0.25 * arm.design_effect / arm.sessions for arm in pair))
    return [Harm(0, margin.size, error, error, sum(arm.sessions for arm in pair))]


def _rounded_up(number: float) -> int:
    """To two digits: more would claim a precision that there is not."""
    step = 10 ** max(len(str(int(abs(number)))) - 2, 0)
    return int(ceil(round(number / step, 6)) * step)
