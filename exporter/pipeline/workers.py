"""Worker processes for a large replay. They yield to the agent, and never outlive their parent."""

import gc
import math
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Self, cast

from msgspec import json, structs

from exporter.core.bridge import Arm
from exporter.core.plan import Plan
from exporter.pipeline.reader import Batch, BatchReader, Job, Update
from exporter.sources.source import Source

MAX_WORKERS = 4
_CGROUP = Path("/sys/fs/cgroup")
_decode_bulk = json.Decoder(tuple[list[Update], list[Arm]]).decode


def usable_cores(cgroup: Path = _CGROUP) -> int:
    """The cores that this process may use, within its container's CPU limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / n).read_text() for n in names).split())
            if quota > 0:
                return max(min(cores or 1, math.floor(quota / period)), 1)
    return cores or 1


class Workers:
    """False when there is only one core to use."""

    def __init__(self, sources: Mapping[str, Source], plan: Plan, budget: int, now: float) -> None:
        self._read = BatchReader(sources, plan, budget, now)
        self._processes: dict[Connection, multiprocessing.process.BaseProcess] = {}

    def __enter__(self) -> Self:
        # Forked, so that they hold the very rules that we do, lambdas included.
        context = multiprocessing.get_context("fork")
        cores = min(usable_cores(), MAX_WORKERS)
        for _ in range(cores if cores > 1 else 0):
            ours, theirs = context.Pipe()
            process = context.Process(target=self._serve, args=(theirs, ours), daemon=True)
            process.start()
            theirs.close()
            self._processes[ours] = process
        return self

    def __exit__(self, *_: object) -> None:
        for pipe, process in self._processes.items():
            process.kill()
            pipe.close()
        for process in self._processes.values():
            process.join()

    def __bool__(self) -> bool:
        return bool(self._processes)

    def run(self, next_jobs: Callable[[], list[Job]]) -> Iterator[Batch]:
        """Ends when `next_jobs` has no more, or when no worker is left."""
        idle = list(self._processes)
        busy: dict[Any, list[Job]] = {}

        def hand_out() -> None:
            while idle and (jobs := next_jobs()):
                busy[pipe := idle.pop()] = jobs
                with suppress(OSError):
                    pipe.send(jobs)

        hand_out()
        while busy:
            pipe = cast(Connection, wait(busy)[0])
            jobs = busy.pop(pipe)
            try:
                bulk, batch = pipe.recv()
                batch.updates, batch.deltas = _decode_bulk(bulk)
                for update in batch.updates:  # or one kept session would keep all their JSON
                    update.session.cursor = update.session.cursor.copy()
                idle.append(pipe)
            except (EOFError, OSError):  # killed, perhaps for want of memory
                batch = self._read(jobs)
            hand_out()
            yield batch
            hand_out()

    def _serve(self, pipe: Connection, parents_end: Connection) -> None:
        for other in (parents_end, *self._processes):
            other.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.nice(10)
        gc.freeze()  # or each collection would copy the parent's pages
        with suppress(EOFError, OSError):
            while True:
                batch = self._read(pipe.recv())
                bulk = json.encode((batch.updates, batch.deltas))  # quicker than pickle
                pipe.send((bulk, structs.replace(batch, updates=[], deltas=[])))
