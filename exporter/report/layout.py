"""What a written report says, as headings, sentences and tables, whatever its markup."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exporter.report.comparisons import AnalysedArm, ComparisonResult
from exporter.report.document import ExperimentResult, FleetResult, VariantResult
from exporter.report.numbers import amount, moment_text

_SILENT_NAMED = 3


class Heading(NamedTuple):
    text: str


class Sentence(NamedTuple):
    text: str


class Table(NamedTuple):
    rows: list[list[str]]  # the first is the header
    numeric: range  # the columns that are aligned right


Block = Heading | Sentence | Table


def blocks(experiments: Sequence[ExperimentResult]) -> Iterator[Block]:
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
        arms = {arm.variant: arm for arm in analysis.arms}
        for key, arm in arms.items():
            if own := [c for c in analysis.comparisons if c.variant == key]:
                yield from _comparisons(experiment, arms[analysis.control or ""], arm, own)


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
) -> Iterator[Block]:
    titles = {metric.key: metric.title for metric in experiment.analysis.metrics}
    rows = [["Metric", control.variant, arm.variant, "Difference", "Interval", "Lift", "Verdict"]]
    needs = {
        need.metric: f"{need.text}: {need.state}"
        for decision in experiment.analysis.decisions
        for need in decision.requirements
        if decision.variant == arm.variant
    }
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
