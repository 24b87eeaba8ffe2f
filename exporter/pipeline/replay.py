"""Reads many logs to their end, on several cores when there is enough to read."""

from collections import deque
from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import chain, islice

from exporter.core.plan import Plan
from exporter.pipeline.children import HeldChildren
from exporter.pipeline.reader import Batch, BatchReader, Job, LogState
from exporter.sources.source import Source, with_folders

_BUDGET = 16 << 20
_BATCH_BYTES = 32 << 20
_MOST = 2500  # sessions in a batch, which bounds its memory
_SESSION_OVERHEAD = 32 << 10  # opening and folding a session takes as long as reading this much
_SAMPLED = 32


def replay(
    sources: Mapping[str, Source], plan: Plan, jobs: Iterable[Job], count: int, now: float
) -> Generator[Batch, None, None]:
    """Yields batches until every job is done. Commit each before taking the next."""
    waiting, folders = iter(jobs), with_folders(sources)
    first = list(islice(waiting, _SAMPLED))
    mean_bytes = _SESSION_OVERHEAD + _total_size(folders, first) // max(len(first), 1)
    batch_size = max(_BATCH_BYTES // mean_bytes, 1)
    waiting = chain(first, waiting)
    unfinished: deque[Job] = deque()
    remaining = count

    def next_jobs() -> list[Job]:
        nonlocal remaining
        if unfinished:
            return [unfinished.popleft()]
        # Each batch costs a commit, so they are large, but for the last, which workers share.
        jobs = list(islice(waiting, min(max(remaining // 4, batch_size), 4 * batch_size, _MOST)))
        remaining -= len(jobs)
        return jobs

    with ExitStack() as stack:
        batches: Iterable[Batch] = map(
            BatchReader(sources, plan, _BUDGET, now), iter(next_jobs, [])
        )
        # Traces are read through a database connection, which a worker cannot inherit.
        if count > 2 * batch_size and len(folders) == len(sources):
            # Slow to import, and small roots do without.
            from exporter.pipeline.workers import Workers

            if workers := stack.enter_context(Workers(sources, plan, _BUDGET, now)):
                batches = chain(workers.run(next_jobs), batches)
        held = HeldChildren()
        for batch in batches:
            yield held.without_children(batch)
            unfinished += (
                (u.key, u.session, []) for u in batch.updates if u.state is LogState.MORE
            )
    yield from held.batches()


def _total_size(sources: Mapping[str, Source], jobs: list[Job]) -> int:
    total = 0
    for key, *_ in jobs:
        with suppress(OSError):
            total += sources[key.source].end(key) if key.source in sources else 0
    return total
