"""Enrolls sessions for the HTTP routes. It runs on their threads, and the fold catches up."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from msgspec import structs

from exporter.config.enrollment import Arms, EnrollmentRequest, choose_arms, segments_of
from exporter.config.folder import Declared
from exporter.config.forcing import forced_variants, served
from exporter.core.facts import MAX_NAME_LENGTH, Checked, Fact, SessionKey
from exporter.core.fold import fold
from exporter.core.problems import Failed, Problems
from exporter.core.rules import Rules
from exporter.core.session import Session
from exporter.core.users import bucket_of
from exporter.ledger.database import Unavailable
from exporter.ledger.journal import Enrollment, Entry, Journal, Leaving
from exporter.ledger.view import LedgerView
from exporter.problem_log import Clock, ProblemLog
from exporter.sources.files import explain
from exporter.sources.source import END, Source

_BUDGET = 16 << 20
_LOCK_SECONDS = 2
_COUNTING_SECONDS = 0.2


class Enroller:
    def __init__(
        self,
        sources: Mapping[str, Source],
        journal: Journal,
        view: LedgerView,
        declared: Callable[[], Declared],
        problems: ProblemLog,
        clock: Clock,
        wake_the_fold: Callable[[], None],
    ) -> None:
        self._sources = sources
        self._journal = journal
        self._view = view
        self._declared = declared
        self._problems = problems
        self._clock = clock
        self._wake_the_fold = wake_the_fold
        self._counted = 0
        self._counting = threading.Condition()

    def enroll(self, request: EnrollmentRequest, principal: str) -> Arms:
        """What the session is served now. It leaves each experiment that has ended."""
        if request.is_eval:
            return {}
        key = self._key(request)
        session = self._current(key)
        request = structs.replace(request, source=key.source)
        experiments = self._declared().experiments
        on_failure = partial(self._problems.report, Failed.split)
        arms = _arms_of(session)
        forced = forced_variants(experiments, request, arms, session.departures, on_failure)
        if not session.can_enroll and forced.keys() <= session.departures.keys():
            return served(arms, session.departures, forced)
        unassigned = {name: e for name, e in experiments.items() if name not in arms}
        chosen = choose_arms(unassigned, request, on_failure) if session.can_enroll else {}
        # Users' splits ran outside the lock, so look again: the log or another call may have won.
        with self._locked():
            session, now = self._caught_up(key, session), self._clock()
            arms, entries = _arms_of(session), self._leavings(session, forced, now)
            if session.can_enroll:
                chosen = {name: variant for name, variant in chosen.items() if name not in arms}
                channel = request.channel_id and request.channel_id[:MAX_NAME_LENGTH]
                bucket = bucket_of(request.user) if request.user else None
                arms |= chosen
                kept = segments_of(experiments, arms, request)
                entries.append(Enrollment(principal, channel, now, chosen, bucket, kept))
            self._journal.add((key, entry) for entry in entries)
        self._wake_the_fold()
        return served(arms, session.departures, forced)

    def arms(self, request: EnrollmentRequest) -> Arms:
        """The arms that the session has, without enrolling it."""
        if request.is_eval:
            return {}
        session = self._current(self._key(request))
        return served(_arms_of(session), session.departures, {})

    def note_counted(self, sequence: int) -> None:
        if sequence != self._counted:
            with self._counting:
                self._counted = sequence
                self._counting.notify_all()

    def wait_until_counted(self) -> None:
        """Readers wait the moment that the fold takes, so that the agent need not."""
        last = self._journal.last
        with self._counting:
            self._counting.wait_for(lambda: self._counted >= last, _COUNTING_SECONDS)

    def _key(self, request: EnrollmentRequest) -> SessionKey:
        name = request.source or next(iter(self._sources))
        if name not in self._sources:
            raise ValueError(f"`source` must be one of: {', '.join(self._sources)}")
        folder = self._sources[name].folder_name(request.session_id)
        return SessionKey(name, request.agent or "", folder)

    def _leavings(self, session: Session, forced: Iterable[str], now: float) -> list[Entry]:
        """A running turn may go on with the forced variant, so it counts only if hung."""
        session = fold(session, [Checked(now)], self._declared().plan).session
        turns = session.turns_begun - session.is_in_turn
        return [Leaving(name, turns, now) for name in forced if name not in session.departures]

    def _current(self, key: SessionKey) -> Session:
        is_counted = self._counted >= self._journal.last  # then the row has all its entries
        session = self._view.session(key) or Session()
        if is_counted and not session.can_enroll:
            return self._read_on(key, session, [])
        return self._caught_up(key, session)

    def _caught_up(self, key: SessionKey, session: Session) -> Session:
        """The session as the fold will have it, once that has read the log to its end."""
        journaled = self._journaled(key, session)
        read = self._read_on(key, session, journaled)
        # The fold puts an entry that was made meanwhile before what we have just read.
        if (latest := self._journaled(key, session)) != journaled:
            return self._read_on(key, session, latest)
        return read

    def _journaled(self, key: SessionKey, session: Session) -> list[Fact]:
        with self._locked():
            return self._journal.facts_for(key, session)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if not self._journal.lock.acquire(timeout=_LOCK_SECONDS):
            raise Unavailable("the fold has stalled")
        try:
            yield
        finally:
            self._journal.lock.release()

    def _read_on(self, key: SessionKey, session: Session, facts: list[Fact]) -> Session:
        source, plan = self._sources[key.source], self._declared().plan
        while True:
            session = fold(session, facts, plan).session
            try:
                reading = source.read(key, session.cursor, Rules(), END, _BUDGET, Problems())
            except FileNotFoundError:
                return session
            except OSError as error:
                if not session.can_enroll:
                    return session
                raise Unavailable(explain(error, source.place(key))) from None
            session.cursor, facts = reading.cursor, reading.facts
            if not reading.more:
                return fold(session, facts, plan).session


def _arms_of(session: Session) -> Arms:
    return {name: membership.variant for name, membership in session.arms.items()}
