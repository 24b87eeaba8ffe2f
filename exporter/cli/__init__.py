"""The `ab-exporter` command. Each subcommand imports what it needs, so `--help` is quick."""

import gc
import logging
from typing import Any

import click

from exporter.cli.config import info, validate
from exporter.cli.decide import decide
from exporter.cli.demo import demo
from exporter.cli.outcomes import outcomes
from exporter.cli.report import report
from exporter.cli.samples import samples
from exporter.cli.serve import serve
from exporter.errors import UserError
from exporter.version import __version__


class _Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise _Mistake(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[serve, report, decide, outcomes, samples, validate, info, demo],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="ab-exporter")
@click.pass_context
def main(context: click.Context) -> None:
    """A/B tests for live AI agents that say whether a change should ship."""
    gc.set_threshold(50_000)  # a replay makes millions of objects, and next to no cycles
    is_service = context.invoked_subcommand in ("serve", "demo")
    stamp = "%(asctime)s " if is_service else ""
    logging.basicConfig(format=f"{stamp}%(levelname)s %(message)s", force=True)
    logging.getLogger("exporter").setLevel(logging.INFO)
