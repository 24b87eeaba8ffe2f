"""Each variant against the control: a verdict for each metric, or the reason for none."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import Literal

from msgspec import Struct, structs

from exporter.analysis import checks
from exporter.analysis.doubts import MIN_SESSIONS, SHORTAGES, Doubt, Reason
from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.intervals import errors_wide, excludes_zero, standard_error
from exporter.analysis.readings import Pair, Reading, other_readings
from exporter.analysis.shares import is_mismatch, steady_since
from exporter.core.metrics import ALWAYS_JUDGED, METRICS, OUTCOME_METRIC, Metric

Verdict = Literal["higher", "lower", "undecided", "withheld"]
# "differs" is for a metric where neither way is known to be good, and "mixed" for a whole variant.
Tone = Literal["better", "worse", "differs", "mixed", "undecided", "withheld"]


class Comparison(Struct, frozen=True):
    variant: str
    metric: Metric
    is_chosen: bool
    difference: float | None = None  # as recorded
    interval: tuple[float, float] | None = None  # it spans every reading's
    doubt: Doubt | None = None

    @property
    def reason(self) -> Reason | None:
        return self.doubt.reason if self.doubt else None

    @property
    def verdict(self) -> Verdict:
        if self.doubt:
            return "withheld"
        if not excludes_zero(self.interval):
            return "undecided"
        return "higher" if (self.difference or 0) > 0 else "lower"

    @property
    def tone(self) -> Tone:
        if (verdict := self.verdict) == "undecided" or verdict == "withheld":
            return verdict
        if self.metric.better is None:
            return "differs"
        return "better" if verdict == self.metric.better else "worse"


class Findings(Struct, frozen=True):
    control: str | None
    metrics: Sequence[Metric]
    mismatch: bool
    steady_since: date | None
    comparisons: list[Comparison]


def analyse(
    design: Design, arms: Mapping[str, ArmSums], metrics: Sequence[Metric] = METRICS
) -> Findings:
    control = design.control_among(arms)
    drawn = [arms[key] for key in design.contenders(arms) if design.draws(key)]
    findings = Findings(control, metrics, is_mismatch(arms, design.shares), steady_since(drawn), [])
    alpha = design.alpha / max((len(drawn) - 1) * sum(map(design.chooses, metrics)), 1)
    applicable = [metric for metric in metrics if _applies(metric, design, arms.values())]
    for key, arm in arms.items():
        if control is not None and key != control:
            pair = Pair(control, key, arms[control], arm)
            judge = _Judge(design, pair, _doubt_of_split(design, findings, arms, pair))
            findings.comparisons.extend(judge.compare(metric, alpha) for metric in applicable)
    return findings


def mean(arm: ArmSums, metric: Metric) -> float | None:
    """None where there is nothing to divide by, and for what was never recorded."""
    found = arm.estimate(metric.ratio, metric.scale)
    return found.value if found and not checks.is_unrecorded(arm, metric) else None


def _applies(metric: Metric, design: Design, arms: Collection[ArmSums]) -> bool:
    """False where no arm has any of it, as with tool errors for an agent that has no tools."""
    if (
        metric.unit == "usd"
        or metric.outcome
        or metric.key in (*ALWAYS_JUDGED, *(design.metrics or ()))
    ):
        return True
    is_early = all(arm.covered(metric.ratio) < MIN_SESSIONS for arm in arms)
    return is_early or any(mean(arm, metric) is not None for arm in arms)


def _doubt_of_split(
    design: Design, findings: Findings, arms: Mapping[str, ArmSums], pair: Pair
) -> Doubt | None:
    for key, _ in pair.arms:
        if not design.draws(key):
            return Doubt(Reason.not_in_split, key)
    if findings.steady_since:
        return Doubt(Reason.shares_moved)
    if not (findings.mismatch and (declared := design.shares)):
        return None
    sessions = {key: arms.get(key, ArmSums()).sessions for key in declared}
    short = min(declared, key=lambda key: sessions[key] / declared[key])
    share = sessions[short] / sum(sessions.values())
    return Doubt(Reason.sample_ratio_mismatch, short, share, declared[short])


class _Judge:
    """Compares one variant with the control."""

    def __init__(self, design: Design, pair: Pair, doubt_of_split: Doubt | None) -> None:
        self._design = design
        self._pair = pair
        self._doubt_of_split = doubt_of_split
        self._hangs = checks.hung_turns_differ(pair, design)

    def compare(self, metric: Metric, alpha: float) -> Comparison:
        found = self._measure(metric, alpha)
        doubt = self._doubt_of_split or found.doubt
        # A metric that was not chosen is still a hint, unless it is biased.
        if not found.is_chosen and (doubt is None or doubt.reason in SHORTAGES):
            doubt = Doubt(Reason.not_chosen)
        return structs.replace(found, doubt=doubt)

    def _measure(self, metric: Metric, alpha: float) -> Comparison:
        pair = self._pair
        found = Comparison(pair.variant_key, metric, self._design.chooses(metric))
        gap = next(checks.gaps(metric, pair), None)
        control, variant = (arm.estimate(metric.ratio, metric.scale) for _, arm in pair.arms)
        if not (control and variant) or any(checks.is_unrecorded(a, metric) for _, a in pair.arms):
            return structs.replace(found, doubt=gap)
        recorded = Reading(control, variant)
        others = list(other_readings(metric, pair, recorded, self._design))
        if doubt := gap or next((each for each in others if isinstance(each, Doubt)), None):
            return structs.replace(found, difference=recorded.difference, doubt=doubt)
        readings = [recorded, *(each for each in others if isinstance(each, Reading))]
        intervals = [self._interval(reading, alpha / 2) for reading in readings]
        span = min(low for low, _ in intervals), max(high for _, high in intervals)
        # While nothing has varied, 0 to 0 would claim a certainty that there is not.
        interval = span if span[0] < span[1] else None
        found = structs.replace(found, difference=recorded.difference, interval=interval)
        is_settled = excludes_zero(interval)
        contrary = (
            reading.doubt
            for reading, (low, high) in zip(readings, intervals, strict=True)
            if not (is_settled or low <= recorded.difference <= high)
        )
        doubt = (
            self._doubt_of_hangs(found)
            or checks.cached_tokens_differ(metric, pair, is_settled)
            or next(filter(None, contrary), None)
        )
        return structs.replace(found, doubt=doubt)

    def _interval(self, reading: Reading, alpha: float) -> tuple[float, float]:
        wide = errors_wide(reading.sessions, alpha, self._design.tuning_sessions)
        half = wide * standard_error(reading.control, reading.variant)
        return reading.difference - half, reading.difference + half

    def _doubt_of_hangs(self, found: Comparison) -> Doubt | None:
        """Hung turns flatter their arm. So a variant that has fewer is only ever underrated."""
        if not self._hangs or found.metric.key.startswith((*ALWAYS_JUDGED, OUTCOME_METRIC)):
            return None
        is_underrated = self._hangs.arm == self._pair.control_key
        return None if is_underrated and found.tone in ("better", "undecided") else self._hangs
