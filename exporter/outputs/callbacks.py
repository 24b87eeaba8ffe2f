"""Feeds each experiment's `on_sample` from the ledger, in order, on a thread of its own."""

import threading
import time
from collections.abc import Coroutine

from exporter.core.bridge import Sample
from exporter.core.problems import Failed, type_and_place
from exporter.ledger.database import Damaged, Unavailable
from exporter.ledger.schema import LedgerMetadata
from exporter.ledger.view import LedgerView
from exporter.status import Status

_HANGING_SECONDS = 30


class Callbacks:
    def __init__(self, view: LedgerView, status: Status) -> None:
        self._view = view
        self._status = status
        self._feeds: dict[str, _Feed] = {}

    def follow(self, metadata: LedgerMetadata) -> dict[str, int]:
        """Starts and stops feeds as the config says, and returns how far each has come."""
        experiments = self._status.config.declared.experiments
        wanted = {name for name, experiment in experiments.items() if experiment.on_sample}
        for name in self._feeds.keys() - wanted:
            self._feeds.pop(name).stop()
        for name in wanted - self._feeds.keys():
            # A new callback starts from now, and a known one from where it was.
            position = metadata.delivered.get(name, metadata.last_sample)
            self._feeds[name] = _Feed(name, position, self._view, self._status)
        self.offer(metadata.last_sample)
        self._report_hanging()
        return self.positions()

    def offer(self, last_sample: int) -> None:
        for feed in self._feeds.values():
            feed.offer(last_sample)

    def positions(self) -> dict[str, int]:
        return {name: feed.position for name, feed in self._feeds.items()}

    def close(self, timeout: float = 0) -> None:
        deadline = time.monotonic() + timeout
        for feed in self._feeds.values():
            feed.finish(deadline)
        for feed in self._feeds.values():
            feed.stop()

    def _report_hanging(self) -> None:
        calls = {feed: since for feed in self._feeds.values() if (since := feed.calling_since)}
        self._status.on_sample_since = min(calls.values(), default=None)
        for feed, since in calls.items():
            if self._status.age(since) > _HANGING_SECONDS and feed.reported != since:
                feed.reported = since
                self._status.report(Failed.on_sample, f"{feed.experiment} has hung for 30 s")


class _Feed:
    def __init__(self, experiment: str, position: int, view: LedgerView, status: Status) -> None:
        self.experiment = experiment
        self.position = self._offered = position
        self.calling_since: float | None = None
        self.reported: float | None = None
        self._view = view
        self._status = status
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
        experiment = self._status.config.declared.experiments.get(self.experiment)
        self.calling_since = self._status.clock()
        try:
            if experiment and experiment.on_sample:
                _run_to_its_end(experiment.on_sample(sample))
        except BaseException as error:  # anything less could end this thread unnoticed
            where = f"{self.experiment} raised {type_and_place(error)} on sample {sample.id}"
            self._status.report(Failed.on_sample, where)
        self.calling_since = None


def _run_to_its_end(result: object) -> None:
    if isinstance(result, Coroutine):
        import asyncio  # memory that only an `async def` callback need pay for

        asyncio.run(result)
