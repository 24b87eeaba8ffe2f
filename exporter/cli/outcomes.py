import os
import re
from collections import Counter
from typing import BinaryIO

import click

from exporter.errors import UserError
from exporter.text import printable


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "--to",
    "urls",
    metavar="URL",
    multiple=True,
    required=True,
    help="A sidecar. Each address that its name has gets the outcomes. Can be repeated.",
)
def outcomes(file: BinaryIO, urls: tuple[str, ...]) -> None:
    """Send a file of outcomes to running sidecars.

    FILE is a CSV with sessionId and a column for each outcome, or JSON lines. The token comes from
    AB_EXPORTER_TOKEN. The ids that no sidecar knew are printed.
    """
    from exporter.client.outcome_file import read_outcomes
    from exporter.client.outcome_sender import send_outcomes

    token = os.environ.get("AB_EXPORTER_TOKEN", "").strip()
    if not re.fullmatch(r"[ -~]*", token):
        raise UserError("AB_EXPORTER_TOKEN must hold one token, in ASCII")
    given = read_outcomes(file.read(), file.name)
    recorded, failures = send_outcomes(given, urls, token)
    names = Counter(outcome.name for outcome in given if outcome.session in recorded)
    each = ", ".join(f"{count:,} {name}" for name, count in names.items())
    click.echo(f"Recorded {names.total():,} of {len(given):,} outcomes: {each or 'none'}", err=True)
    if failures:
        raise UserError(
            "not every replica got the outcomes, so send the file again, which is harmless\n"
            + "\n".join(map(printable, sorted(failures)))
        )
    unknown = dict.fromkeys(o.session_id for o in given if o.session not in recorded)
    if unknown:
        click.echo(f"No replica knows these {len(unknown):,} sessions:", err=True)
        click.echo("\n".join(map(printable, unknown)))
    if unknown and not recorded:
        raise UserError("no id was known; check the ids, --to, and that the token has sees_all")
