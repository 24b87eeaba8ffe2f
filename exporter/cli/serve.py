import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from exporter.cli.options import config_option, loader_for, setting_options

if TYPE_CHECKING:
    from exporter.config.loader import ConfigLoader

_STOP_SECONDS = 4.5


@click.command()
@config_option
@setting_options()
def serve(config: Path | None, **flags: Any) -> None:
    """Run the sidecar: the page, the metrics and enrollment."""
    run_until_signalled(loader_for(config, flags))


def run_until_signalled(
    loader: "ConfigLoader", on_listening: Callable[[str], None] = lambda url: None
) -> None:
    from exporter.sidecar import Sidecar

    sidecar = Sidecar(loader)
    has_stopped = threading.Event()

    def enforce_stop() -> None:
        """A rule that hangs must not keep the pod from ending. The ledger is safe anyway."""
        if not has_stopped.wait(_STOP_SECONDS + sidecar.config.settings.linger_seconds):
            os._exit(1)

    def stop(*_: object) -> None:
        sidecar.stop()
        threading.Thread(target=enforce_stop, daemon=True).start()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(line_buffering=True)  # what on_sample prints is a log, too
    sidecar.run(on_listening)
    has_stopped.set()
