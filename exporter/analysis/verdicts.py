"""Each variant against the control: a verdict for each metric, or the reason for none."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from enum import StrEnum, auto
from typing import Literal

from msgspec import Struct

from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.intervals import Difference, effective_sessions, excludes_zero
from exporter.analysis.shares import is_mismatch, steady_since
from exporter.core.metrics import Metric, metrics_with, ratio_name
from exporter.core.sums import Sums

MIN_SESSIONS = 50
MIN_EFFECTIVE_SESSIONS = 10

Verdict = Literal["higher", "lower", "undecided", "withheld"]
# "differs" is for a metric where neither way is known to be good, and "mixed" for a whole variant.
Tone = Literal["better", "worse", "differs", "mixed", "undecided", "withheld"]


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
    metric: Metric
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

    @property
    def tone(self) -> Tone:
        if (verdict := self.verdict) == "undecided" or verdict == "withheld":
            return verdict
        if self.metric.better is None:
            return "differs"
        return "better" if verdict == self.metric.better else "worse"


class Findings(Struct, frozen=True):
    control: str | None
    metrics: list[Metric]
    mismatch: bool
    steady_since: date | None
    comparisons: list[Comparison]


def analyse(design: Design, arms: Mapping[str, ArmSums], rules: Iterable[str] = ()) -> Findings:
    control = design.control_among(arms)
    compared = metrics_with(rules)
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
                pair.compare(key, metric, design.alpha / max(verdicts, 1), doubt)
                for metric in compared
            )
    return findings


def mean(arm: ArmSums, metric: Metric) -> float | None:
    """None where there is nothing to divide by, and for a cost that was never recorded."""
    sums = arm.sums(metric.ratio)
    if not sums.d or (metric.unit == "usd" and is_unpriced(arm)):
        return None
    return sums.m / sums.d / metric.scale


def unpriced_turns(arm: ArmSums) -> int:
    return arm.sums(ratio_name("unpricedTurns", "completedTurns")).m


def is_unpriced(arm: ArmSums) -> bool:
    return not arm.sums("costUsd").m and bool(unpriced_turns(arm))


def _is_enough(sums: Sums) -> bool:
    return sums.n >= MIN_SESSIONS and effective_sessions(sums) >= MIN_EFFECTIVE_SESSIONS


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

    def compare(self, key: str, metric: Metric, alpha: float, doubt: Reason | None) -> Comparison:
        control, variant = (arm.sums(metric.ratio) for arm in self._arms)
        reason = doubt or next(self._doubts(metric, control, variant), None)
        is_chosen = self._design.metrics is None or metric.key in self._design.metrics
        if not is_chosen and reason in _SHORTAGES:  # a biased figure is not even a hint
            reason = Reason.not_chosen
        found = Difference.between(control, variant)
        if found is None or self._lacks_cost(metric):
            return Comparison(key, metric, is_chosen, None, None, reason)
        found = Difference(found.value / metric.scale, found.error / metric.scale, found.sessions)
        is_valid = _is_enough(control) and _is_enough(variant)
        interval = found.interval(alpha, self._design.tuning_sessions) if is_valid else None
        return Comparison(key, metric, is_chosen, found.value, interval, reason)

    def _doubts(self, metric: Metric, *sums: Sums) -> Iterator[Reason]:
        if any(arm.sessions < MIN_SESSIONS for arm in self._arms):
            yield Reason.too_few_sessions
        if self._open_turns_differ and metric.quantity != "openTurns":
            yield Reason.open_turns_differ
        if self._lacks_cost(metric):
            yield Reason.unpriced
        if not all(map(_is_enough, sums)):
            yield Reason.too_little_data
        if metric.unit == "usd":
            if self._differ("unpricedTurns", "completedTurns"):
                yield Reason.unpriced_shares_differ
            # A cancelled turn records no cost either.
            if metric.per is None and (
                self._differ("errorTurns", "turns") or self._differ("completedTurns", "turns")
            ):
                yield Reason.failure_rates_differ

    def _lacks_cost(self, metric: Metric) -> bool:
        return metric.unit == "usd" and any(is_unpriced(arm) for arm in self._arms)

    def _differ(self, quantity: str, per: str | None = None) -> bool:
        """At the whole of alpha, so that a bias is noticed before it can win a verdict."""
        found = Difference.between(*(arm.sums(ratio_name(quantity, per)) for arm in self._arms))
        design = self._design
        return excludes_zero(found and found.interval(design.alpha, design.tuning_sessions))
