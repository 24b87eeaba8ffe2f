"""What a written report says, as headings, sentences and tables, whatever its markup."""

from collections.abc import Iterator, Mapping, Sequence
from heapq import nlargest
from typing import NamedTuple

from exporter.core.counters import UNKNOWN
from exporter.report.comparisons import AnalysedArm, Analysis, ComparisonResult, Segment
from exporter.report.document import ExperimentResult, FleetResult, VariantResult
from exporter.report.numbers import NOTHING, amount, estimated, moment_text

_SILENT_NAMED = 3
_PARTS_NAMED = 5


class Heading(NamedTuple):
    text: str


class Sentence(NamedTuple):
    text: str


class Table(NamedTuple):
    rows: list[list[str]]  # the first is the header
    numeric: range  # the columns that are aligned right


Block = Heading | Sentence | Table


def blocks(experiments: Sequence[ExperimentResult], by: str | None = None) -> Iterator[Block]:
    """`by` is the key of their segments."""
    if not experiments:
        yield Sentence("No session is in an experiment yet.")
    for experiment in experiments:
        analysis = experiment.analysis
        yield Heading(" / ".join(filter(None, (experiment.agent, experiment.name))))
        if experiment.ended:
            yield Sentence(experiment.ended.text)
        yield from map(Sentence, [d.text for d in analysis.decisions] or [analysis.conclusion])
        yield from map(Sentence, analysis.notes)
        yield from map(Sentence, experiment.all_notes)
        if experiment.variants:
            yield _arms(experiment)
        yield Sentence(_scope(experiment))
        yield from _breakdowns(experiment)
        yield from _tables(experiment, analysis)
        if analysis.segments_note:
            yield Sentence(analysis.segments_note)
        for segment in analysis.segments or ():
            sizes = ", ".join(f"{arm.sessions:,} in {arm.variant}" for arm in segment.arms)
            yield Sentence(f"Where {by} is {segment.title}. Sessions: {sizes}.")
            yield from _tables(experiment, segment)


def _tables(experiment: ExperimentResult, part: Analysis | Segment) -> Iterator[Block]:
    analysis, arms = experiment.analysis, {arm.variant: arm for arm in part.arms}
    for key, arm in arms.items():
        needs = {
            need.metric: f"{need.text}: {need.state}"
            for decision in analysis.decisions
            for need in decision.requirements
            if decision.variant == key and part is analysis  # a segment decides nothing
        }
        if own := [c for c in part.comparisons if c.variant == key]:
            yield from _comparisons(experiment, arms[analysis.control or ""], arm, own, needs)


def _breakdowns(experiment: ExperimentResult) -> Iterator[Table]:
    variants, rows = experiment.variants, []
    if any(times := [variant.turn_time for variant in variants]):
        rows.append(["Median turn", *(t.median_text if t else NOTHING for t in times)])
        rows.append(["95th percentile turn", *(t.p95_text if t else NOTHING for t in times)])
    kinds: list[tuple[str, list[Mapping[str, float]]]] = [
        ("Failures", [variant.failures_by_code for variant in variants]),
        ("Tool calls", [variant.tool_calls_by_tool for variant in variants]),
        ("Tool errors", [variant.tool_errors_by_tool for variant in variants]),
        ("Cost", [variant.cost_usd_by_model for variant in variants]),
    ]
    for title, parts in kinds:
        totals = {name: sum(p.get(name, 0) for p in parts) for part in parts for name in part}
        largest = nlargest(_PARTS_NAMED, totals, key=totals.__getitem__)
        for name in largest if largest != [UNKNOWN] else ():
            values = (part.get(name, 0) for part in parts)
            cells = (amount(value, "usd") if title == "Cost" else f"{value:,}" for value in values)
            rows.append([f"{title}: {name}", *cells])
    if rows:
        yield Table([["Detail", *(v.key for v in variants)], *rows], range(1, len(variants) + 1))


def _arms(experiment: ExperimentResult) -> Table:
    def row(variant: VariantResult, arm: AnalysedArm) -> list[str]:
        metrics, shares = variant.metrics, (arm.observed_share, arm.declared_share)
        counts = metrics.turns, variant.error_turns, metrics.tool_calls, metrics.tool_errors
        return [
            f"{variant.key} ({variant.label})" if variant.label else variant.key,
            f"{variant.sessions:,}",
            *(amount(share, "share") for share in shares),
            *(f"{count:,}" for count in counts),
            variant.cost_text,
        ]

    header = ["Variant", "Sessions", "Share", "Declared", "Turns", "Failed", "Tool calls"]
    rows = map(row, experiment.variants, experiment.analysis.arms)
    return Table([[*header, "Tool errors", "Cost"], *rows], range(1, 9))


def _scope(experiment: ExperimentResult) -> str:
    analysis = experiment.analysis
    scope = f"Sessions analysed: {sum(arm.sessions for arm in analysis.arms):,}"
    scope += f" since {analysis.since}" if analysis.since else ""
    scope += f" until {analysis.until}" if analysis.until else ""
    scope += f". Skipped: {experiment.skipped:,}."
    scope += _replicas(experiment.fleet) if experiment.fleet else ""
    if analysis.since or analysis.until:
        scope += " Shares are of the sessions analysed, and totals of all."
    mistake = "a wrong ship, or of a wrong stop" if analysis.decisions else "any false verdict"
    return f"{scope} Chance of {mistake}: at most {analysis.alpha * 100:g}%."


def _replicas(fleet: FleetResult) -> str:
    named = [f"{r.name} ({moment_text(r.as_of)})" for r in fleet.silent[:_SILENT_NAMED]]
    named += [f"{more:,} more"] if (more := len(fleet.silent) - len(named)) else []
    silent = f" Counted as they last reported: {', '.join(named)}." if named else ""
    return f" Replicas: {fleet.replicas:,}.{silent}"


def _comparisons(
    experiment: ExperimentResult,
    control: AnalysedArm,
    arm: AnalysedArm,
    comparisons: list[ComparisonResult],
    needs: Mapping[str, str],
) -> Iterator[Block]:
    pair = control.variant, arm.variant
    has_estimates = any(v.cost_is_estimated for v in experiment.variants if v.key in pair)
    titles = {
        metric.key: estimated(metric.title, has_estimates and metric.unit == "usd")
        for metric in experiment.analysis.metrics
    }
    rows = [["Metric", control.variant, arm.variant, "Difference", "Interval", "Lift", "Verdict"]]
    rows[0] += ["Must be"] if needs else []
    notes: dict[str, int] = {}
    for c in comparisons:
        verdict: str = c.verdict
        if c.reason:
            verdict += f" ({notes.setdefault(f'{c.explanation} {c.remedy}', len(notes) + 1)})"
        means = control.mean_texts[c.metric], arm.mean_texts[c.metric]
        change = c.text.difference, c.text.interval, c.text.lift
        rows.append([titles[c.metric], *means, *change, verdict])
        rows[-1] += [needs.get(c.metric, "")] if needs else []
    yield Table(rows, range(1, 6))
    yield from (Sentence(f"({number}) {note}") for note, number in notes.items())
