"""Each variant against the control: a verdict for each metric, or the reason for none."""

from collections.abc import Iterator, Mapping
from datetime import date
from enum import StrEnum, auto
from typing import Literal

from msgspec import Struct

from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.intervals import Difference, Sums, excludes_zero
from exporter.analysis.measures import Measure, measures
from exporter.analysis.shares import is_mismatch, steady_since
from exporter.core.counts import Counts

MIN_SESSIONS = 50
MIN_EFFECTIVE_SESSIONS = 10

Verdict = Literal["higher", "lower", "undecided", "withheld"]


class Reason(StrEnum):
    not_chosen = auto()
    not_in_split = auto()
    shares_moved = auto()
    sample_ratio_mismatch = auto()
    too_few_sessions = auto()
    open_turns_differ = auto()
    unpriced = auto()
    too_little_data = auto()
    unpriced_shares_differ = auto()
    failure_rates_differ = auto()


# With these there is little or nothing to see. With the others, what is seen misleads.
_SHORTAGES = (None, Reason.too_few_sessions, Reason.unpriced, Reason.too_little_data)


class Comparison(Struct, frozen=True):
    variant: str
    measure: Measure
    is_chosen: bool
    difference: float | None
    interval: tuple[float, float] | None
    reason: Reason | None

    @property
    def verdict(self) -> Verdict:
        if self.reason:
            return "withheld"
        if not excludes_zero(self.interval):
            return "undecided"
        return "higher" if (self.difference or 0) > 0 else "lower"


class Findings(Struct, frozen=True):
    control: str | None
    measures: list[Measure]
    mismatch: bool
    steady_since: date | None
    comparisons: list[Comparison]


def analyse(design: Design, arms: Mapping[str, ArmSums]) -> Findings:
    control = design.control_among(arms)
    compared = measures({name for arm in arms.values() for name in arm.custom})
    drawn = [arm for key, arm in arms.items() if design.draws(key)]
    findings = Findings(
        control, compared, is_mismatch(arms, design.shares), steady_since(drawn), []
    )
    verdicts = (len(drawn) - 1) * len(compared if design.metrics is None else set(design.metrics))
    for key, arm in arms.items():
        if control is not None and key != control:
            pair = _Pair(design, arms[control], arm)
            doubt = _doubt_of_split(design, findings, control, key)
            findings.comparisons.extend(
                pair.compare(key, measure, design.alpha / max(verdicts, 1), doubt)
                for measure in compared
            )
    return findings


def mean(arm: ArmSums, measure: Measure) -> float | None:
    """None where there is nothing to divide by, and for a cost that was never recorded."""
    value = _sums(arm, measure).mean
    if value is None or (measure.unit == "usd" and is_unpriced(arm.moments)):
        return None
    return value / measure.scale


def is_unpriced(counts: Counts) -> bool:
    return not counts.get("costUsd") and bool(counts.get("unpricedTurns"))


def _sums(arm: ArmSums, measure: Measure) -> Sums:
    moments = arm.moments if measure.rule is None else arm.custom.get(measure.rule, {})
    return Sums.of(moments, measure.quantity, measure.per)


def _is_enough(sums: Sums) -> bool:
    return sums.n >= MIN_SESSIONS and sums.effective_sessions >= MIN_EFFECTIVE_SESSIONS


def _doubt_of_split(design: Design, findings: Findings, *pair: str) -> Reason | None:
    if not all(map(design.draws, pair)):
        return Reason.not_in_split
    if findings.steady_since:
        return Reason.shares_moved
    return Reason.sample_ratio_mismatch if findings.mismatch else None


class _Pair:
    def __init__(self, design: Design, control: ArmSums, variant: ArmSums) -> None:
        self._design = design
        self._arms = control, variant
        self._open_turns_differ = self._differ("openTurns")

    def compare(self, key: str, measure: Measure, alpha: float, doubt: Reason | None) -> Comparison:
        control, variant = (_sums(arm, measure) for arm in self._arms)
        reason = doubt or next(self._doubts(measure, control, variant), None)
        is_chosen = self._design.metrics is None or measure.key in self._design.metrics
        if not is_chosen and reason in _SHORTAGES:  # a biased figure is not even a hint
            reason = Reason.not_chosen
        found = Difference.between(control, variant)
        if found is None or self._lacks_cost(measure):
            return Comparison(key, measure, is_chosen, None, None, reason)
        found = Difference(found.value / measure.scale, found.error / measure.scale, found.sessions)
        is_valid = _is_enough(control) and _is_enough(variant)
        interval = found.interval(alpha, self._design.tuning_sessions) if is_valid else None
        return Comparison(key, measure, is_chosen, found.value, interval, reason)

    def _doubts(self, measure: Measure, *sums: Sums) -> Iterator[Reason]:
        if any(arm.sessions < MIN_SESSIONS for arm in self._arms):
            yield Reason.too_few_sessions
        if self._open_turns_differ and measure.quantity != "openTurns":
            yield Reason.open_turns_differ
        if self._lacks_cost(measure):
            yield Reason.unpriced
        if not all(map(_is_enough, sums)):
            yield Reason.too_little_data
        if measure.unit == "usd":
            if self._differ("unpricedTurns", "completedTurns"):
                yield Reason.unpriced_shares_differ
            # A cancelled turn records no cost either.
            if measure.per is None and (
                self._differ("errorTurns", "turns") or self._differ("completedTurns", "turns")
            ):
                yield Reason.failure_rates_differ

    def _lacks_cost(self, measure: Measure) -> bool:
        return measure.unit == "usd" and any(is_unpriced(arm.moments) for arm in self._arms)

    def _differ(self, quantity: str, per: str | None = None) -> bool:
        """At the whole of alpha, so that a bias is noticed before it can win a verdict."""
        found = Difference.between(*(Sums.of(arm.moments, quantity, per) for arm in self._arms))
        design = self._design
        return excludes_zero(found and found.interval(design.alpha, design.tuning_sessions))
