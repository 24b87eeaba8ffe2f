"""Has the first release write a data folder, and checks and times its upgrade by today's code.

Run it in a git checkout, with `python -m benchmarks.upgrade`.
"""

import json
import random
import shutil
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from pytest import approx

from benchmarks.measure import cpu_seconds, row
from tests.support.logs import START, Log
from tests.support.process import Served, eventually, run
from tests.support.rig import Folders

RELEASE = "78634f6"
TODAY = Path(__file__).parents[1]
TOKEN = "benchmark"
YAML = """
variants: {a: {}, b: {}}
split: {by: session_hash}
derive: {score: {event: scored, value: data.score}}
"""
PYTHON = """
from exporter import define_ab
rule = {"event": "action.result", "value": lambda event: WEIGHT}
experiment = define_ab(variants={"a": {}, "b": {}}, derive={"calls": rule})
"""


def unpack_release(folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", RELEASE, "exporter"], cwd=TODAY)
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


@contextmanager
def serving(code: Path, folders: Folders, data: Path) -> Iterator[Served]:
    """`python -m exporter` runs the package in its working directory."""
    paths = "--state-root", folders.root, "--config", folders.config, "--data-dir", data
    served = Served("serve", *paths, env={"AB_EXPORTER_TOKEN": TOKEN}, cwd=code)
    try:
        yield served
    finally:
        served.stop()


def ready(served: Served) -> Served:
    eventually(lambda: "ready: " in served.output or served.process.poll() is not None, 600)
    return served.ready()


def call(served: Served, path: str, body: object = None) -> dict:
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    status, answer, _ = served.get(path, body and json.dumps(body).encode(), headers)
    assert status == 200, answer
    return json.loads(answer)


def write_session(folders: Folders, name: str, rng: random.Random, *, assigned: bool = True) -> Log:
    log = folders.log(name, start=START + timedelta(rng.randrange(60)))
    arms = {"exp": rng.choice(["a", "b", None]), "coded": rng.choice("ab")}
    lines = [log.opening(arms if assigned else {})]
    for _ in range(rng.randint(1, 3)):
        lines.append(log.line("scored", {"score": rng.uniform(-1, 2)}))
        status = rng.choice([None] * 8 + ["error", "cancelled"])
        cost = rng.choice([None, *[rng.random()] * 9])
        lines += log.turn_lines(rng.randint(0, 3), rng.random() < 0.2, status, cost)
    if rng.random() < 0.05:
        lines += log.turn_lines()[:-1]
    return log.append(*lines)


def ends_in_mid_turn(log: Log) -> bool:
    return json.loads(log.path.read_bytes().splitlines()[-1])["type"] == "action.result"


def live_a_while(release: Path, folders: Folders, sessions: int, rng: random.Random) -> dict:
    """Leaves a data folder of the release, and returns what the release shows of it."""
    folders.declare(YAML)
    folders.declare(PYTHON.replace("WEIGHT", "1"), "coded.py")
    logs = [write_session(folders, f"ses_{number}", rng).idle() for number in range(100)]
    with serving(release, folders, folders.data) as served:
        ready(served)
    folders.declare(PYTHON.replace("WEIGHT", "2.5"), "coded.py")
    with serving(release, folders, folders.data) as served:
        ready(served).shows("ab_exporter_recounting", 0)
        for number in range(40):  # half of them never get a log
            call(served, "/v1/enrollments", {"sessionId": f"enrolled_{number}"})
            if number % 2:
                logs.append(write_session(folders, f"enrolled_{number}", rng, assigned=False))
    logs += (write_session(folders, f"ses_{n}", rng).idle() for n in range(100, sessions))
    with serving(release, folders, folders.data) as served:
        ready(served)
    # The upgrade closes a deleted log's open turn, which changes figures on purpose.
    ended = [log for log in logs if not ends_in_mid_turn(log)]
    for log in rng.sample(ended, len(logs) // 2):
        shutil.rmtree(log.path.parent)
    with serving(release, folders, folders.data) as served:
        shown = observe(release, ready(served), folders.data)
    assert shown["samples"]
    assert any(("revision", "2") in labels for _, labels in shown["series"])
    return shown


def observe(code: Path, served: Served, data: Path) -> dict:
    """All that an upgrade must keep. Each series has the `ledger` label."""
    series = served.scrape().arm_series()
    results = call(served, "/v1/abs")
    asked = ({"sessionId": f"enrolled_{number}"} for number in range(40))
    samples = run("samples", "--data-dir", data, cwd=code, check=True).stdout
    return {
        "series": {key: n for key, n in series.items() if key[0] != "agent_ab_analysis_info"},
        "means": {
            (experiment["name"], arm["variant"], metric): mean
            for experiment in results["experiments"]
            for arm in experiment["analysis"]["arms"]
            for metric, mean in arm["means"].items()
        },
        "arms": {
            (session["sessionId"], arm["experiment"]): arm["variant"]
            for session in results["sessions"]
            for arm in session["abs"]
        },
        "enrollments": {
            request["sessionId"]: call(served, "/v1/enrollments", request)["abs"]
            for request in asked
        },
        "samples": dict(enumerate(samples.splitlines())),
    }


def check(served: Served, data: Path, before: dict) -> None:
    """Today's code may show more than the release did, but nothing else."""
    after = observe(TODAY, ready(served), data)
    for part, found in after.items():
        values = before[part]
        if part == "means":  # the order of two divisions may move the last digit
            values = {key: approx(mean, rel=1e-12) for key, mean in values.items()}
        wrong = {k: (v, found.get(k)) for k, v in values.items() if found.get(k, ...) != v}
        assert not wrong, f"{len(wrong)} {part} differ, such as {list(wrong.items())[:5]}"
    assert len(after["samples"]) == len(before["samples"])
    assert not served.scrape().errors(), served.output


@contextmanager
def copy_of(folders: Folders) -> Iterator[Path]:
    copy = shutil.copytree(folders.data, folders.data.with_name("copy"))
    try:
        yield copy
    finally:
        shutil.rmtree(copy)


def format_of(data: Path) -> int:
    with closing(sqlite3.connect(f"{(data / 'ledger.sqlite').as_uri()}?mode=ro", uri=True)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def time_upgrade(folders: Folders, before: dict) -> float:
    """Returns how long it took from the first word of the upgrade until the sidecar was ready."""
    with copy_of(folders) as data:
        started = time.monotonic()
        with serving(TODAY, folders, data) as served:
            served.logged("upgrading ")
            began = time.monotonic()
            ready(served)
            ended = time.monotonic()
            row("Upgrade, until ready", f"{ended - started:.1f} s, {cpu_seconds(served):.1f} s CPU")
            check(served, data, before)
        started = time.monotonic()
        with serving(TODAY, folders, data) as served:
            ready(served)
            seconds = time.monotonic() - started
            row("The next start", f"{seconds:.1f} s, {cpu_seconds(served):.1f} s CPU")
    return ended - began


def kill_upgrade(folders: Folders, before: dict, delay: float) -> int:
    """Returns the format that the kill left."""
    with copy_of(folders) as data:
        with serving(TODAY, folders, data) as served:
            served.logged("upgrading ")
            time.sleep(delay)
            served.kill()
        left = format_of(data)
        with serving(TODAY, folders, data) as served:
            check(served, data, before)
    return left


@click.command(help=__doc__)
@click.option("--sessions", default=100_000, show_default=True)
@click.option("--kills", default=10, show_default=True)
@click.option("--seed", default=2027, show_default=True)
def main(sessions: int, kills: int, seed: int) -> None:
    rng = random.Random(seed)
    print("| What | Measured |\n|---|---|")
    with TemporaryDirectory(prefix="ab-exporter-upgrade-") as base:
        folders = Folders(Path(base))
        before = live_a_while(unpack_release(Path(base, "release")), folders, sessions, rng)
        assert format_of(folders.data) == 1
        seconds = time_upgrade(folders, before)
        row("The same after it", ", ".join(f"{len(v):,} {part}" for part, v in before.items()))
        left = Counter(kill_upgrade(folders, before, rng.uniform(0, seconds)) for _ in range(kills))
        for version, count in sorted(left.items()):
            row(f"Kills that left format {version}, and then the same", str(count))


if __name__ == "__main__":
    main()
