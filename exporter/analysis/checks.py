"""What keeps a metric from being compared between two arms, whatever its interval says."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from exporter.analysis.decision_rule import Margin
from exporter.analysis.doubts import MIN_EFFECTIVE_UNITS, MIN_SESSIONS, Doubt, Reason
from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.intervals import errors_wide, standard_error
from exporter.analysis.periods import thinned
from exporter.analysis.readings import Pair, has_unpriced_turns
from exporter.core.counters import NANO
from exporter.core.metrics import (
    CACHED_TOKENS,
    HUNG_TURNS,
    OUTCOME_METRIC,
    SLOW_TURN_RATE,
    WALL_TIME,
    Metric,
)

_VALUES_MISSED = 20  # so many do not stay away by chance


def is_unrecorded(arm: ArmSums, metric: Metric) -> bool:
    """True if its turns add up to no cost, tokens or time only because the logs have none."""
    metric = WALL_TIME if metric.key == SLOW_TURN_RATE else metric
    sums = arm.sums(metric.ratio)
    if sums.m or not sums.d:
        return False
    return has_unpriced_turns(arm) if metric.unit == "usd" else metric.unit in ("ms", "tokens")


def gaps(metric: Metric, pair: Pair) -> Iterator[Doubt]:
    """Why there is too little to work out an interval from. The most basic cause comes first."""
    key, arm = min(pair.arms, key=lambda named: named[1].sessions)
    if arm.sessions < MIN_SESSIONS:
        yield Doubt(Reason.too_few_sessions, key, arm.sessions)
    for key, arm in pair.arms:
        if is_unrecorded(arm, metric):
            reason = Reason.unpriced if metric.unit == "usd" else Reason.not_recorded
            yield Doubt(reason, key, arm.sessions)
        outcome = arm.outcomes.get(metric.outcome or "")
        if outcome and not outcome.valued.n and outcome.due >= MIN_SESSIONS:
            yield Doubt(Reason.no_values, key, outcome.due)
    for key, arm in pair.arms:
        if (covered := arm.covered(metric.ratio)) < MIN_SESSIONS:
            yield Doubt(Reason.too_few_covered, key, covered, arm.sessions)
        found = arm.estimate(metric.ratio)
        if (units := found.effective_units if found else 0) < MIN_EFFECTIVE_UNITS:
            yield Doubt(Reason.too_little_data, key, units)


def unfit_margin(metric: Metric, margin: Margin | None) -> Doubt | None:
    """Whether an outcome is a share is known only from its values."""
    if not margin or margin.kind == "relative":
        return None
    is_too_wide = metric.unit == "share" and margin.size >= 1
    is_unfit = is_too_wide or (margin.kind == "points" and not metric.takes_points)
    return Doubt(Reason.unfit_margin, figure=margin.size) if is_unfit else None


def values_stopped(metric: Metric, pair: Pair) -> Doubt | None:
    """The days after an outcome's last value do not count, so no wait would bring a verdict."""
    if not (name := metric.outcome):
        return None
    arms = [arm.outcomes[name] for _, arm in pair.arms]
    last_day, last_value_day = max(arm.last_day for arm in arms), arms[0].last_value_day
    sessions, missed = _unvalued(name, [arm for _, arm in pair.arms], last_value_day, last_day)
    if last_day - last_value_day < 2 or missed < _VALUES_MISSED:
        return None
    return Doubt(Reason.values_stopped, "", sessions, last_value_day)


def one_arms_values_stopped(metric: Metric, pair: Pair, design: Design) -> Iterator[Doubt]:
    """The other arm's values make those days count, and `missing` would fill them for this one."""
    if not (name := metric.outcome) or design.options_of(name).missing is None:
        return
    for key, arm in pair.arms:
        sums = arm.outcomes[name]
        sessions, missed = _unvalued(name, [arm], sums.own_value_day, sums.last_value_day)
        if missed >= _VALUES_MISSED * arm.design_effect:
            yield Doubt(Reason.values_stopped, key, sessions, sums.own_value_day)


def _unvalued(name: str, arms: Sequence[ArmSums], after: int, until: int) -> tuple[int, float]:
    """The sessions of those days, and how many would have a value at the earlier days' rate."""
    earlier, sessions = 0, 0
    for arm in arms:
        # Merged as a fleet's days are, so that both give one answer.
        latest = max((first for first, _ in arm.assigned), default=0)
        for (first, _), count in thinned(arm.assigned, latest).items():
            earlier += count if first <= after else 0
            sessions += count if after < first <= until else 0
    valued = sum(arm.outcomes[name].valued.n for arm in arms)
    return sessions, sessions * valued / earlier if earlier else 0


def scales_differ(metric: Metric, pair: Pair) -> Iterator[Doubt]:
    """As when one arm is scored pass or fail, and the other in stars or out of 100."""
    if not (name := metric.outcome):
        return
    for (key, arm), (_, other) in permutations(pair.arms):
        own, others = arm.outcomes[name], other.estimate(OUTCOME_METRIC + name, NANO)
        if own.lowest >= 0 and 0 < own.highest <= NANO and others and others.value > 1:
            yield Doubt(Reason.scales_differ, key, other_figure=others.value)


def hung_turns_differ(pair: Pair, design: Design) -> Doubt | None:
    """Tested at the whole of alpha, so that it tends to be noticed before it wins a verdict."""
    control, variant = (arm.estimate(HUNG_TURNS) for _, arm in pair.arms)
    if not (control and variant) or control.value == variant.value:
        return None
    wide = errors_wide(
        control.sessions + variant.sessions, design.alpha / 2, design.tuning_sessions
    )
    if abs(variant.value - control.value) <= wide * standard_error(control, variant):
        return None
    return pair.doubt(Reason.open_turns_differ, lambda arm: arm.share(HUNG_TURNS))


def cached_tokens_differ(metric: Metric, pair: Pair, has_verdict: bool) -> Doubt | None:
    """Some models count cached tokens among their input tokens, and some do not."""
    if metric.quantity != "inputTokens":
        return None
    (low, cached, key), (high, other_cached, other) = sorted(
        (arm.share(metric.ratio), arm.share(CACHED_TOKENS), key) for key, arm in pair.arms
    )
    # A count that is below its cached tokens cannot include them.
    if (cached > low) != (other_cached > high):
        figures = (key, low, cached) if cached > low else (other, high, other_cached)
        return Doubt(Reason.cached_tokens_differ, *figures)
    # Any other may. But then it would be a coincidence if they were just what the arm lacks.
    if has_verdict and cached <= low and abs(high - low - cached) < (high - low) / 4:
        return Doubt(Reason.cached_tokens_differ, key, low, cached)
    return None
