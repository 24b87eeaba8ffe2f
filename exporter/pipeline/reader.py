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


class State(Enum):
    DONE = auto()
    MORE = auto()
    GONE = auto()
    UNREADABLE = auto()


class Outcome(Struct, array_like=True, gc=False):
    key: SessionKey
    session: Session
    state: State
    stamp: int
    modified: float = 0
    has_news: bool = False  # more changed than the cursor
    why_unreadable: str = ""


class Batch(Struct):
    outcomes: list[Outcome]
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
        outcome = reader.advance(source, key, session)
        outcome.has_news |= bool(enrollment)
        reader.batch.outcomes.append(outcome)
    reader.batch.deltas = reader.bridge.deltas()
    return reader.batch


class _Reader:
    def __init__(self, plan: Plan, budget: int) -> None:
        self.batch = Batch([], [], [], Problems())
        self.bridge = Bridge(plan)
        self._plan = plan
        self._budget = budget

    def advance(self, source: Source, key: SessionKey, before: Session) -> Outcome:
        until = LIVE if before.history is None else before.history
        rules = self._plan.rules_until(before.epoch)
        try:
            reading = source.read(
                key, before.cursor, rules, until, self._budget, self.batch.problems
            )
        except FileNotFoundError:
            return Outcome(key, before, State.GONE, MISSING)
        except OSError as error:
            why = explain(error, _failed_path(source, key, error))
            return Outcome(key, before, State.UNREADABLE, UNSURE, why_unreadable=why)
        self.batch.bytes_read += reading.bytes_read
        self.batch.events_read += reading.events_read
        session = self.apply(source, key, before, reading.facts)
        session.cursor, session.position = reading.cursor, reading.position
        if not reading.more:
            session.history = None
        state = State.MORE if reading.more else State.DONE
        outcome = Outcome(key, session, state, reading.stamp, reading.modified, bool(reading.facts))
        if session.epoch < self._plan.epoch and not reading.more:
            self._recount(source, outcome)
        return outcome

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

    def _recount(self, source: Source, outcome: Outcome) -> None:
        """Reads the log again, as far as the session has come, for the rules that it has missed."""
        session, plan = outcome.session, self._plan
        recount = session.recount
        if recount is None or recount.epoch != plan.epoch:
            recount = Session(epoch=plan.epoch)
        reading = self._reread(
            source, outcome.key, recount, plan.rules_after(session.epoch), session
        )
        if reading is None:
            outcome.stamp = UNSURE
            return
        recount = fold(recount, reading.facts, plan).session
        recount.cursor = reading.cursor
        if reading.more:
            session.recount, outcome.state, outcome.stamp = recount, State.MORE, UNSURE
        else:
            outcome.session, outcome.has_news = graft(session, recount, plan), True
            self.bridge.add(outcome.key.agent, session, outcome.session, live=False)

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
    for outcome in batch.outcomes:
        if outcome.state is not State.UNREADABLE:
            known.discard(outcome.key)
        elif outcome.key not in known:
            known.add(outcome.key)
            batch.problems.add(Dropped.unreadable, outcome.why_unreadable)
