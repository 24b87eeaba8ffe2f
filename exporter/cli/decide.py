import sys
from typing import TYPE_CHECKING, Any

import click

from exporter.cli.inputs import input_options, load_inputs
from exporter.config.validation import suggestion
from exporter.errors import UserError
from exporter.text import printable

if TYPE_CHECKING:
    from exporter.report.document import ExperimentResult

_STOP, _NOT_YET = 3, 4


@click.command()
@click.argument("experiment")
@click.option("--variant", metavar="KEY", help="Decide on this variant alone.")
@click.option("--agent", metavar="NAME", help="Decide for this agent alone.")
@input_options
def decide(experiment: str, variant: str | None, agent: str | None, **flags: Any) -> None:
    """Say whether a variant should ship.

    It goes by the experiment's `decision`, and exits with 0 to ship, 3 to stop, and 4 to wait or
    when the data would mislead. Of several variants or agents, one that must stop gives 3, and 0
    needs them all to ship.
    """
    results = _chosen(load_inputs(**flags).results().experiments, experiment, agent)
    if not (decisions := [(e, d) for e in results for d in e.analysis.decisions]):
        raise UserError(
            f"{experiment!r} has no `decision`. Declare one in its file, such as "
            "`decision: {goal: costUsdPerSession}`, and give that folder as --config"
        )
    keys = list(dict.fromkeys(decision.variant for _, decision in decisions))
    if variant not in (None, *keys):
        raise UserError(f"--variant must be one that is compared with the control: {_listed(keys)}")
    decisions = [(e, d) for e, d in decisions if variant in (None, d.variant)]
    for result, decision in decisions:
        who = " / ".join(filter(None, (result.agent, decision.variant)))
        click.echo(printable(f"{who}: {decision.status}"))
        click.echo(printable(f"  {decision.text}"))
    for result in results:
        ended = [result.ended.text] if result.ended else []
        for note in (*ended, *result.analysis.notes, *result.all_notes):
            click.echo(printable(f"Note: {note}"), err=True)
    statuses = {decision.status for _, decision in decisions}
    sys.exit(0 if statuses == {"ship"} else _STOP if "stop" in statuses else _NOT_YET)


def _chosen(
    results: "list[ExperimentResult]", name: str, agent: str | None
) -> "list[ExperimentResult]":
    if not (named := [result for result in results if result.name == name]):
        names = list(dict.fromkeys(result.name for result in results))
        advice = suggestion(name, names) or f"; those found are: {_listed(names)}"
        raise UserError(f"there is no experiment {name!r}{advice}")
    if not (chosen := [result for result in named if agent in (None, result.agent or "")]):
        agents = [result.agent for result in named if result.agent]
        raise UserError(f"--agent must be one that has sessions in it: {_listed(agents)}")
    return chosen


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names)) or "none"
