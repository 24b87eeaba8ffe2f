"""The ways in which a metric can be read when some work was not measured.

A check that waits until a bias is significant comes too late: the false verdict comes first.
So a verdict must hold under every reading.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from exporter.analysis.doubts import MIN_EFFECTIVE_UNITS, Doubt, Reason
from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.intervals import Estimate
from exporter.analysis.outcomes import scale_of
from exporter.analysis.users import with_unrated_at
from exporter.core.metrics import (
    COMPLETED_TIME,
    COMPLETED_TURNS,
    HUNG_TURNS,
    MOVED_SESSIONS,
    OR_FAILED,
    OUTCOME_METRIC,
    SLOW_TURN_RATE,
    UNENDED_PER_SESSION,
    UNENDED_TURNS,
    UNMETERED_TIME,
    UNMETERED_TURNS,
    UNPRICED_COMPLETED,
    UNPRICED_TIME,
    UNPRICED_TURNS,
    UNTIMED_TURNS,
    WALL_TIME,
    Metric,
)

# For each unit, the share of an arm's work that recorded none of it. By time, since a turn that ran
# away spent more. By turns, since a log may have no times.
_UNRECORDED_WORK = {
    "usd": (UNPRICED_TIME, UNPRICED_TURNS),
    "tokens": (UNMETERED_TIME, UNMETERED_TURNS),
    "ms": (UNTIMED_TURNS,),
}


class Pair(NamedTuple):
    control_key: str
    variant_key: str
    control: ArmSums
    variant: ArmSums

    @property
    def arms(self) -> tuple[tuple[str, ArmSums], ...]:
        return (self.control_key, self.control), (self.variant_key, self.variant)

    def doubt(self, reason: Reason, figure: Callable[[ArmSums], float]) -> Doubt:
        """About the arm whose figure is higher."""
        (high, key), (low, _) = sorted(((figure(arm), key) for key, arm in self.arms), reverse=True)
        return Doubt(reason, key, high, low)


class Reading(NamedTuple):
    control: Estimate
    variant: Estimate
    doubt: Doubt | None = None  # what to say if it contradicts the record; None if time cures that

    @property
    def difference(self) -> float:
        return self.variant.value - self.control.value

    @property
    def sessions(self) -> int:
        return self.control.sessions + self.variant.sessions


def other_readings(
    metric: Metric, pair: Pair, recorded: Reading, design: Design
) -> Iterator[Reading | Doubt]:
    """A doubt stands in for a reading that cannot be worked out."""
    if metric.outcome and metric.key.startswith(OUTCOME_METRIC):
        options = design.options_of(metric.outcome)
        if options.missing is None:
            yield from _with_unrated_sessions(metric, metric.outcome, pair, design)
        elif not options.wait_days:
            yield from _with_values_to_come(options.missing, pair, recorded)
        return
    unit = WALL_TIME.unit if metric.key == SLOW_TURN_RATE else metric.unit
    for ratio in _UNRECORDED_WORK.get(unit, ()):
        yield from _with_unrecorded_work(ratio, metric, pair, recorded)
    if metric == WALL_TIME:
        yield from _without_short_failures(COMPLETED_TIME, metric, pair)
    elif metric.key == SLOW_TURN_RATE:
        yield from _without_short_failures(OR_FAILED + metric.ratio, metric, pair)
    if metric.quantity == HUNG_TURNS:
        yield from _with_running_turns_hung(pair) if design.decision else ()
    elif metric.per is None:
        yield from _with_unended_turns(pair, recorded)
        # Unlike `force`, a change of variant may cut only one arm's sessions short.
        yield from _with_gaps_filled(MOVED_SESSIONS, Reason.sessions_moved, pair, recorded)


def has_unpriced_turns(arm: ArmSums) -> bool:
    if arm.sums(UNPRICED_TURNS).m:
        return True
    # That leaves out the sessions that 0.1.0 counted. It did not count what failed turns spent.
    has_old_sessions = arm.covered(UNPRICED_TURNS) < arm.sessions
    return has_old_sessions and bool(_failed_share(arm) or arm.sums(UNPRICED_COMPLETED).m)


def _with_unrecorded_work(
    ratio: str, metric: Metric, pair: Pair, recorded: Reading
) -> Iterator[Reading | Doubt]:
    is_cost = metric.unit == "usd"
    for key, arm in pair.arms:
        if is_cost and arm.covered(ratio) < arm.sessions and has_unpriced_turns(arm):
            yield Doubt(Reason.earlier_release, key, arm.sessions - arm.covered(ratio))
    reason = Reason.unpriced_shares_differ if is_cost else Reason.unrecorded_shares_differ
    yield from _with_gaps_filled(ratio, reason, pair, recorded)


def _with_gaps_filled(
    ratio: str, reason: Reason, pair: Pair, recorded: Reading
) -> Iterator[Reading | Doubt]:
    """`ratio` is the share of an arm's work that has no record. It is read like the rest."""
    if not any(arm.sums(ratio).m for _, arm in pair.arms):
        return
    doubt = pair.doubt(reason, lambda arm: arm.share(ratio))
    if doubt.figure >= 1:
        yield doubt
        return

    def whole(part: Estimate, arm: ArmSums) -> Estimate:
        if (share := arm.estimate(ratio)) is None:
            return part
        factor = 1 / (1 - share.value)
        return part.times(factor, share.variance * factor**4)

    yield Reading(
        whole(recorded.control, pair.control), whole(recorded.variant, pair.variant), doubt
    )


