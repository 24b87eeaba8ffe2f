"""The thread that writes: one open ledger, and everything that is done on a schedule."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from queue import Empty, SimpleQueue

from exporter.config.loader import Config
from exporter.core.facts import SessionKey
from exporter.core.problems import Failed
from exporter.core.snapshot import Snapshot
from exporter.ledger.journal import Journal
from exporter.ledger.schema import FILE
from exporter.ledger.view import LedgerView
from exporter.outputs.callbacks import Callbacks
from exporter.outputs.published import Health
from exporter.pipeline.bookkeeper import Bookkeeper
from exporter.pipeline.enroller import Enroller
from exporter.pipeline.notices import why_silent
from exporter.pipeline.stores import Stores
from exporter.pipeline.tailer import Tailer
from exporter.problem_log import Clock, ProblemLog, log
from exporter.sources import notifier, sources_for, sweep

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
        self,
        stack: ExitStack,
        *,
        config: Callable[[], Config],
        clock: Clock,
        health: Health,
        problems: ProblemLog,
        callbacks: Callbacks,
        publish: Callable[[Snapshot | None], None],
        inbox: SimpleQueue[list[str]],
    ) -> None:
        self._config = config
        self._clock = clock
        self._health = health
        self._inbox = inbox
        settings = config().settings
        path = settings.data_folder() / FILE
        self._sources = sources_for(settings)
        journal = stack.enter_context(closing(Journal(path.parent)))
        books = Bookkeeper(path, journal, settings, problems, clock, publish)
        self._books = stack.enter_context(closing(books))
        self._view = stack.enter_context(closing(LedgerView(path)))
        self._callbacks = stack.enter_context(closing(callbacks))
        self._follow_callbacks()
        self._tailer = Tailer(self._sources, self._books, health, problems, clock)
        self._notifier = notifier.Notifier(
            self._sources,
            self._tailer.sweep,
            inbox.put,
            partial(problems.report, Failed.watch),
        )
        stack.callback(self._notifier.close)
        enroller = Enroller(
            self._sources,
            journal,
            self._view,
            lambda: config().declared,
            problems,
            clock,
            lambda: inbox.put([]),
        )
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
        self._tailer.adopt(self._config().declared.plan)
        self._save()

    def wait(self) -> list[str]:
        """Returns the changed paths, as soon as there is something to do."""
        timeout = self._is_time_to_sweep.remaining(self._clock())
        if self.is_busy:
            timeout = 0
        elif self._notifier.polled:
            timeout = min(timeout, self._is_time_to_poll.remaining(self._clock()))
        return self._notified(timeout)

    def step(self, paths: list[str]) -> None:
        health = self._health
        health.heartbeat = now = self._clock()
        if self._view.damage:
            raise self._view.damage
        due = self._urgent(paths)
        if is_sweep := self._is_time_to_sweep(now):
            # Finding and reading each take a while, so what is urgent goes before either.
            self._tailer.step(due)
            due = self._tailer.find()
            self._tailer.step(self._urgent(self._notified(timeout=0)))
        if self._is_time_for_strays(now):
            due += self._tailer.strays()
        self._tailer.step(due)
        self.stores.enroller.note_counted(self._tailer.last_enrollment)
        self._callbacks.offer(self._books.metadata.last_sample)
        if is_sweep:
            self._do_chores(now)
        if not health.is_ready and not self._tailer.is_behind:
            health.is_ready = True
            log.info(
                "ready: %s sessions, ledger %s", f"{health.sessions:,}", self._books.metadata.id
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
        self._callbacks.finish(_CALLBACK_SECONDS)
        self._books.save(delivered=self._callbacks.positions())

    def _follow_callbacks(self) -> dict[str, int]:
        experiments = self._config().declared.experiments
        delivered = self._callbacks.follow(experiments, self._view, self._books.metadata)
        self._health.on_sample_since = self._callbacks.calling_since
        return delivered

    def _notified(self, timeout: float) -> list[str]:
        paths: list[str] = []
        with suppress(Empty):
            paths += self._inbox.get(timeout=timeout)
            while True:
                paths += self._inbox.get_nowait()
        return paths

    def _urgent(self, paths: list[str]) -> list[SessionKey]:
        now = self._clock()
        changed = self._notifier.keys_for(paths, now)
        if self._is_time_to_poll(now):
            changed += self._tailer.sweep.changed(self._notifier.polled, now)
        return changed

    def _do_chores(self, now: float) -> None:
        if self._config().settings.notifications:
            self._notifier.follow(now, ())
        if self._is_time_to_save(now):
            self._save()
            self._explain_silence()
            if not self._tailer.is_behind:
                self._books.check_enrollments()
        if self._is_time_to_prune(now) or self._has_more_to_prune:
            self._has_more_to_prune = self._books.prune()

    def _save(self) -> None:
        delivered = self._follow_callbacks()
        self._books.save(delivered=delivered, last_enrollment=self._tailer.last_enrollment)

    def _explain_silence(self) -> None:
        if self._tailer.is_behind:
            return
        found = {name for (name, _), shelf in self._tailer.sweep.shelves.items() if shelf.stamps}
        notice = why_silent(
            self._sources, self._books.snapshot, found, self._books.metadata.has_read
        )
        if notice and notice != self._health.notice:
            log.warning("%s", notice)
        self._health.notice = notice
