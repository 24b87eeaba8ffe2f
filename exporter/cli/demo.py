import signal
import threading
from pathlib import Path
from typing import Any

import click

from exporter.cli.options import config_option, loader_for, setting_options
from exporter.cli.serve import run_until_signalled
from exporter.demo import CONFIG, HISTORY_SEED, LIVE_SEED, PAST_SESSIONS


@click.command()
@config_option
@setting_options("listen")
@click.option(
    "--sessions",
    type=click.IntRange(0),
    default=PAST_SESSIONS,
    show_default=True,
    help="How many past sessions to start with.",
)
@click.option(
    "--agent-only",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Run only the simulated agent, with no past sessions, on this state root.",
)
def demo(config: Path | None, sessions: int, agent_only: Path | None, **flags: Any) -> None:
    """Run a simulated agent and the sidecar, in a temporary folder."""
    from tempfile import TemporaryDirectory

    from exporter.demo.agent import run_live, write_history

    config, stopped = config or CONFIG, threading.Event()
    if agent_only:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            run_live(agent_only, config, stopped.wait)
        except KeyboardInterrupt:
            return
    with TemporaryDirectory(prefix="ab-exporter-demo-") as folder:
        root = Path(folder, "state")
        ours = {"state_root": str(root), "data_dir": f"{folder}/data", "dev": True}
        loader = loader_for(config, flags | ours)
        _ = loader.settings().address  # a mistake in it need not wait for the history
        click.echo(f"Simulating an agent in {root}. Press Ctrl-C to stop.", err=True)
        write_history(root, config, sessions, HISTORY_SEED)
        agent = threading.Thread(target=run_live, args=(root, config, stopped.wait, LIVE_SEED))
        agent.start()
        try:
            run_until_signalled(loader, _point_to_page)
        finally:
            stopped.set()
            agent.join()


def _point_to_page(url: str) -> None:
    page = url.replace("//0.0.0.0:", "//localhost:").replace("//[::]:", "//localhost:")
    click.echo(f"The results are at {page}/", err=True)