def _with_unended_turns(pair: Pair, recorded: Reading) -> Iterator[Reading | Doubt]:
    """A slower arm has more turns under way, and so far they have added nothing to its sessions."""
    control, variant = (arm.estimate(UNENDED_TURNS) for _, arm in pair.arms)
    for (key, arm), found in zip(pair.arms, (control, variant), strict=True):
        ended = found.effective_units if found else 0
        if arm.sums(UNENDED_TURNS).m and ended < MIN_EFFECTIVE_UNITS:
            yield Doubt(Reason.too_little_data, key, ended)
    if control and variant and (control.value or variant.value):
        yield Reading(
            recorded.control.times(1 + control.value, control.variance),
            recorded.variant.times(1 + variant.value, variant.variance),
        )


def _with_running_turns_hung(pair: Pair) -> Iterator[Reading]:
    """Without it, a variant that hangs could ship before any turn has been open for long enough."""
    control, variant = (arm.estimate(UNENDED_PER_SESSION) for _, arm in pair.arms)
    if control and variant and variant.value > control.value:
        yield Reading(control, variant)


def _without_short_failures(ratio: str, metric: Metric, pair: Pair) -> Iterator[Reading | Doubt]:
    """An arm whose users give up looks faster. `ratio` is the metric with that ruled out."""
    doubt = pair.doubt(Reason.failure_rates_differ, _failed_share)
    if not doubt.figure:
        return
    for key, arm in pair.arms:
        if arm.covered(ratio) < arm.sessions:
            yield Doubt(Reason.earlier_release, key, arm.sessions - arm.covered(ratio))
    control, variant = (arm.estimate(ratio, metric.scale) for _, arm in pair.arms)
    yield Reading(control, variant, doubt) if control and variant else doubt


def _with_unrated_sessions(
    metric: Metric, name: str, pair: Pair, design: Design
) -> Iterator[Reading]:
    """With the sessions that have no value at the lowest value, and then at the highest."""
    arms = [arm.outcomes[name] for _, arm in pair.arms]
    coverage = sum(arm.valued.n for arm in arms) / sum(arm.sessions.n for arm in arms)
    lowest, highest, is_share = scale_of(arms)
    doubt = pair.doubt(Reason.coverage_differs, lambda arm: arm.outcomes[name].coverage)
    for fill in () if coverage == 1 else (0, metric.scale) if is_share else (lowest, highest):
        found = [with_unrated_at(fill, arm, name, design) for _, arm in pair.arms]
        # Filling in shrinks every difference by the coverage. A margin needs it at its true size.
        offset = fill / metric.scale * (1 - 1 / coverage)
        control, variant = (arm.times(1 / coverage).plus(offset) for arm in found if arm)
        yield Reading(control, variant, doubt)


def _with_values_to_come(missing: float, pair: Pair, recorded: Reading) -> Iterator[Reading]:
    """With no `wait_days`, a session counts as `missing` while its turn still runs."""

    def running(arm: ArmSums) -> float:
        """For each turn that has ended. A hung turn is not expected to bring a value."""
        unended = arm.sums(UNENDED_TURNS)
        return max(unended.m - arm.sums(HUNG_TURNS).m, 0) / max(unended.d, 1)

    def whole(part: Estimate, arm: ArmSums) -> Estimate:
        return part.plus(-missing).times(1 + running(arm)).plus(missing)

    if any(running(arm) for _, arm in pair.arms):
        yield Reading(whole(recorded.control, pair.control), whole(recorded.variant, pair.variant))


def _failed_share(arm: ArmSums) -> float:
    """Of its turns, with the cancelled ones."""
    completed = arm.sums(COMPLETED_TURNS)
    return 1 - completed.m / completed.d if completed.d else 0
