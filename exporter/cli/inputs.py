"""What `report` and `decide` read: logs with a file of outcomes, or a fleet's Prometheus."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import click
from click.core import ParameterSource

from exporter.cli.options import Command, config_option, loader_for, setting_options
from exporter.errors import UserError

if TYPE_CHECKING:
    from exporter.config.loader import Config
    from exporter.core.facts import SessionKey
    from exporter.core.outcomes import Outcome
    from exporter.core.session import Session
    from exporter.report.document import Results

_FLEET_SECONDS = 120
_outcomes_option = click.option(
    "--outcomes",
    type=click.File("rb"),
    multiple=True,
    metavar="FILE",
    help="Count these outcomes too: a CSV with sessionId and a column for each, or JSON lines.",
)
_settings = setting_options(
    "state_root",
    "openhands_root",
    "traces",
    "prometheus",
    "prometheus_token_file",
    "prometheus_headers_file",
    "data_dir",
    "max_sessions",
    "max_line_bytes",
    "max_arms",
    "assignment_event",
    "assignment_experiment_field",
    "assignment_variant_field",
)


def input_options(command: Command) -> Command:
    return config_option(_outcomes_option(_settings(command)))


class Inputs(NamedTuple):
    config: "Config"
    prometheus: str | None  # None to read the logs
    outcomes: "list[Outcome]"

    def results(self, *, in_full: bool = False, by: str | None = None) -> "Results":
        """`in_full` adds the sessions and the history, and `by` the segments."""
        if self.prometheus:
            return _from_fleet(self.prometheus, self.config)
        return _from_logs(self.config, self.outcomes, in_full, by)


def load_inputs(
    config: Path | None, outcomes: tuple[BinaryIO, ...], needs_logs: bool = False, **flags: Any
) -> Inputs:
    from exporter.client.outcome_file import read_outcomes

    loaded = loader_for(config, flags).load()
    needs_logs = needs_logs or any(map(_is_typed, ("state_root", "openhands_root", "traces")))
    if needs_logs and _is_typed("prometheus"):
        raise UserError(
            "--prometheus reads a fleet's sums and no logs, so it goes with neither --sessions "
            "nor --by nor a root; leave one out"
        )
    if (url := loaded.settings.prometheus) and not needs_logs:
        if outcomes:
            raise UserError(
                "a fleet's sums cannot take --outcomes; give a root, or first send the file to "
                "the fleet with `ab-exporter outcomes FILE --to URL`"
            )
        return Inputs(loaded, url, [])
    loaded.settings.require_root()
    return Inputs(loaded, None, [o for f in outcomes for o in read_outcomes(f.read(), f.name)])


def _is_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def _from_fleet(url: str, config: "Config") -> "Results":
    from exporter.fleet.credentials import prometheus_headers
    from exporter.fleet.replicas import Replicas
    from exporter.fleet.results import fleet_results
    from exporter.report.document import Results, revealed

    declared = config.declared
    replicas = Replicas(url, prometheus_headers(config.settings))
    experiments, scope, _ = fleet_results(replicas.reports(_FLEET_SECONDS), declared, time.time())
    return Results(revealed(experiments, declared.experiments), scope, [])


def _from_logs(
    config: "Config", outcomes: "list[Outcome]", in_full: bool, by: str | None
) -> "Results":
    import heapq

    from exporter.pipeline.once import fold_once, with_stored_stops
    from exporter.report.document import (
        Results,
        Scope,
        experiment_results,
        revealed,
        session_result,
    )
    from exporter.report.explanation import Explainer, RowSums, check_key
    from exporter.report.packed_rows import PackedRows

    declared, plan, now = (
        config.declared.experiments,
        config.declared.plan.from_scratch(),
        time.time(),
    )
    if by is not None:
        check_key(by, declared)
    by_day, by_value = (RowSums(plan, declared, key, now) for key in (None, by))
    rows = PackedRows()
    newest: list[tuple[float, SessionKey, Session]] = []

    def keep(key: "SessionKey", session: "Session") -> None:
        if by:
            by_value.add(key.agent, session)
        if not in_full:
            return
        rows.add(key.agent, session)
        has_room = len(newest) < config.settings.max_sessions
        (heapq.heappush if has_room else heapq.heappushpop)(newest, (session.started, key, session))

    snapshot = fold_once(config, keep if in_full or by else None, outcomes)
    declared = with_stored_stops(config).declared.experiments
    results, explainer = (
        experiment_results(snapshot, declared, now),
        Explainer(snapshot, declared, now),
    )
    # Summing rows by day is slow, and only a history by user needs it.
    if any(result.analysis.unit == "user" for result in results):
        for agent, session in rows.unpacked():
            by_day.add(agent, session)
    for result in results:
        if in_full:
            explainer.add_history(result, by_day)
        if by:
            explainer.add_segments(result, by_value)
    return Results(
        revealed(results, declared),
        Scope("replica"),
        [session_result(k, s, snapshot.plan) for _, k, s in sorted(newest, reverse=True)],
    )
