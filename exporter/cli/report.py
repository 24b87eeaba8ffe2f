import shutil
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from exporter.cli.options import config_option, loader_for, setting_options
from exporter.errors import UserError
from exporter.text import printable

if TYPE_CHECKING:
    from exporter.config.loader import Config
    from exporter.core.facts import SessionKey
    from exporter.core.session import Session
    from exporter.report.document import Results

_FLEET_SECONDS = 120


@click.command()
@config_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json", "csv", "markdown"]),
    help="[default: table, or csv with --sessions]",
)
@click.option(
    "--sessions",
    is_flag=True,
    help="Print a row for each session in each experiment instead, as CSV or JSON lines.",
)
@setting_options(
    "state_root",
    "openhands_root",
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
def report(config: Path | None, form: str | None, sessions: bool, **flags: Any) -> None:
    """Compare each variant with its control, from the logs or from a fleet's Prometheus."""
    loaded = loader_for(config, flags).load()
    wants_logs = sessions or _is_typed("state_root") or _is_typed("openhands_root")
    if wants_logs and _is_typed("prometheus"):
        raise UserError(
            "--prometheus reads a fleet's sums and no logs, so it goes with neither --sessions "
            "nor a root; leave one out"
        )
    if (url := loaded.settings.prometheus) and not wants_logs:
        _print(_from_fleet(url, loaded), form)
        return
    loaded.settings.require_root()
    if sessions:
        _stream_sessions(loaded, form)
    else:
        _print(_from_logs(loaded, with_sessions=form == "json"), form)


def _is_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def _from_fleet(url: str, config: "Config") -> "Results":
    from exporter.fleet.credentials import prometheus_headers
    from exporter.fleet.replicas import Replicas
    from exporter.fleet.results import fleet_results
    from exporter.report.document import Results, revealed

    declared = config.declared
    replicas = Replicas(url, prometheus_headers(config.settings))
    experiments, scope = fleet_results(replicas.reports(_FLEET_SECONDS), declared, time.time())
    return Results(revealed(experiments, declared.experiments), scope, [])


def _from_logs(config: "Config", with_sessions: bool) -> "Results":
    import heapq

    from exporter.pipeline.once import fold_once
    from exporter.report.document import (
        Results,
        Scope,
        experiment_results,
        revealed,
        session_result,
    )

    newest: list[tuple[float, SessionKey, Session]] = []

    def keep(key: "SessionKey", session: "Session") -> None:
        has_room = len(newest) < config.settings.max_sessions
        (heapq.heappush if has_room else heapq.heappushpop)(newest, (session.started, key, session))

    snapshot = fold_once(config, keep if with_sessions else None)
    declared = config.declared.experiments
    return Results(
        revealed(experiment_results(snapshot, declared, time.time()), declared),
        Scope("replica"),
        [session_result(k, s, snapshot.plan) for _, k, s in sorted(newest, reverse=True)],
    )


def _print(results: "Results", form: str | None) -> None:
    if form == "json":
        from msgspec import json

        click.echo(json.format(json.encode(results)))
    elif form == "csv":
        from exporter.report.spreadsheet import COMPARISON_COLUMNS, comparison_rows, csv_writer

        write = csv_writer(sys.stdout, COMPARISON_COLUMNS)
        for row in comparison_rows(results.experiments):
            write(row)
        for experiment in results.experiments:
            for note in experiment.all_notes:
                click.echo(printable(f"{experiment.name}: {note}"), err=True)
    else:
        from exporter.report.layout import blocks
        from exporter.report.markup import markdown, terminal

        content = blocks(results.experiments)
        # With no terminal to ask, as in a pipe, each row stays on one line.
        width = shutil.get_terminal_size((sys.maxsize, 0)).columns
        click.echo(markdown(content) if form == "markdown" else terminal(content, width))


def _stream_sessions(config: "Config", form: str | None) -> None:
    from msgspec import json

    from exporter.pipeline.once import fold_once
    from exporter.report.spreadsheet import Row, SessionRows, csv_writer

    if form not in (None, "csv", "json"):
        raise UserError(f"--sessions has no {form} format; use --format csv or --format json")

    def json_line(row: Row) -> object:
        return sys.stdout.buffer.write(json.encode(row) + b"\n")

    rows = SessionRows(config.declared)

    @cache  # made on first use, so that no header comes before an error
    def writer() -> Callable[[Row], object]:
        return json_line if form == "json" else csv_writer(sys.stdout, rows.columns)

    def export(key: "SessionKey", session: "Session") -> None:
        for row in rows.of(key, session):
            writer()(row)

    fold_once(config, export)
    writer()  # with no session, there is still a header
