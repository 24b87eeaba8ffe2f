"""The JSON of the results."""

from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec import Struct

from exporter.core.bridge import Arm, session_metrics
from exporter.core.facts import SessionKey
from exporter.core.fold import Session
from exporter.core.metrics import Metrics, present
from exporter.core.plan import Plan
from exporter.core.rules import custom_totals
from exporter.core.snapshot import Snapshot
from exporter.experiments.definition import Experiment, Variant


class VariantResult(Struct, rename="camel"):
    key: str
    label: str | None
    description: str | None
    sessions: int
    metrics: Metrics


class ExperimentResult(Struct, rename="camel"):
    name: str
    agent: str | None
    skipped: int
    variants: list[VariantResult]


class SessionArm(Struct, rename="camel"):
    experiment: str
    variant: str | None
    metrics: Metrics | None


class SessionResult(Struct, rename="camel"):
    session_id: str
    agent: str | None
    channel_id: str | None
    started_at: datetime
    abs: list[SessionArm]


class Results(Struct, rename="camel"):
    experiments: list[ExperimentResult]
    sessions: list[SessionResult]


def experiment_results(
    snapshot: Snapshot, experiments: Mapping[str, Experiment]
) -> list[ExperimentResult]:
    results = []
    for (agent, name), arms in snapshot.experiments().items():
        declared = experiments[name].variants if name in experiments else {}
        variants = [
            _variant_result(snapshot, key, arm, declared.get(key) or Variant())
            for key, arm in arms.items()
            if key is not None
        ]
        skipped = arms[None].folded.get("sessions", 0)
        results.append(ExperimentResult(name, agent or None, skipped, variants))
    return results


def _variant_result(snapshot: Snapshot, key: str, arm: Arm, variant: Variant) -> VariantResult:
    custom = custom_totals(snapshot.rules_of(arm.key.experiment), arm.folded)
    sessions = arm.folded.get("sessions", 0)
    return VariantResult(
        key, variant.label, variant.description, sessions, present(arm.folded, custom)
    )


def session_result(key: SessionKey, session: Session, plan: Plan) -> SessionResult:
    arms = [
        SessionArm(
            name,
            member.variant,
            None if member.variant is None else session_metrics(session, name, member, plan),
        )
        for name, member in session.arms.items()
        if member.counted
    ]
    started = datetime.fromtimestamp(session.started, UTC)
    return SessionResult(key.id, key.agent or None, session.channel, started, arms)
