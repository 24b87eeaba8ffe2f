"""Feeds each experiment's `on_sample` from the ledger, in order, on a thread of its own."""

import threading
import time
from collections.abc import Callable, Coroutine, Mapping

from exporter.config.experiment import Experiment
from exporter.core.bridge import Sample
from exporter.core.problems import Failed, type_and_place
from exporter.ledger.database import Damaged, Unavailable
from exporter.ledger.schema import LedgerMetadata
from exporter.ledger.view import LedgerView
from exporter.problem_log import Clock, ProblemLog

_HANGING_SECONDS = 30


class Callbacks:
    """Outlives each opening of the ledger. On a full disk, only it knows how far each feed came."""

    def __init__(self, problems: ProblemLog, clock: Clock) -> None:
        self._problems = problems
        self._clock = clock
        self._feeds: dict[str, _Feed] = {}
        self._closed_at: dict[str, dict[str, int]] = {}  # the positions, by the ledger's id
        self._ledger = ""

    @property
    def calling_since(self) -> float | None:
        """When the oldest running call began."""
        return min(filter(None, (f.calling_since for f in self._feeds.values())), default=None)

    def follow(
        self, experiments: Mapping[str, Experiment], view: LedgerView, metadata: LedgerMetadata
    ) -> dict[str, int]:
        """Starts and stops feeds as the config says, and returns how far each has come."""
        delivered = metadata.delivered | self._closed_at.get(metadata.id, {})
        self._ledger, self._closed_at = metadata.id, {}
        wanted = {name: e.on_sample for name, e in experiments.items() if e.on_sample}
        for name in self._feeds.keys() - wanted.keys():
            self._feeds.pop(name).stop()
        for name, callback in wanted.items():
            if name not in self._feeds:
                # A new callback starts from now, and a known one from where it was.
                position = delivered.get(name, metadata.last_sample)
                feed = _Feed(name, callback, position, view, self._problems, self._clock)
                self._feeds[name] = feed
            self._feeds[name].callback = callback
        self.offer(metadata.last_sample)
        self._report_hanging()
        return self.positions()

    def offer(self, last_sample: int) -> None:
        for feed in self._feeds.values():
            feed.offer(last_sample)

    def positions(self) -> dict[str, int]:
        return {name: feed.position for name, feed in self._feeds.items()}

    def finish(self, timeout: float) -> None:
        """Gives the feeds a moment to take what was offered, and stops them."""
        deadline = time.monotonic() + timeout
        for feed in self._feeds.values():
            feed.finish(deadline)
        for feed in self._feeds.values():
            feed.stop()

    def close(self) -> None:
        """Call it before the ledger's view is closed."""
        self.finish(0)
        if self._feeds:
            self._closed_at, self._feeds = {self._ledger: self.positions()}, {}

    def _report_hanging(self) -> None:
        for feed in self._feeds.values():
            since = feed.calling_since
            if since and self._clock() - since > _HANGING_SECONDS and feed.reported != since:
                feed.reported = since
                self._problems.report(Failed.on_sample, f"{feed.experiment} has hung for 30 s")


class _Feed:
    def __init__(
        self,
        experiment: str,
        callback: Callable[[Sample], object],
        position: int,
        view: LedgerView,
        problems: ProblemLog,
        clock: Clock,
    ) -> None:
        self.experiment = experiment
        self.callback = callback
        self.position = self._offered = position
        self.calling_since: float | None = None
        self.reported: float | None = None
        self._view = view
        self._problems = problems
        self._clock = clock
        self._is_stopped = False
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name=f"on_sample {experiment}", daemon=True).start()

    def offer(self, last_sample: int) -> None:
        if last_sample > self.position:
            with self._changed:
                self._offered = last_sample
                self._changed.notify_all()

    def finish(self, deadline: float) -> None:
        with self._changed:
            timeout = max(deadline - time.monotonic(), 0)
            self._changed.wait_for(lambda: self.position >= self._offered, timeout)

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._changed.notify_all()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._is_stopped or self._offered > self.position)
                offered = self._offered
            if self._is_stopped:
                return
            try:
                self._deliver_page(offered)
            except (Damaged, Unavailable):
                self._offered = self.position  # until the next offer

    def _deliver_page(self, offered: int) -> None:
        page = self._view.samples(self.position, self.experiment)
        for sequence, text in page:
            if self._is_stopped:
                return
            self._call(self._view.decode_sample(text))
            self.position = sequence
        if not page:
            self.position = offered

    def _call(self, sample: Sample) -> None:
        self.calling_since = self._clock()
        try:
            _run_to_its_end(self.callback(sample))
        except BaseException as error:  # anything less could end this thread unnoticed
            where = f"{self.experiment} raised {type_and_place(error)} on sample {sample.id}"
            self._problems.report(Failed.on_sample, where)
        self.calling_since = None


def _run_to_its_end(result: object) -> None:
    if isinstance(result, Coroutine):
        import asyncio  # memory that only an `async def` callback need pay for

        asyncio.run(result)
