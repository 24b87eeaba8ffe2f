"""The thread that writes: one open ledger, and everything that is done on a schedule."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from msgspec import structs

from exporter.core.facts import SessionKey
from exporter.core.problems import Failed
from exporter.ledger.journal import Journal
from exporter.ledger.view import LedgerView
from exporter.outputs.callbacks import Callbacks
from exporter.pipeline.bookkeeper import Bookkeeper
from exporter.pipeline.enroller import Enroller
from exporter.pipeline.notices import why_silent
from exporter.pipeline.stores import Stores
from exporter.pipeline.tailer import Tailer
from exporter.sources import notifier, sources_for, sweep
from exporter.status import Status, log

_DRAIN_SECONDS = 1.5
_CALLBACK_SECONDS = 0.5


class Every:
    """True at most once in so many seconds."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last = float("-inf")

    def __call__(self, now: float) -> bool:
        if is_due := abs(now - self._last) >= self._seconds:
            self._last = now
        return is_due

    def remaining(self, now: float) -> float:
        return max(self._seconds - abs(now - self._last), 0)


class Loop:
    """`inbox` brings lists of changed paths. An empty one just wakes the loop."""

    def __init__(
        self, stack: ExitStack, path: Path, status: Status, inbox: SimpleQueue[list[str]]
    ) -> None:
        self._status = status
        self._inbox = inbox
        self._sources = sources_for(status.config.settings)
        journal = stack.enter_context(closing(Journal(path.parent)))
        self._books = stack.enter_context(closing(Bookkeeper(path, journal, status)))
        self._view = stack.enter_context(closing(LedgerView(path)))
        self._callbacks = stack.enter_context(closing(Callbacks(self._view, status)))
        self._resume_callbacks(stack)
        self._tailer = Tailer(self._sources, self._books, status)
        self._notifier = notifier.Notifier(
            self._sources,
            self._tailer.sweep,
            inbox.put,
            lambda why: status.report(Failed.watch, why),
        )
        stack.callback(self._notifier.close)
        enroller = Enroller(self._sources, journal, self._view, status, lambda: inbox.put([]))
        self.stores = Stores(self._view, enroller)
        self._is_time_to_sweep = Every(sweep.INTERVAL)
        self._is_time_to_poll = Every(notifier.POLL_SECONDS)
        self._is_time_to_save = Every(5)
        self._is_time_to_prune = Every(60)
        self._is_time_for_strays = Every(60)
        self._has_more_to_prune = False

    @property
    def is_busy(self) -> bool:
        return self._tailer.is_busy

    def start(self, is_stopping: Callable[[], bool]) -> None:
        self.adopt_config()
        self._tailer.replay(is_stopping)

    def adopt_config(self) -> None:
        self._tailer.adopt(self._status.config.declared.plan)
        self._save()

    def wait(self) -> list[str]:
        """Returns the changed paths, as soon as there is something to do."""
        timeout = self._is_time_to_sweep.remaining(self._status.clock())
        if self.is_busy:
            timeout = 0
        elif self._notifier.polled:
            timeout = min(timeout, self._is_time_to_poll.remaining(self._status.clock()))
        return self._notified(timeout)

    def step(self, paths: list[str]) -> None:
        status = self._status
        status.heartbeat = now = status.clock()
        if self._view.damage:
            raise self._view.damage
        due = self._urgent(paths)
        if is_sweep := self._is_time_to_sweep(now):
            # Finding and reading each take a while, so what is urgent goes before either.
            self._tailer.step(due)
            due = self._tailer.glances.overdue(self._tailer.find())
            self._tailer.step(self._urgent(self._notified(timeout=0)))
        if self._is_time_for_strays(now):
            due += self._tailer.strays()
        self._tailer.step(due)
        self.stores.enroller.note_counted(self._tailer.last_enrollment)
        self._callbacks.offer(self._books.metadata.last_sample)
        if is_sweep:
            self._do_chores(now)
        if not status.is_ready and not self._tailer.is_behind:
            status.is_ready = True
            log.info(
                "ready: %s sessions, ledger %s", f"{status.sessions:,}", self._books.metadata.id
            )

    def drain(self) -> None:
        """Folds the last turns, and gives the callbacks a moment to take them."""
        if not self._books.metadata.replayed:
            return
        deadline = time.monotonic() + _DRAIN_SECONDS
        self._tailer.step(self._tailer.find(everything=True))
        while self._tailer.is_behind and time.monotonic() < deadline:
            self._tailer.step(())
        self._callbacks.offer(self._books.metadata.last_sample)
        self._callbacks.close(_CALLBACK_SECONDS)
        self._books.save(delivered=self._callbacks.positions())

    def _resume_callbacks(self, stack: ExitStack) -> None:
        """On a full disk their positions cannot be stored, so each opening tells the next."""
        metadata, handed_on = self._books.metadata, self._status.delivered
        delivered = metadata.delivered | handed_on.get(metadata.id, {})
        self._callbacks.follow(structs.replace(metadata, delivered=delivered))
        handed_on.clear()
        stack.callback(lambda: handed_on.update({metadata.id: self._callbacks.positions()}))

    def _notified(self, timeout: float) -> list[str]:
        paths: list[str] = []
        with suppress(Empty):
            paths += self._inbox.get(timeout=timeout)
            while True:
                paths += self._inbox.get_nowait()
        return paths

    def _urgent(self, paths: list[str]) -> list[SessionKey]:
        now = self._status.clock()
        changed = self._notifier.keys_for(paths, now)
        if self._is_time_to_poll(now):
            changed += self._polled(now)
        return self._tailer.glances.urgent(changed)

    def _polled(self, now: float) -> list[SessionKey]:
        """A streaming session has most likely changed, so it is not worth a probe."""
        polled, streaming = self._notifier.polled.keys(), self._tailer.glances.streaming
        return [*(polled & streaming), *self._tailer.sweep.changed(polled - streaming, now)]

    def _do_chores(self, now: float) -> None:
        if self._status.config.settings.notifications:
            self._notifier.follow(now, self._tailer.glances.busy)
        if self._is_time_to_save(now):
            self._save()
            self._explain_silence()
            if not self._tailer.is_behind:
                self._books.check_enrollments()
        if self._is_time_to_prune(now) or self._has_more_to_prune:
            self._has_more_to_prune = self._books.prune()

    def _save(self) -> None:
        delivered = self._callbacks.follow(self._books.metadata)
        self._books.save(delivered=delivered, last_enrollment=self._tailer.last_enrollment)

    def _explain_silence(self) -> None:
        if self._tailer.is_behind:
            return
        found = {name for (name, _), shelf in self._tailer.sweep.shelves.items() if shelf.stamps}
        notice = why_silent(
            self._sources, self._books.snapshot, found, self._books.metadata.has_read
        )
        if notice and notice != self._status.notice:
            log.warning("%s", notice)
        self._status.notice = notice
