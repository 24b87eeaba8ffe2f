"""Reads sessions and commits what they hold. The scheduler says which, and how much."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from itertools import chain
from time import time

from exporter.core.facts import TRACES, SessionKey
from exporter.core.recount import missed_rules
from exporter.core.session import Session
from exporter.outputs.published import Health
from exporter.pipeline.bookkeeper import Bookkeeper
from exporter.pipeline.children import with_parents
from exporter.pipeline.copies import Copies, handed_over
from exporter.pipeline.history import ends_of_logs, with_history
from exporter.pipeline.progress import Progress
from exporter.pipeline.reader import Batch, Job, fold_batch, read_batch
from exporter.pipeline.recounts import Recounts
from exporter.pipeline.replay import replay
from exporter.problem_log import Clock
from exporter.sources.source import Source, with_folders


class Tailer:
    def __init__(
        self,
        sources: Mapping[str, Source],
        books: Bookkeeper,
        health: Health,
        clock: Clock,
    ) -> None:
        self._sources = sources
        self._with_folders = with_folders(sources)
        self._books = books
        self._health = health
        self._clock = clock
        self._journal = books.journal
        self._recounts = Recounts()
        self._heirs: dict[SessionKey, SessionKey] = {}  # found by the last reading
        self._traced = 0, 0
        self._last_entry = min(books.metadata.last_enrollment, books.journal.last)

    @property
    def last_entry(self) -> int:
        """The sequence number of the last journal entry that is folded."""
        return self._last_entry

    @property
    def has_new_entries(self) -> bool:
        return self._last_entry < self._journal.last

    def count_traced(self) -> int:
        """The sessions from traces. They are counted again only when the journal has grown."""
        if TRACES in self._sources and self._traced[0] != self._journal.last:
            self._traced = self._journal.last, self._journal.count_traced()
        return self._traced[1]

    def unreadable(self) -> list[SessionKey]:
        return list(self._books.unreadable)

    def sessions_to_recount(self) -> Iterator[SessionKey] | None:
        """None if no rule needs a recount. Otherwise read them all, and call `finish_recount`."""
        keys = self._books.sessions_to_recount()
        return None if keys is None else (key for key in keys if key.source in self._sources)

    def needs_recount(self, session: Session) -> bool:
        return bool(missed_rules(session, self._books.snapshot.plan))

    def newly_hung(self) -> list[SessionKey]:
        return self._books.newly_hung()

    def finish_recount(self) -> None:
        self._books.finish_recount()

    def replay(self, is_stopping: Callable[[], bool]) -> bool:
        """Folds the history, or what is left of it. False if it was stopped before the end."""
        books, health = self._books, self._health
        self._find_history()
        if books.metadata.replayed:
            return True
        count = books.ledger.count_replaying()
        jobs = self._copies().without_copies(self._jobs(books.ledger.replaying()))
        batches = replay(self._sources, books.snapshot.plan, jobs, count, self._clock())
        health.behind_since = self._clock()
        with closing(batches), closing(Progress(count, self._clock)) as progress:
            for batch in batches:
                self.commit(batch, at_once=True)
                progress.add(batch)
                health.heartbeat = self._clock()
                health.sessions, health.backlog_sessions = count, count - progress.done
                if is_stopping():
                    return False
        books.save(replayed=True)
        return True

    def fold_journal(self, budget: int) -> Batch:
        """Commits the next page of the journal. Returns the sessions that it had to read."""
        last = self._journal.last
        page = self._journal.after(self._last_entry)
        batch = self.read(self._fold_without_reading(page.values()), budget)
        self.commit(batch)
        self._last_entry = max(page, default=last)
        return batch

    def read(self, keys: Iterable[SessionKey], budget: int, *, recount: bool = False) -> Batch:
        """Reads about `budget` bytes of each session. Commit the batch before reading again."""
        plan, recounts = self._books.snapshot.plan, self._recounts if recount else None
        copies = self._copies()
        with closing(self._live_jobs(keys)) as jobs:
            originals = copies.without_copies(jobs)
            batch = read_batch(self._sources, plan, originals, budget, self._clock(), recounts)
        batch.updates += copies.passed_over
        self._heirs = copies.heirs
        return batch

    def commit(self, batch: Batch, *, at_once: bool = False) -> None:
        batch = with_parents(batch, self._sources, self._books.snapshot.plan, self._books.session)
        self._books.commit(batch, at_once=at_once)
        if heirs := self._heirs:
            rows = ((key, self._books.session(key), heir) for key, heir in heirs.items())
            self._heirs = {}
            self._books.commit(handed_over(rows, self._books.snapshot.plan))
            self._journal.move(heirs)
        health = self._health
        health.unreadable_sessions = len(self._books.unreadable)
        health.bytes_read += batch.bytes_read
        health.events_read += batch.events_read
        health.samples += batch.sample_count

    def _copies(self) -> Copies:
        agents = (key.agent for key in self._books.snapshot.arms)
        return Copies(self._sources, self._books.ledger.session, agents)

    def _find_history(self) -> None:
        """Notes what each new root holds. Until the first replay has counted, all are new."""
        books, sources = self._books, self._with_folders.values()
        is_first = not (books.metadata.replayed or books.snapshot.arms)
        roots = {} if is_first else books.metadata.roots
        new = [source for source in sources if source.root not in roots]
        ends = ends_of_logs(new)
        if is_first:
            self._last_entry = self._journal.last
            traces = self._sources.get(TRACES)
            traced = ((key, traces.end(key)) for key in self._journal.traced()) if traces else ()
            ends = chain(ends, traced, ((key, 0) for key in self._journal.without_log()))
        if new or is_first:
            roots = roots | {source.root: time() for source in new}  # the clock that dates files
            books.add_history(ends, roots=roots, last_enrollment=self._last_entry)

    def _fold_without_reading(self, keys: Iterable[SessionKey]) -> list[SessionKey]:
        """Returns the other keys, to be read.

        An enrollment's effect depends on the log, and a session from traces may have new turns.
        """
        wanted = list(dict.fromkeys(key for key in keys if key.source in self._sources))
        logged = [key for key in wanted if key.source != TRACES]
        updates = {u.key: u for u in self._books.last_updates(logged) if not u.session.can_enroll}
        news = (
            (updates[key], [f for entry in entries for f in entry.news_for(updates[key].session)])
            for key, entries in self._journal.entries_of(updates).items()
        )
        self.commit(fold_batch(self._sources, self._books.snapshot.plan, news, self._clock()))
        return [key for key in wanted if key not in updates]

    def _live_jobs(self, keys: Iterable[SessionKey]) -> Generator[Job, None, None]:
        for key in keys:
            if key.source not in self._sources:
                continue
            session = self._books.session(key)
            if source := self._with_folders.get(key.source):
                session = with_history(
                    source, key, session, self._books.metadata.roots[source.root]
                )
            may_leave = not self._books.snapshot.plan.may_end.isdisjoint(session.arms)
            if source and not (session.can_enroll or may_leave or self.has_new_entries):
                yield key, session, []
                continue
            # Held while the log is read, so an entry comes wholly before or after the reading.
            with self._journal.lock:
                yield from self._jobs([(key, session)])

    def _jobs(self, sessions: Iterable[tuple[SessionKey, Session]]) -> Iterator[Job]:
        for key, session in sessions:
            if key.source in self._sources:
                yield key, session, self._journal.facts_for(key, session)
