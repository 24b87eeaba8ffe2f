"""Times whole processes, and prints what was found as the rows of a table."""

import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Any

import psutil

from benchmarks import openhands_root, state_root
from tests.support.process import ENVIRONMENT, Served

EXPORTER = [str(Path(sys.executable).with_name("ab-exporter"))]


@dataclass
class Bench:
    folder: Path
    seed: int
    scale: float
    runs: int
    seconds: int
    _roots: dict[Path, state_root.Totals] = field(default_factory=dict)

    def sized(self, usual: int) -> int:
        return round(usual * self.scale)

    def root(
        self, profile: str, sessions: int | None = None, experiments: int = 2
    ) -> tuple[Path, state_root.Totals]:
        """A state root, written on first use, and its true totals."""
        shape = state_root.PROFILES[profile]
        shape = shape._replace(sessions=self.sized(sessions or shape.sessions))
        root = self.folder / f"{profile}-{shape.sessions}-{experiments}"
        if root not in self._roots:
            self._roots[root] = state_root.write(root, shape, self.seed, experiments)
        return root, self._roots[root]

    def conversations(self) -> tuple[Path, state_root.Totals]:
        """An OpenHands root, likewise."""
        if (root := self.folder / "openhands") not in self._roots:
            arms = openhands_root.write(root, self.sized(10_000), self.seed)
            os.sync()  # or writing it back would disturb the first timings
            self._roots[root] = {(openhands_root.EXPERIMENT, key): arm for key, arm in arms.items()}
        return root, self._roots[root]

    def side_by_side(self, **contenders: Callable[[], float]) -> dict[str, float]:
        """The median of each. They take turns, so that the machine's moods touch all alike."""
        seconds = {name: [] for name in contenders}
        for _ in range(self.runs):
            next(iter(contenders.values()))()  # brings the input back into the page cache
            for name, run in contenders.items():
                seconds[name].append(run())
        return {name: statistics.median(taken) for name, taken in seconds.items()}


def command(
    *arguments: object,
    check: Callable[[str], None] | None = None,
    statuses: tuple[int, ...] = (0,),
    **options: Any,
) -> Any:
    """A function that runs this, checks its output, and gives the seconds that it took."""
    run = partial(subprocess.run, capture_output=True, text=True, env=ENVIRONMENT, **options)

    def timed() -> float:
        started = time.perf_counter()
        done = run(list(map(str, arguments)))
        seconds = time.perf_counter() - started
        assert done.returncode in statuses, done.stderr
        if check:
            check(done.stdout)
        return seconds

    return timed


@contextmanager
def serving(root: Path, data: Path, *flags: object, **options: Any) -> Iterator[Served]:
    folders = (
        "--openhands-root" if root.name == "openhands" else "--state-root",
        root,
        "--data-dir",
        data,
    )
    served = Served("serve", *folders, *flags, command=EXPORTER, **options)
    try:
        yield served
    finally:
        served.stop()


def peak_megabytes(run: Callable[[], object]) -> float:
    """Of all the processes that `run` starts, together, with each shared page counted once."""
    done, sizes = Event(), [0]

    def sample() -> None:
        while not done.wait(0.02):
            with suppress(psutil.Error):
                processes = psutil.Process().children(recursive=True)
                sizes.append(sum(process.memory_full_info().pss for process in processes))

    (sampler := Thread(target=sample)).start()
    try:
        run()
    finally:
        done.set()
        sampler.join()
    return max(sizes) / 1e6


def cpu_seconds(served: Served) -> float:
    return sum(psutil.Process(served.process.pid).cpu_times()[:2])


def core_share(served: Served, seconds: int) -> float:
    """With a scrape every ten seconds."""
    before, started = cpu_seconds(served), time.monotonic()
    for _ in range(math.ceil(seconds / 10)):
        served.get("/metrics")
        time.sleep(10)
    return (cpu_seconds(served) - before) / (time.monotonic() - started)


def p99(values: list[float]) -> float:
    return sorted(values)[math.ceil(0.99 * len(values)) - 1]


def row(what: str, found: str) -> None:
    print(f"| {what} | {found} |", flush=True)
