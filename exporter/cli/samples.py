import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from exporter.cli.options import config_option, loader_for, setting_options
from exporter.config.settings import Settings, default_data_home
from exporter.errors import UserError

_POLL_SECONDS = 0.2


@click.command()
@config_option
@setting_options("data_dir", "state_root", "openhands_root", "traces")
@click.option("--after", metavar="ID", help="Start after the sample with this id.")
@click.option("--follow", is_flag=True, help="Keep printing samples as they are stored.")
def samples(config: Path | None, after: str | None, follow: bool, **flags: Any) -> None:
    """Print each session's totals after each turn, as JSON lines."""
    from exporter.ledger.database import Damaged, Unavailable
    from exporter.ledger.schema import FILE

    path = _data_folder(loader_for(config, flags).settings()) / FILE
    if not path.exists():
        raise UserError(f"there is no ledger at {path}; give --data-dir as you do to serve")
    position = _parse_id(after) if after else ("", 0)
    while True:
        try:
            for last, lines in _pages(path, position):
                click.echo(lines.encode())
                position = last
        except (Damaged, Unavailable) as error:
            if not follow:
                raise UserError(f"cannot read the ledger: {error}") from None
        if not follow:
            return
        time.sleep(_POLL_SECONDS)


def _pages(path: Path, position: tuple[str, int]) -> Iterator[tuple[tuple[str, int], str]]:
    """Opens the ledger anew, because a rebuilt one is another file, and all its samples are new."""
    from exporter.ledger.view import LedgerView

    with closing(LedgerView(path)) as view:
        if ledger := view.ledger_id():
            sequence = position[1] if position[0] == ledger else 0
            while page := view.samples(sequence):
                sequence = page[-1][0]
                yield (ledger, sequence), "\n".join(text for _, text in page)


def _parse_id(text: str) -> tuple[str, int]:
    ledger, _, sequence = text.rpartition("-")
    if not (ledger and sequence.isdecimal() and len(sequence) < 19):
        raise UserError(f"--after: {text!r} is not a sample's id, such as 3fa9c2d1-0000000042")
    return ledger, int(sequence)


def _data_folder(settings: Settings) -> Path:
    from exporter.ledger.schema import FILE

    if settings.data_dir or settings.has_source:
        return settings.data_folder()
    found = list(default_data_home().glob(f"*/{FILE}"))
    if len(found) != 1:
        raise UserError("say which ledger to read, with --data-dir or --state-root")
    return found[0].parent
