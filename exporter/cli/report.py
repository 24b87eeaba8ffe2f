from pathlib import Path
from typing import Any

import click

from exporter.cli.options import config_option, loader_for, setting_options

_MAX_SESSIONS = 200


@click.command()
@config_option
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
@setting_options(
    "state_root",
    "openhands_root",
    "data_dir",
    "max_line_bytes",
    "max_arms",
    "assignment_event",
    "assignment_experiment_field",
    "assignment_variant_field",
)
def report(config: Path | None, form: str, **flags: Any) -> None:
    """Fold the logs once, and print each arm's totals."""
    import heapq

    from msgspec import json, to_builtins

    from exporter.cli.text import printable
    from exporter.core.facts import SessionKey
    from exporter.core.fold import Session
    from exporter.report import fold_once
    from exporter.results.document import Results, experiment_results, session_result
    from exporter.status import Status

    status = Status()
    status.config = loader_for(config, flags).load()
    status.config.settings.require_root()
    newest: list[tuple[float, SessionKey, Session]] = []

    def keep(key: SessionKey, session: Session) -> None:
        push = heapq.heappush if len(newest) < _MAX_SESSIONS else heapq.heappushpop
        push(newest, (session.started, key, session))

    snapshot = fold_once(status, keep if form == "json" else None)
    experiments = experiment_results(snapshot, status.config.declared.experiments)
    if form == "json":
        sessions = [session_result(k, s, snapshot.plan) for _, k, s in sorted(newest, reverse=True)]
        click.echo(json.format(json.encode(Results(experiments, sessions))))
        return
    for experiment in experiments:
        click.echo(f"{printable(experiment.name)} ({experiment.skipped:,} skipped)")
        for variant in experiment.variants:
            totals = {"sessions": variant.sessions, **to_builtins(variant.metrics)}
            click.echo(f"  {printable(variant.key)}: {totals}")
