"""The thread that writes. It opens the ledger, steps the scheduler, and does the chores."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from queue import Empty, SimpleQueue

from exporter.config.loader import Config
from exporter.core.problems import Failed
from exporter.core.snapshot import Snapshot
from exporter.ledger.database import InPlace
from exporter.ledger.journal import Journal
from exporter.ledger.schema import FILE
from exporter.ledger.traces import Turns
from exporter.ledger.view import LedgerView
from exporter.ledger.volume import tend_spare
from exporter.outputs.callbacks import Callbacks
from exporter.outputs.published import Health
from exporter.pipeline.bookkeeper import Bookkeeper
from exporter.pipeline.enroller import Enroller
from exporter.pipeline.history import HistoryFound
from exporter.pipeline.housekeeping import Housekeeping
from exporter.pipeline.intake import Intake
from exporter.pipeline.notices import why_silent
from exporter.pipeline.scheduler import Scheduler
from exporter.pipeline.scorer import Scorer
from exporter.pipeline.stores import Stores
from exporter.pipeline.streaming import Streaming
from exporter.pipeline.tailer import Tailer
from exporter.pipeline.timer import Every
from exporter.problem_log import Clock, ProblemLog, log
from exporter.sources import sources_for
from exporter.sources.listing import is_root_readable
from exporter.sources.notifier import Notifier
from exporter.sources.source import with_folders
from exporter.sources.sweep import Sweep

RULE_RETRY_SECONDS = 600
_DRAIN_SECONDS = 1.5
_CALLBACK_SECONDS = 0.5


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
        tend_spare(path.parent)
        self.journal = journal = stack.enter_context(closing(Journal(path.parent)))
        self._sources = sources_for(settings, Turns(journal))
        self._with_folders = with_folders(self._sources)
        books = Bookkeeper(path, journal, settings, problems, clock, publish)
        self._books = stack.enter_context(closing(books))
        self._files = InPlace(path, journal.path)
        self._housekeeping = Housekeeping(books, settings, problems, clock)
        self._view = stack.enter_context(closing(LedgerView(path)))
        self._callbacks = stack.enter_context(closing(callbacks))
        self._follow_callbacks()
        self._tailer = Tailer(self._sources, self._books, health, clock)
        self._sweep = Sweep(self._with_folders)
        notifier = None
        if settings.notifications and self._with_folders:
            notifier = Notifier(
                self._with_folders, inbox.put, partial(problems.report, Failed.watch)
            )
            stack.callback(notifier.close)
        self._scheduler = Scheduler(
            self._tailer, self._sweep, Streaming(self._sources), notifier, health, problems, clock
        )
        self._enroller = Enroller(
            self._sources,
            journal,
            self._view,
            lambda: config().declared,
            problems,
            clock,
            lambda: inbox.put([]),
        )
        scorer = Scorer(
            self._sources, journal, self._view, lambda: books.snapshot, clock, lambda: inbox.put([])
        )
        self._intake = None
        if settings.traces:
            self._intake = Intake(
                journal, settings, lambda: config().declared.plan, problems, clock
            )
        self.stores = Stores(self._view, self._enroller, scorer, self._intake)
        self._is_time_to_save = Every(5)
        self._is_time_to_prune = Every(60)
        self._is_time_to_prune_more = Every(0.5)
        self._has_more_to_prune = False
        self._rules_ran_at = clock()
        self._is_stopping: Callable[[], bool] = lambda: False

    @property
    def is_busy(self) -> bool:
        return self._scheduler.is_busy or self._has_more_traces

    @property
    def _has_more_traces(self) -> bool:
        return bool(self._intake and self._intake.has_more)

    def start(self, is_stopping: Callable[[], bool]) -> None:
        self._is_stopping = is_stopping
        self.adopt_config()
        self._replay()

    def _replay(self) -> None:
        if self._tailer.replay(self._is_stopping):
            self._sweep.remember(self._books.ledger.stamps())
            self._scheduler.catch_up()

    def adopt_config(self) -> None:
        self._books.adopt(self._config().declared.plan)
        self._scheduler.start_recount()
        self._save()

    def wait(self) -> list[str]:
        """Returns the changed paths, as soon as there is something to do."""
        paths: list[str] = []
        with suppress(Empty):
            seconds = 0 if self._has_more_traces else self._scheduler.seconds_to_wait()
            paths += self._inbox.get(timeout=seconds)
            while True:
                paths += self._inbox.get_nowait()
        return paths

    def step(self, paths: list[str]) -> None:
        health = self._health
        health.heartbeat = now = self._clock()
        self._files.check()
        if self._view.damage:
            raise self._view.damage
        if self._intake:
            self._intake.step()
        try:
            self._scheduler.step(paths)
        except HistoryFound:
            log.info("old logs have turned up, and nothing is counted yet: replaying them")
            self._books.begin_again()
            self._replay()
            return
        self._enroller.note_counted(self._tailer.last_entry)
        self._callbacks.offer(self._books.metadata.last_sample)
        self._do_chores(now)
        if not health.is_ready and not self._scheduler.is_behind:
            health.is_ready = True
            log.info(
                "ready: %s sessions, ledger %s", f"{health.sessions:,}", self._books.metadata.id
            )

    def drain(self) -> None:
        """Folds the last turns, and gives the callbacks a moment to take them."""
        if not self._books.metadata.replayed:
            return
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self._intake and self._intake.hurry() and time.monotonic() < deadline - 1:
            pass
        self._scheduler.catch_up()
        with suppress(HistoryFound):  # the next start finds it again
            while self._scheduler.is_behind and time.monotonic() < deadline:
                self._scheduler.step()
        self._callbacks.offer(self._books.metadata.last_sample)
        self._callbacks.finish(_CALLBACK_SECONDS)
        self._books.save(delivered=self._callbacks.positions())

    def _follow_callbacks(self) -> dict[str, int]:
        experiments = self._config().declared.experiments
        delivered = self._callbacks.follow(experiments, self._view, self._books.metadata)
        self._health.on_sample_since = self._callbacks.calling_since
        return delivered

    def _do_chores(self, now: float) -> None:
        if not self._books.snapshot.plan.set_aside:
            self._rules_ran_at = now
        elif abs(now - self._rules_ran_at) >= RULE_RETRY_SECONDS:  # what it waited for may be back
            self._rules_ran_at = now
            self.adopt_config()
        if self._is_time_to_save(now):
            self._save()
            self._housekeeping.check_space(self._health)
            self._health.unreadable_roots = sum(
                not is_root_readable(source) for source in self._with_folders.values()
            )
            self._explain_silence()
            if not self._scheduler.is_behind:
                self._housekeeping.check_enrollments()
        if self._is_time_to_prune(now) or (
            self._has_more_to_prune and self._is_time_to_prune_more(now)
        ):
            self._has_more_to_prune = self._housekeeping.prune()

    def _save(self) -> None:
        delivered = self._follow_callbacks()
        self._books.save(delivered=delivered, last_enrollment=self._tailer.last_entry)

    def _explain_silence(self) -> None:
        if self._scheduler.is_behind:
            return
        found = self._sweep.sources_with_sessions()
        snapshot, has_read = self._books.snapshot, self._books.metadata.has_read
        of_logs = why_silent(self._with_folders, snapshot, found, has_read)
        of_traces = self._intake.why_silent(snapshot) if self._intake else None
        notice = "; ".join(filter(None, (of_logs, of_traces))) or None
        if notice and notice != self._health.notice:
            log.warning("%s", notice)
        self._health.notice = notice
