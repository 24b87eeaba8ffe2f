import shutil
import sys
from typing import IO, TYPE_CHECKING, Any

import click

from exporter.cli.inputs import Inputs, input_options, load_inputs
from exporter.errors import UserError
from exporter.text import printable

if TYPE_CHECKING:
    from exporter.core.facts import SessionKey
    from exporter.core.session import Session
    from exporter.report.document import Results

_ROWS_IN_MEMORY_BYTES = 16 << 20


@click.command()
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
@click.option(
    "--by",
    metavar="KEY",
    help="Also compare within each segment: by channel, or an attribute listed under `segments`.",
)
@input_options
def report(form: str | None, sessions: bool, by: str | None, **flags: Any) -> None:
    """Compare each variant with its control, from logs or Prometheus."""
    if sessions and by is not None:
        raise UserError("--by breaks comparisons down, and --sessions prints none; leave one out")
    inputs = load_inputs(needs_logs=sessions or by is not None, **flags)
    if sessions:
        _print_sessions(inputs, form)
    else:
        _print(inputs.results(in_full=form == "json", by=by), form, by)


def _print(results: "Results", form: str | None, by: str | None) -> None:
    if form == "json":
        from msgspec import json

        click.echo(json.format(json.encode(results)))
    elif form == "csv":
        from exporter.report.spreadsheet import COMPARISON_COLUMNS, comparison_rows, csv_writer

        write = csv_writer(
            sys.stdout, ("segment", *COMPARISON_COLUMNS) if by else COMPARISON_COLUMNS
        )
        for row in comparison_rows(results.experiments):
            write(row)
        for experiment in results.experiments:
            for note in experiment.all_notes:
                click.echo(printable(f"{experiment.name}: {note}"), err=True)
    else:
        from exporter.report.layout import blocks
        from exporter.report.markup import markdown, terminal

        content = blocks(results.experiments, by)
        # With no terminal to ask, as in a pipe, each row stays on one line.
        width = shutil.get_terminal_size((sys.maxsize, 0)).columns
        click.echo(markdown(content) if form == "markdown" else terminal(content, width))


def _print_sessions(inputs: Inputs, form: str | None) -> None:
    from tempfile import SpooledTemporaryFile

    from msgspec import json

    from exporter.pipeline.once import fold_once
    from exporter.report.spreadsheet import SessionRows, csv_writer

    if form not in (None, "csv", "json"):
        raise UserError(f"--sessions has no {form} format; use --format csv or --format json")
    rows = SessionRows(inputs.config.declared)

    def write_json_lines(file: IO[bytes]) -> None:
        def write(key: "SessionKey", session: "Session") -> None:
            file.write(json.Encoder().encode_lines(rows.of(key, session)))

        fold_once(inputs.config, write, inputs.outcomes)

    if form == "json":
        write_json_lines(sys.stdout.buffer)
        return
    # The header names every outcome, which only the last session tells. So the rows wait on disk.
    with SpooledTemporaryFile(_ROWS_IN_MEMORY_BYTES) as waiting:
        write_json_lines(waiting)
        waiting.seek(0)
        write_row = csv_writer(sys.stdout, rows.columns)
        for line in waiting:
            write_row(json.decode(line))
