"""Read, fold, bridge. Plain values go in and come out, so any process can do the work."""

from collections.abc import Iterable, Mapping
from enum import Enum, auto

from msgspec import Struct

from exporter.core.bridge import Arm, Bridge, Sample, samples
from exporter.core.facts import Fact, SessionKey
from exporter.core.fold import Session, fold, graft
from exporter.core.plan import Plan
from exporter.core.problems import Dropped, Failed, Problems
from exporter.core.rules import Rules
from exporter.sources.files import explain
from exporter.sources.source import LIVE, MISSING, UNSURE, Reading, Source

Job = tuple[SessionKey, Session, list[Fact]]  # with the facts of its enrollment, if that is new


class LogState(Enum):
    DONE = auto()
    MORE = auto()
    GONE = auto()
    UNREADABLE = auto()


class Update(Struct, array_like=True, gc=False):
    key: SessionKey
    session: Session
    state: LogState
    stamp: int
    modified: float = 0
    has_news: bool = False  # more changed than the cursor
    why_unreadable: str = ""


class Batch(Struct):
    updates: list[Update]
    deltas: list[Arm]
    samples: list[Sample]
    problems: Problems
    bytes_read: int = 0
    events_read: int = 0


def read_batch(
    sources: Mapping[str, Source], plan: Plan, jobs: Iterable[Job], budget: int
) -> Batch:
    """Moves each session on by about `budget` bytes."""
    reader = _Reader(plan, budget)
    for key, session, enrollment in jobs:
        source = sources[key.source]
        if enrollment:
            session = reader.apply(source, key, session, enrollment)
        update = reader.advance(source, key, session)
        update.has_news |= bool(enrollment)
        reader.batch.updates.append(update)
    reader.batch.deltas = reader.bridge.deltas()
    return reader.batch


class _Reader:
    def __init__(self, plan: Plan, budget: int) -> None:
        self.batch = Batch([], [], [], Problems())
        self.bridge = Bridge(plan)
        self._plan = plan
        self._budget = budget

    def advance(self, source: Source, key: SessionKey, before: Session) -> Update:
        until = LIVE if before.history is None else before.history
        rules = self._plan.rules_until(before.epoch)
        try:
            reading = source.read(
                key, before.cursor, rules, until, self._budget, self.batch.problems
            )
        except FileNotFoundError:
            return Update(key, before, LogState.GONE, MISSING)
        except OSError as error:
            why = explain(error, _failed_path(source, key, error))
            return Update(key, before, LogState.UNREADABLE, UNSURE, why_unreadable=why)
        self.batch.bytes_read += reading.bytes_read
        self.batch.events_read += reading.events_read
        session = self.apply(source, key, before, reading.facts)
        session.cursor, session.position = reading.cursor, reading.position
        if not reading.more:
            session.history = None
        state = LogState.MORE if reading.more else LogState.DONE
        update = Update(key, session, state, reading.stamp, reading.modified, bool(reading.facts))
        if session.epoch < self._plan.epoch and not reading.more:
            self._recount(source, update)
        return update

    def apply(self, source: Source, key: SessionKey, before: Session, facts: list[Fact]) -> Session:
        folded, live = fold(before, facts, self._plan), before.history is None
        if facts:
            self.bridge.add(key.agent, before, folded.session, live=live)
        for reason in folded.refused:
            self.batch.problems.add(reason, repr(next(iter(source.folders(key)))))
        if live:
            for end, session in folded.turns:
                self.batch.samples += samples(key, end, session, self._plan)
        return folded.session

    def _recount(self, source: Source, update: Update) -> None:
        """Reads the log again, as far as the session has come, for the rules that it has missed."""
        session, plan = update.session, self._plan
        recount = session.recount
        if recount is None or recount.epoch != plan.epoch:
            recount = Session(epoch=plan.epoch)
        reading = self._reread(
            source, update.key, recount, plan.rules_after(session.epoch), session
        )
        if reading is None:
            update.stamp = UNSURE
            return
        recount = fold(recount, reading.facts, plan).session
        recount.cursor = reading.cursor
        if reading.more:
            session.recount, update.state, update.stamp = recount, LogState.MORE, UNSURE
        else:
            update.session, update.has_news = graft(session, recount, plan), True
            self.bridge.add(update.key.agent, session, update.session, live=False)

    def _reread(
        self, source: Source, key: SessionKey, recount: Session, rules: Rules, session: Session
    ) -> Reading | None:
        problems = Problems()
        try:
            return source.read(key, recount.cursor, rules, session.position, self._budget, problems)
        except OSError:
            return None
        finally:  # the log's own faults were reported when it was first read
            if failure := problems.get(Failed.derive):
                self.batch.problems.add(Failed.derive, failure.first, failure.count)


def _failed_path(source: Source, key: SessionKey, error: OSError) -> str:
    folder = next(iter(source.folders(key)))
    name = str(error.filename or key.id)
    return folder if name in folder else f"{folder}/{name}"


def report_unreadable(batch: Batch, known: set[SessionKey]) -> None:
    """Adds a problem for each log that has just become unreadable, and keeps `known` current."""
    for update in batch.updates:
        if update.state is not LogState.UNREADABLE:
            known.discard(update.key)
        elif update.key not in known:
            known.add(update.key)
            batch.problems.add(Dropped.unreadable, update.why_unreadable)
