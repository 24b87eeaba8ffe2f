"""The JSON of the results."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType, structs

from exporter.analysis.summary import Summary, summaries
from exporter.config.experiment import Experiment, Plugin, Variant, file_of, segment_keys
from exporter.config.split_guard import is_set_aside
from exporter.core.bridge import session_metrics
from exporter.core.counters import NANO, TOOL_ERROR, TOOL_RESULT, Metrics, present
from exporter.core.facts import SessionKey
from exporter.core.metrics import error_turns
from exporter.core.plan import Plan
from exporter.core.rules import Rule
from exporter.core.session import Membership, Session
from exporter.core.snapshot import Snapshot
from exporter.report.breakdowns import TurnTime, cost_by_model, failures_by_code, ranked, turn_time
from exporter.report.comparisons import Analysis, analysis_result
from exporter.report.decisions import action
from exporter.report.ending import Ending, ending
from exporter.report.numbers import cost_text


class OutcomeTotal(Struct):
    sessions: int  # that have a value
    sum: float
    mean: float


class VariantResult(Struct, rename="camel"):
    key: str
    label: str | None
    description: str | None
    sessions: int
    metrics: Metrics
    error_turns: int  # failed, and not cancelled
    cost_text: str
    cost_is_estimated: bool  # any of it
    tool_errors_by_tool: dict[str, int]
    tool_calls_by_tool: dict[str, int]
    failures_by_code: dict[str, int]
    cost_usd_by_model: dict[str, float]
    turn_time: TurnTime | None
    outcomes: dict[str, OutcomeTotal]
    instructions: str | UnsetType | None = UNSET
    plugins: list[Plugin] | UnsetType = UNSET
    model: str | UnsetType | None = UNSET


class SilentReplica(Struct, rename="camel"):
    name: str
    as_of: datetime  # its last scrape


class FleetResult(Struct, rename="camel"):
    replicas: int  # those that have the experiment
    notes: list[str]  # what the analysis had to leave out
    silent: list[SilentReplica] = []  # those of them that no longer report


class ExperimentResult(Struct, rename="camel"):
    name: str
    agent: str | None
    skipped: int
    variants: list[VariantResult]
    analysis: Analysis
    fleet: FleetResult | None = None
    notes: list[str] = []  # the rules and splits that are set aside
    ended: Ending | None = None
    retired: bool = False

    @property
    def names(self) -> dict[str, str]:
        return {variant.key: variant.label or variant.key for variant in self.variants}

    @property
    def all_notes(self) -> list[str]:
        return self.notes + (self.fleet.notes if self.fleet else [])


class SessionArm(Struct, rename="camel"):
    experiment: str
    variant: str | None
    metrics: Metrics | None = None
    error_turns: int | None = None


class SessionResult(Struct, rename="camel"):
    session_id: str
    agent: str | None
    channel_id: str | None
    started_at: datetime
    abs: list[SessionArm]
    outcomes: dict[str, float]


class Scope(Struct):
    kind: Literal["replica", "fleet"]
    problem: str | None = None  # why a fleet that was asked for is not shown


class FleetScope(Scope, rename="camel", kw_only=True):
    as_of: datetime  # the newest scrape of any replica
    stale: bool
    missing: list[str]  # the replicas that the figures are known to lack


class Results(Struct, rename="camel"):
    experiments: list[ExperimentResult]
    scope: Scope
    sessions: list[SessionResult]


def experiment_results(
    snapshot: Snapshot, experiments: Mapping[str, Experiment], now: float
) -> list[ExperimentResult]:
    designs = {name: experiment.design for name, experiment in experiments.items()}
    return [
        experiment_result(summary, experiments.get(summary.name), snapshot.plan.set_aside)
        for summary in summaries(snapshot, designs, now)
    ]


def experiment_result(
    summary: Summary, declared: Experiment | None, set_aside: Iterable[Rule] = ()
) -> ExperimentResult:
    variants = []
    for key, totals in summary.totals.items():
        variant = _declared(declared, key)
        result = VariantResult(
            key=key,
            label=variant.label or totals.label,
            description=variant.description,
            sessions=totals.counts.get("sessions", 0),
            metrics=present(totals.counts, totals.custom),
            error_turns=error_turns(totals.counts),
            cost_text=cost_text(totals.counts),
            cost_is_estimated=bool(totals.counts.get("estimatedCostUsd")),
            tool_errors_by_tool=ranked(TOOL_ERROR, totals.counts),
            tool_calls_by_tool=ranked(TOOL_RESULT, totals.counts),
            failures_by_code=failures_by_code(totals.counts),
            cost_usd_by_model=cost_by_model(totals.counts),
            turn_time=turn_time(totals.counts),
            outcomes={
                name: OutcomeTotal(sessions, total / NANO, total / sessions / NANO)
                for name, (sessions, total) in sorted(totals.outcomes.items())
                if sessions
            },
        )
        variants.append(result)
    names = {variant.key: variant.label or variant.key for variant in variants}
    file = file_of(summary.name, declared)
    analysis = analysis_result(summary, names, file)
    analysis.segment_keys = segment_keys(declared)
    notes = [
        f"The metric {rule.name} is not shown, as its rule hung and is set aside."
        for rule in set_aside
        if rule.experiment == summary.name
    ]
    if declared and is_set_aside(declared.split):
        notes.append("New sessions are skipped, as the split hung and is set aside.")
    agent, ended = summary.agent or None, ending(summary.design, names)
    retired = bool(declared and declared.retired)
    if declared and declared.split and not (ended or retired):  # else `force` would change nothing
        for decision in analysis.decisions:
            decision.action = action(decision, analysis.control or "", names, file)
    return ExperimentResult(
        summary.name, agent, summary.skipped, variants, analysis, None, notes, ended, retired
    )


def revealed(
    results: Iterable[ExperimentResult], experiments: Mapping[str, Experiment]
) -> list[ExperimentResult]:
    """Copies that say what each variant changes in the agent. Not for anonymous callers."""

    def reveal(name: str, result: VariantResult) -> VariantResult:
        variant = _declared(experiments.get(name), result.key)
        return structs.replace(
            result, instructions=variant.instructions, plugins=variant.plugins, model=variant.model
        )

    return [structs.replace(e, variants=[reveal(e.name, v) for v in e.variants]) for e in results]


def concealed(results: Iterable[ExperimentResult]) -> list[ExperimentResult]:
    """Copies for anonymous callers. The cost by model would tell which model a variant uses."""
    return [
        structs.replace(e, variants=[structs.replace(v, cost_usd_by_model={}) for v in e.variants])
        for e in results
    ]


def _declared(experiment: Experiment | None, key: str) -> Variant:
    return (experiment and experiment.variants.get(key)) or Variant()


def session_result(key: SessionKey, session: Session, plan: Plan) -> SessionResult:
    whole: tuple[Metrics, int] | None = None  # what most arms have, so it is worked out once

    def arm(name: str, member: Membership) -> SessionArm:
        nonlocal whole
        if member.variant is None:
            return SessionArm(name, None)
        is_whole = not member.base and name not in plan.rules_of
        figures = (is_whole and whole) or (
            session_metrics(session, name, member, plan),
            error_turns(session.folded_for(member)),
        )
        whole = figures if is_whole else whole
        return SessionArm(name, member.variant, *figures)

    arms = [arm(name, member) for name, member in session.arms.items() if member.counted]
    started = datetime.fromtimestamp(session.started, UTC)
    outcomes = {name: value / NANO for name, value in sorted(session.outcomes.items())}
    return SessionResult(key.id, key.agent or None, session.channel, started, arms, outcomes)
