"""Keeps the ledger level with the logs: the first replay, and then read, fold, commit."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, nullcontext
from itertools import islice

from exporter.core.facts import SessionKey
from exporter.core.fold import Session
from exporter.core.plan import Plan
from exporter.core.problems import Problems
from exporter.outputs.published import Health
from exporter.pipeline.bookkeeper import Bookkeeper
from exporter.pipeline.progress import Progress
from exporter.pipeline.reader import Batch, Job, LogState, read_batch
from exporter.pipeline.replay import replay
from exporter.problem_log import Clock, ProblemLog
from exporter.sources.listing import list_agent_folders, list_sessions
from exporter.sources.source import END, Source
from exporter.sources.sweep import Sweep

# A step does little for any one session and little of the backlog, so nobody waits long.
_MAX_FRESH = 512
_FRESH_BUDGET = 1 << 18
_BACKLOG_BYTES = 8 << 20
_BACKLOG_SESSIONS = 64


class Tailer:
    def __init__(
        self,
        sources: Mapping[str, Source],
        books: Bookkeeper,
        health: Health,
        problems: ProblemLog,
        clock: Clock,
    ) -> None:
        self.sweep = Sweep(sources)
        self._sources = sources
        self._books = books
        self._health = health
        self._problems = problems
        self._clock = clock
        self._backlog: dict[SessionKey, float] = {}  # and since when
        self._recount: Iterator[SessionKey] | None = None
        self._recounting: dict[SessionKey, float] = {}
        self._journal = books.journal
        self.last_enrollment = min(books.metadata.last_enrollment, books.journal.last)

    @property
    def is_behind(self) -> bool:
        return bool(self._backlog) or self.last_enrollment < self._journal.last

    @property
    def is_busy(self) -> bool:
        return self.is_behind or self._recount is not None

    def adopt(self, plan: Plan) -> None:
        self._books.adopt(plan)
        self._recount = self._books.sessions_to_recount()

    def replay(self, is_stopping: Callable[[], bool] = lambda: False) -> None:
        """Folds the history, or what is left of it, and then finds what is new."""
        books, health = self._books, self._health
        is_new = books.is_new
        self._mark_history()
        if is_new:
            self.last_enrollment = books.metadata.last_enrollment
        if not books.metadata.replayed:
            count = books.ledger.count_replaying()
            jobs = self._jobs(books.ledger.replaying())
            batches = replay(self._sources, books.snapshot.plan, jobs, count)
            health.behind_since = self._clock()
            with closing(batches), closing(Progress(count, self._clock)) as progress:
                for batch in batches:
                    self._commit(batch, at_once=True)
                    progress.add(batch)
                    health.heartbeat = self._clock()
                    health.sessions, health.backlog_sessions = count, count - progress.done
                    if is_stopping():
                        return
            books.save(replayed=True)
        self.sweep.remember(books.ledger.stamps())
        self.step(self.find(everything=True))

    def find(self, *, everything: bool = False) -> list[SessionKey]:
        problems = Problems()
        due = self.sweep.sweep(self._clock(), problems, everything=everything)
        self._mark_history()  # a root that could not be read may just have opened
        self._problems.report_all(problems)
        self._health.sessions = len(self.sweep)
        return due

    def strays(self) -> list[SessionKey]:
        """Those that left the sweep while unreadable, so that it is not known if they are gone."""
        return [key for key in self._books.unreadable if key not in self.sweep]

    def step(self, due: Iterable[SessionKey]) -> None:
        """Reads the sessions that are due, and then a share of the backlog or of a recount."""
        health, keys = self._health, list(dict.fromkeys(due))
        now = self._clock()
        if (last := self._journal.last) > self.last_enrollment:
            enrolled = self._journal.after(self.last_enrollment)
            self._read(list(enrolled.values()), _FRESH_BUDGET, self._backlog)
            self.last_enrollment = max(enrolled, default=last)
        for key in keys[_MAX_FRESH:]:
            self._backlog.setdefault(key, now)
        self._read(keys[:_MAX_FRESH], _FRESH_BUDGET, self._backlog)
        if self._backlog:
            self._read_share(self._backlog)
        elif self._recount is not None:
            self._continue_recount(self._recount)
        health.backlog_sessions = len(self._backlog)
        health.behind_since = next(iter(self._backlog.values()), None)

    def _continue_recount(self, keys: Iterator[SessionKey]) -> None:
        room = _BACKLOG_SESSIONS - len(self._recounting)
        readable = (key for key in keys if key.source in self._sources)
        self._recounting |= dict.fromkeys(islice(readable, room), self._clock())
        if self._recounting:
            self._read_share(self._recounting)
        else:
            self._books.finish_recount()
            self._recount = self._books.sessions_to_recount()

    def _read_share(self, queue: dict[SessionKey, float]) -> None:
        keys = list(islice(queue, _BACKLOG_SESSIONS))
        self._read(keys, _BACKLOG_BYTES // len(keys), queue)

    def _read(self, keys: list[SessionKey], budget: int, queue: dict[SessionKey, float]) -> None:
        """A session that has more to read stays in `queue`, or joins it."""
        if not keys:
            return
        books, now = self._books, self._clock()
        with closing(self._live_jobs(keys)) as jobs:
            batch = read_batch(self._sources, books.snapshot.plan, jobs, budget)
        self._commit(batch)
        for update in batch.updates:
            self.sweep.note(update.key, update.stamp, update.modified, now)
            if update.state is LogState.MORE:
                queue.setdefault(update.key, now)
            else:
                queue.pop(update.key, None)

    def _commit(self, batch: Batch, *, at_once: bool = False) -> None:
        self._books.commit(batch, at_once=at_once)
        health = self._health
        health.unreadable_sessions = len(self._books.unreadable)
        health.bytes_read += batch.bytes_read
        health.events_read += batch.events_read
        health.samples += len(batch.samples)

    def _live_jobs(self, keys: list[SessionKey]) -> Generator[Job, None, None]:
        for key in keys:
            session = self._books.session(key)
            # While the job is read, so an enrollment falls wholly before that or sees all of it.
            with self._journal.lock if session.can_enroll else nullcontext():
                yield from self._jobs([(key, session)])

    def _jobs(self, sessions: Iterable[tuple[SessionKey, Session]]) -> Iterator[Job]:
        for key, session in sessions:
            if key.source in self._sources:
                yield key, session, self._journal.facts_for(key, session)

    def _mark_history(self) -> None:
        """What a root holds when this ledger can first look into it is history."""
        books = self._books
        new = [
            source
            for source in self._sources.values()
            if (source.name, source.root) not in books.metadata.roots
            and list_agent_folders(source, Problems()) is not None
        ]
        if new or books.is_new:
            books.mark_history([(source.name, source.root) for source in new], self._ends(new))

    def _ends(self, sources: list[Source]) -> Iterator[tuple[SessionKey, int]]:
        for key in list_sessions(sources, Problems()):
            try:
                yield key, self._sources[key.source].end(key)
            except FileNotFoundError:
                continue
            except OSError:
                yield key, END  # all that it holds when it can first be read
