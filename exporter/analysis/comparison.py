"""One variant against the control, on one metric: a verdict, or the reason for none."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from exporter.analysis import checks
from exporter.analysis.bounds import Bounds, Harm, Levels
from exporter.analysis.decision_rule import NO_MARGIN, Margin
from exporter.analysis.doubts import Doubt, Reason
from exporter.analysis.evidence import Design
from exporter.analysis.readings import Pair, Reading, other_readings
from exporter.core.metrics import ALWAYS_JUDGED, OUTCOME_METRIC, Metric

Verdict = Literal["higher", "lower", "undecided", "withheld"]
# "differs" is for a metric where neither way is known to be good, and "mixed" for a whole variant.
Tone = Literal["better", "worse", "differs", "mixed", "undecided", "withheld"]


class Comparison(Struct):
    variant: str
    metric: Metric
    margin: Margin | None  # None unless the metric is one that decides
    levels: Levels
    is_chosen: bool
    difference: float | None = None  # as recorded
    harms: Sequence[Harm] = ()  # under each reading, the recorded one first
    bounds: Bounds | None = None
    doubt: Doubt | None = None

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.bounds.interval(self.metric) if self.bounds else None

    @property
    def reason(self) -> Reason | None:
        return self.doubt.reason if self.doubt else None

    @property
    def excludes_zero(self) -> bool:
        return self.bounds is not None and (self.bounds.at_best > 0 or self.bounds.at_worst < 0)

    @property
    def verdict(self) -> Verdict:
        if self.doubt:
            return "withheld"
        if not self.excludes_zero:
            return "undecided"
        return "higher" if (self.difference or 0) > 0 else "lower"

    @property
    def tone(self) -> Tone:
        if (verdict := self.verdict) == "undecided" or verdict == "withheld":
            return verdict
        if self.metric.better is None:
            return "differs"
        return "better" if verdict == self.metric.better else "worse"


def compare(
    metric: Metric, pair: Pair, design: Design, margin: Margin | None, levels: Levels
) -> Comparison:
    found = Comparison(pair.variant_key, metric, margin, levels, design.chooses(metric))
    found.doubt = next(checks.gaps(metric, pair), None)
    control, variant = (arm.estimate(metric.ratio, metric.scale) for _, arm in pair.arms)
    if not (control and variant) or any(checks.is_unrecorded(a, metric) for _, a in pair.arms):
        return found
    readings = [Reading(control, variant)]
    for other in other_readings(metric, pair, readings[0], design):
        if isinstance(other, Reading):
            readings.append(other)
        else:
            found.doubt = found.doubt or other
    found.difference = readings[0].difference
    found.harms = [Harm.of(reading, metric, margin or NO_MARGIN) for reading in readings]
    if not found.doubt:
        found.bounds = Bounds.spanning(found.harms, levels)
        found.doubt = next(filter(None, _biases(found, readings, pair, design)), None)
    return found


def _biases(
    found: Comparison, readings: Sequence[Reading], pair: Pair, design: Design
) -> Iterator[Doubt | None]:
    metric, bounds, harms = found.metric, found.bounds, found.harms
    yield from checks.scales_differ(metric, pair)
    yield checks.unfit_margin(metric, found.margin)
    yield from checks.one_arms_values_stopped(metric, pair, design)
    if not metric.key.startswith((*ALWAYS_JUDGED, OUTCOME_METRIC)):
        hangs = checks.hung_turns_differ(pair, design)
        # Hung turns flatter their arm, so a variant that has fewer is only ever underrated.
        is_underrated = hangs and hangs.arm == pair.control_key and metric.better
        if not is_underrated or (bounds and bounds.is_past_margin):
            yield hangs
    yield checks.cached_tokens_differ(metric, pair, found.excludes_zero)
    if bounds and (bounds.is_within_margin or bounds.is_past_margin):
        return
    yield checks.values_stopped(metric, pair)
    # A decision can wait for more sessions to settle it, if every reading leans the same way.
    if found.margin is None or len({harm.room > 0 for harm in harms}) > 1:
        for reading, harm in zip(readings[1:], harms[1:], strict=True):
            if _rules_out(harm, harms[0], found.levels) and _rules_out(
                harms[0], harm, found.levels
            ):
                yield reading.doubt


def _rules_out(reading: Harm, other: Harm, levels: Levels) -> bool:
    """A steady reading often rules out a noisy one by chance, so it takes both to contradict."""
    return not reading.at_best(levels) <= other.size <= reading.at_worst(levels)
