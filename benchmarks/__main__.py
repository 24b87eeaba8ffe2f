"""Runs the benchmarks on inputs that it generates. All of them need 14 GB of space."""

import compileall
import resource
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import exporter
from benchmarks import client, features, outcomes, replays, results, running, traces
from benchmarks.measure import Bench

# Those that add to the roots come last.
PARTS = {
    "duckdb": replays.against_duckdb,
    "mtail": replays.against_mtail,
    "first-start": replays.first_start,
    "experiments": replays.in_many_experiments,
    "openhands": replays.openhands,
    "damaged": replays.damaged_lines,
    "start-up": features.start_up,
    "rules": features.rules,
    "samples": features.samples,
    "catch-up": features.catch_up,
    "series": features.at_the_series_limit,
    "outcomes": outcomes.from_a_file,
    "traces": traces.at_full_speed_and_steadily,
    "client": client.imports_and_turns,
    "commands": results.commands,
    "fleet": results.fleet,
    "restart": running.restart,
    "idle": running.idle,
    "load": running.under_load,
    "freshness": running.freshness,
    "routes": results.routes,
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--seed", default=2027, show_default=True)
@click.option("--scale", default=1.0, show_default=True, help="Multiplies each input's size.")
@click.option("--runs", default=5, show_default=True, help="How many runs a median is of.")
@click.option("--seconds", default=60, show_default=True, help="How long CPU use is watched for.")
def main(parts: tuple[str, ...], seed: int, scale: float, runs: int, seconds: int) -> None:
    compileall.compile_dir(Path(exporter.__file__).parent, quiet=1)  # as an install does
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # for mtail
    print("| What | Measured |\n|---|---|")
    with TemporaryDirectory(prefix="ab-exporter-bench-") as folder:
        bench = Bench(Path(folder), seed, scale, runs, seconds)
        for name, part in PARTS.items():
            if name in parts or not parts:
                part(bench)


main()
