"""The JSON of an experiment's analysis, with the words that every view of it shows."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Literal

from msgspec import Struct

from exporter.analysis.comparison import Comparison, Tone, Verdict
from exporter.analysis.doubts import Reason
from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.readings import has_unpriced_turns
from exporter.analysis.summary import Summary
from exporter.analysis.users import AnalysedUnit
from exporter.analysis.verdicts import Findings, analyse, mean
from exporter.core.metrics import Metric, Unit
from exporter.report.decisions import DecisionResult, Decisions
from exporter.report.numbers import NOTHING, amount, lift_text, priced
from exporter.report.reasons import coverage_notes, left_out_note, why_and_remedy
from exporter.report.wording import conclusion, headline


class MetricInfo(Struct, rename="camel"):
    key: str
    title: str
    unit: Unit
    better: Literal["higher", "lower"] | None


class AnalysedArm(Struct, rename="camel"):
    variant: str
    sessions: int
    declared_share: float | None
    observed_share: float | None
    means: dict[str, float | None]
    mean_texts: dict[str, str]
    coverage: dict[str, int]  # the sessions of each metric that covers fewer than the arm has


class SampleRatio(Struct, rename="camel"):
    mismatch: bool
    steady_since: date | None  # set when the shares moved: what to put in `since`


class ComparisonText(Struct, rename="camel"):
    difference: str
    interval: str
    lift: str


class ComparisonResult(Struct, rename="camel"):
    variant: str
    metric: str
    difference: float | None
    interval: tuple[float, float] | None
    lift: float | None
    verdict: Verdict
    tone: Tone
    text: ComparisonText
    reason: Reason | None = None
    explanation: str | None = None
    remedy: str | None = None


class Headline(Struct):
    variant: str
    tone: Tone
    text: str  # follows the variant's name


class HistoryPoint(Struct):
    date: date  # it covers the sessions that were assigned up to this day
    sessions: int
    comparisons: list[ComparisonResult]


class Segment(Struct, rename="camel"):
    value: str | None  # None for the sessions that have none, and for the values with no room
    title: str
    arms: list[AnalysedArm]
    comparisons: list[ComparisonResult]


class Analysis(Struct, rename="camel"):
    decisions: list[DecisionResult]  # none unless the experiment has a `decision`
    headlines: list[Headline]
    conclusion: str
    notes: list[str]
    control: str | None
    unit: AnalysedUnit | None  # None while it is not known
    alpha: float
    since: date | None
    until: date | None
    sample_ratio: SampleRatio
    metrics: list[MetricInfo]
    arms: list[AnalysedArm]
    comparisons: list[ComparisonResult]
    segment_keys: list[str] = []
    segments: list[Segment] | None = None  # this and the history are None unless asked for
    segments_note: str | None = None  # whose sessions they cover, or why there are none
    history: list[HistoryPoint] | None = None


def analysis_result(summary: Summary, names: Mapping[str, str], file: str) -> Analysis:
    """`file` says where the experiment's options are set."""
    design = summary.design
    findings = analyse(design, summary.sums, summary.metrics)
    sums = findings.arms
    arms, comparisons = arm_results(findings, design), comparison_results(findings, names, file)
    lifts = {(c.variant, c.metric): c.text.lift for c in comparisons if c.lift is not None}
    deciding = Decisions(design, sums, findings, names, file, summary.today)
    if decisions := deciding.results():
        headlines = [Headline(decision.variant, *decision.headline) for decision in decisions]
        text = " ".join(decision.text for decision in decisions)
    else:
        headlines = [Headline(key, *headline(own)) for key, own in findings.by_variant().items()]
        has_outcomes = any(totals.outcomes for totals in summary.totals.values())
        text = conclusion(findings, names, lifts, has_outcomes)
    return Analysis(
        decisions=decisions,
        headlines=headlines,
        conclusion=text,
        notes=[
            *left_out_note(summary, findings, names),
            *coverage_notes(findings.metrics, sums, names),
            *deciding.notes(),
        ],
        control=findings.control,
        unit=findings.unit,
        alpha=design.alpha,
        since=design.since,
        until=design.until,
        sample_ratio=SampleRatio(findings.mismatch, findings.steady_since),
        metrics=[MetricInfo(m.key, m.title, m.unit, m.better) for m in findings.metrics],
        arms=list(arms.values()),
        comparisons=comparisons,
    )


def arm_results(findings: Findings, design: Design) -> dict[str, AnalysedArm]:
    return {key: _arm(key, findings.arms, design, findings.metrics) for key in findings.arms}


def comparison_results(
    findings: Findings, names: Mapping[str, str], file: str
) -> list[ComparisonResult]:
    return [_comparison(found, findings, names, file) for found in findings.comparisons]


def _arm(
    key: str, sums: Mapping[str, ArmSums], design: Design, metrics: Sequence[Metric]
) -> AnalysedArm:
    arm, everyone = sums[key], sum(arm.sessions for arm in sums.values())
    declared = None if design.shares is None else design.shares.get(key, 0)
    observed = arm.sessions / everyone if everyone else None
    result = AnalysedArm(key, arm.sessions, declared, observed, {}, {}, {})
    for metric in metrics:
        result.means[metric.key] = value = mean(arm, metric)
        result.mean_texts[metric.key] = (
            priced(value, is_partial=has_unpriced_turns(arm))
            if metric.unit == "usd"
            else amount(value, metric.unit)
        )
        if (covered := arm.covered(metric.ratio)) < arm.sessions:
            result.coverage[metric.key] = covered
    return result


def _comparison(
    found: Comparison, findings: Findings, names: Mapping[str, str], file: str
) -> ComparisonResult:
    def change(value: float | None) -> str:
        return amount(value, found.metric.unit, is_change=True)

    difference, interval = found.difference, found.interval
    base = mean(findings.arms[findings.control or ""], found.metric)
    lift = difference / abs(base) if base and difference is not None else None
    bounds = " to ".join(map(change, interval)) if interval else NOTHING
    text = ComparisonText(change(difference), bounds, lift_text(lift))
    result = ComparisonResult(
        found.variant, found.metric.key, difference, interval, lift, found.verdict, found.tone, text
    )
    if found.reason:
        result.reason = found.reason
        result.explanation, result.remedy = why_and_remedy(found, findings, names, file)
    return result
