"""Replays, beside DuckDB, mtail and just reading the files. Every run's totals are checked."""

import json
import math
import shutil
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import openhands_root
from benchmarks.measure import EXPORTER, Bench, command, peak_megabytes, row, serving
from benchmarks.state_root import PROFILES, Totals
from tests.support.logs import Log
from tests.support.scrape import Scrape

PEERS = Path(__file__).with_name("peers")
ON_FOUR_WORKERS = """
from exporter.pipeline import workers
workers.usable_cores = lambda: 4
import exporter.__main__
"""
DAMAGE = {
    "a lone surrogate": lambda line: line.replace(b"HERE", rb"\ud83d"),
    "NaN and invalid UTF-8": lambda line: line.replace(b'HERE"', b'\xff","score":NaN'),
    "a stump before the event": lambda line: line[:40] + line.replace(b"HERE", rb"\\ \""),
}


def against_duckdb(bench: Bench) -> None:
    for name in PROFILES:
        root, totals = bench.root(name)
        _beside_report(bench, name, DuckDB=duckdb(root, totals))


def against_mtail(bench: Bench) -> None:
    for name in ("streaming", "terse"):  # it holds a descriptor for each file
        root, totals = bench.root(name)
        _beside_report(bench, name, mtail=mtail(root, totals, bench.folder))


def first_start(bench: Bench) -> None:
    for name in PROFILES:
        root, totals = bench.root(name)
        serve = partial(first_replay, root, bench.folder / "data", totals)
        what = _beside_report(bench, name, serve=serve, reading=only_read(_logs(root)))
        for ours, run in (
            ("report", report("--state-root", root, totals=totals)),
            ("serve", serve),
        ):
            row(f"{what}: {ours}, peak memory", f"{peak_megabytes(run):.0f} MB")


def in_many_experiments(bench: Bench) -> None:
    runs = {}
    for name, count in (("one", 1), ("twenty", 20)):
        root, totals = bench.root("many", experiments=count)
        runs[name] = report("--state-root", root, totals=totals)
    one, twenty = bench.side_by_side(**runs).values()
    what = f"{bench.sized(100_000):,} many: report in 20 experiments"
    row(what, f"{twenty:.2f} s, {twenty / one:.2f}x the {one:.2f} s for one")


def _beside_report(bench: Bench, profile: str, **others: Callable[[], float]) -> str:
    root, totals = bench.root(profile)
    seconds = bench.side_by_side(report=report("--state-root", root, totals=totals), **others)
    logs = _logs(root)
    what = f"{len(logs):,} {profile}, {sum(log.stat().st_size for log in logs) / 1e6:,.0f} MB"
    for contender, taken in seconds.items():
        row(f"{what}: {contender}", f"{taken:.2f} s, {taken / seconds['report']:.2f}x report")
    return what


def _logs(root: Path) -> list[Path]:
    return list(root.glob("sessions/*/events.ndjson"))


def openhands(bench: Bench) -> None:
    (root, totals), count = bench.conversations(), bench.sized(10_000)
    ours = report("--openhands-root", root, totals=totals)
    seconds = bench.side_by_side(report=ours, reading=only_read(openhands_root.needed_files(root)))
    taken, floor = seconds.values()
    row(
        f"{count:,} OpenHands conversations: report", f"{taken:.2f} s, {taken / floor:.2f}x reading"
    )
    row(f"{count:,} OpenHands conversations: peak memory", f"{peak_megabytes(ours):.0f} MB")


def damaged_lines(bench: Bench) -> None:
    root, size = bench.folder / "damaged", bench.sized(60 << 20)
    totals = {("exp", "a"): Counter(sessions=8, turns=8, toolCalls=8)}
    check = partial(check_results, totals=totals)
    flags = ("report", "--state-root", root, "--format", "json")
    for name, damage in DAMAGE.items():
        for number in range(8):
            log = Log(root, f"ses_{number}").start()
            line = log.line("action.result", {"output": "x" * size + "😀 HERE"})
            log.append(damage(line)).turn(tools=0)
        peak = peak_megabytes(command(sys.executable, "-c", ON_FOUR_WORKERS, *flags, check=check))
        row(f"Eight {size >> 20} MiB lines with {name}, four workers", f"{peak:.0f} MB")
        shutil.rmtree(root)


def report(*flags, totals: Totals):
    check = partial(check_results, totals=totals)
    return command(*EXPORTER, "report", *flags, "--format", "json", check=check)


def check_results(document: str | bytes, totals: Totals) -> None:
    found = {
        (experiment["name"], arm["key"]): arm["metrics"] | {"sessions": arm["sessions"]}
        for experiment in json.loads(document)["experiments"]
        for arm in experiment["variants"]
    }
    compare(found, totals)


def first_replay(root: Path, data: Path, totals: Totals) -> float:
    shutil.rmtree(data, ignore_errors=True)
    started = time.perf_counter()
    with serving(root, data) as served:
        served.ready()
        seconds = time.perf_counter() - started
        assert served.scrape()("turns_total") == sum(arm["turns"] for arm in totals.values())
        check_results(served.get("/v1/abs")[1], totals)
    return seconds


def duckdb(root: Path, totals: Totals):
    def check(output: str) -> None:
        compare({(arm["experiment"], arm["variant"]): arm for arm in json.loads(output)}, totals)

    return command(sys.executable, PEERS / "in_duckdb.py", root, check=check)


def mtail(root: Path, totals: Totals, log_folder: Path):
    def check(output: str) -> None:
        found = defaultdict(dict)
        for sample in Scrape(output).samples:
            if variant := sample.labels.get("variant"):
                found["exp-0", variant][sample.name.removesuffix("_total")] = sample.value
        compare(found, {key: totals[key] for key in totals if key[0] == "exp-0"}, "wallTimeMs")

    inputs = ("-progs", PEERS, "-logs", root / "sessions/*/events.ndjson", "-log_dir", log_folder)
    once = ("-one_shot", "-one_shot_format", "prometheus", "-address", "127.0.0.1", "-port", 0)
    return command("mtail", *inputs, *once, check=check)


def only_read(paths):
    return command(sys.executable, PEERS / "only_read.py", input="\n".join(map(str, paths)))


def compare(found, totals: Totals, *excepted: str) -> None:
    assert found.keys() == totals.keys()
    for arm, expected in totals.items():
        for name in expected.keys() - excepted:
            assert math.isclose(found[arm][name], expected[name], rel_tol=1e-11), (arm, name)
