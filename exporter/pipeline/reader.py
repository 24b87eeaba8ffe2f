"""Read, fold, bridge. Plain values go in and come out, so any process can do the work."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from enum import Enum, auto
from functools import partial

from msgspec import Struct, structs

from exporter.config.watchdog import watchdog
from exporter.core.bridge import Arm, Bridge, Sample, samples
from exporter.core.facts import Checked, Fact, InBucket, Returned, SessionKey, TurnEnded, Vanished
from exporter.core.fold import fold
from exporter.core.plan import Plan
from exporter.core.problems import Dropped, Failed, Problems
from exporter.core.rules import Hung
from exporter.core.session import Session
from exporter.core.users import Named
from exporter.pipeline.recounts import Recounts
from exporter.sources.files import explain
from exporter.sources.source import LIVE, MISSING, UNSURE, Source

RULE_SECONDS = 1.5  # for one event; less than an enrollment waits for a reading
_MOST_SAMPLES = 2000  # bounds the memory that a batch takes, and the size of its transaction

Job = tuple[SessionKey, Session, list[Fact]]  # with the session's new facts from the journal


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


class ChildChange(Struct, gc=False):
    """What has yet to reach the child's parent. See `children.with_parents`."""

    key: SessionKey
    before: Session
    after: Session
    is_live: bool
    turns: list[tuple[TurnEnded, Session]] = []


class Batch(Struct):
    updates: list[Update]
    deltas: list[Arm]
    turns: list[tuple[SessionKey, TurnEnded, Session]]  # live ones, each with its session then
    problems: Problems
    bytes_read: int = 0
    events_read: int = 0
    child_changes: list[ChildChange] = []
    hung_rules: list[int] = []  # their ids. The rest of the batch was read without them
    returned_turns: int = 0  # they were reported as lost, and their log is back

    @property
    def sample_count(self) -> int:
        members = (member for *_, session in self.turns for member in session.arms.values())
        return sum(member.is_sampled for member in members)

    def samples(self, plan: Plan) -> Iterator[Sample]:
        """Made one at a time, as a turn has one for each of its experiments."""
        return (sample for turn in self.turns for sample in samples(*turn, plan))


def read_batch(
    sources: Mapping[str, Source],
    plan: Plan,
    jobs: Iterable[Job],
    budget: int,
    now: float,
    recounts: Recounts | None = None,
) -> Batch:
    """Moves each session on by about `budget` bytes, and with `recounts`, its recount too.

    Once the batch is full, the remaining sessions are left with more to read.
    """
    reader = _Reader(plan, budget, now)
    has_code = any(rule.is_code for rule in plan.rules)
    with watchdog(RULE_SECONDS) if has_code else nullcontext():
        for key, session, journaled in jobs:
            source = sources[key.source]
            if journaled:
                session = reader.apply(source, key, session, journaled)
            if reader.is_full:
                update = Update(key, session, LogState.MORE, UNSURE)
            else:
                update = reader.advance(source, key, session)
            update.has_news |= bool(journaled)
            if recounts is not None and update.state is LogState.DONE:
                reader.recount(source, update, recounts)
            reader.batch.updates.append(update)
    reader.batch.deltas = reader.bridge.deltas()
    return reader.batch


class BatchReader:
    """Reads one batch after another. A rule that hangs in one is left out of those that follow."""

    def __init__(self, sources: Mapping[str, Source], plan: Plan, budget: int, now: float) -> None:
        self._plan = plan
        self._read = partial(read_batch, sources, budget=budget, now=now)

    def __call__(self, jobs: Iterable[Job]) -> Batch:
        batch = self._read(self._plan, jobs)
        self._plan = self._plan.setting_aside(batch.hung_rules)
        return batch


def fold_batch(
    sources: Mapping[str, Source], plan: Plan, news: Iterable[tuple[Update, list[Fact]]], now: float
) -> Batch:
    """Adds facts from the journal to sessions' last updates, and reads no log."""
    reader = _Reader(plan, 0, now)
    for last, facts in news:
        if facts:
            session = reader.apply(sources[last.key.source], last.key, last.session, facts)
            reader.batch.updates.append(structs.replace(last, session=session, has_news=True))
    reader.batch.deltas = reader.bridge.deltas()
    return reader.batch


class _Reader:
    def __init__(self, plan: Plan, budget: int, now: float) -> None:
        self.batch = Batch([], [], [], Problems())
        self.bridge = Bridge(plan)
        self._plan = plan
        self._budget = budget
        self._checked = Checked(now)
        self._samples = 0

    @property
    def is_full(self) -> bool:
        return self._samples >= _MOST_SAMPLES

    def advance(self, source: Source, key: SessionKey, before: Session) -> Update:
        plan, problems = self._plan, Problems()
        until = LIVE if before.history is None else before.history
        rules = plan.rules_among(plan.rule_ids if before.is_unread else before.complete_rules)
        try:
            reading = source.read(key, before.cursor, rules, until, self._budget, problems)
        except Hung as hung:
            self._set_aside(hung)
            problems.clear()  # the next reading finds them again
            return self.advance(source, key, before)
        except FileNotFoundError:
            is_cut_short = before.open_turns and before.lost_turns is None
            session = self.apply(source, key, before, [Vanished()] if is_cut_short else [])
            if session.position and session.history == session.position:
                session.history = None  # all of it was read, so a new log here is traffic
            return Update(key, session, LogState.GONE, MISSING)
        except OSError as error:
            why = explain(error, _failed_path(source, key, error))
            return Update(key, before, LogState.UNREADABLE, UNSURE, why_unreadable=why)
        finally:
            for kind, problem in problems.items():
                self.batch.problems.add(kind, problem.first, problem.count)
        self.batch.bytes_read += reading.bytes_read
        self.batch.events_read += reading.events_read
        if before.lost_turns is not None:
            self.batch.returned_turns += before.lost_turns
            reading.facts.insert(0, Returned())
        session = self.apply(source, key, before, reading.facts, is_all=not reading.more)
        session.cursor, session.position = reading.cursor, reading.position
        session.copy_end = None
        if reading.events_read and not plan.rule_ids.issuperset(session.rules):
            # A rule that is away has now missed these events.
            session.rules = {id: ok and id in plan.rule_ids for id, ok in session.rules.items()}
        if not reading.more:
            session.history = None
        state = LogState.MORE if reading.more else LogState.DONE
        has_news = _differ(before, session, reading.facts)
        return Update(key, session, state, reading.stamp, reading.modified, has_news)

    def apply(
        self,
        source: Source,
        key: SessionKey,
        before: Session,
        facts: list[Fact],
        *,
        is_all: bool = False,
    ) -> Session:
        if facts and not before.arms:
            facts = [InBucket.of(key.id, Named.session), *facts]
        folded = fold(before, [*facts, self._checked] if is_all else facts, self._plan)
        if _differ(before, folded.session, facts):
            is_live = before.history is None
            self.bridge.add(key.agent, before, folded.session, live=is_live)
            if folded.session.parent:
                change = ChildChange(key, before, folded.session, is_live, folded.turns)
                self.batch.child_changes.append(change)
        for reason in folded.refused:
            self.batch.problems.add(reason, repr(source.place(key)))
        for end, session in folded.turns:
            if session.arms:
                self.batch.turns.append((key, end, session))
                self._samples += len(session.arms)
        return folded.session

    def recount(self, source: Source, update: Update, recounts: Recounts) -> None:
        key, before = update.key, update.session
        try:
            after = recounts.advance(
                source, key, before, self._plan, self._budget, self.batch.problems
            )
        except Hung as hung:
            self._set_aside(hung)
            self.recount(source, update, recounts)
            return
        except OSError:
            update.stamp = UNSURE  # so that it is read again, and then recounted
            return
        if after is None:
            update.state, update.stamp = LogState.MORE, UNSURE
        elif after is not before:
            update.session, update.has_news = after, True
            self.bridge.add(key.agent, before, after, live=False)
            if after.parent:
                self.batch.child_changes.append(ChildChange(key, before, after, is_live=False))

    def _set_aside(self, hung: Hung) -> None:
        rule = hung.rule
        self._plan = self._plan.setting_aside([rule.id])
        self.batch.hung_rules.append(rule.id)
        why = (
            f"{rule.experiment}/{rule.name} is set aside, as it took over {RULE_SECONDS:g} seconds"
        )
        self.batch.problems.add(Failed.derive, why)


def _differ(before: Session, after: Session, facts: list[Fact]) -> bool:
    """True if the session may now add something else to its arms."""
    return (
        bool(facts)
        or before.checked != after.checked
        or before.settlements != after.settlements
        or len(before.rules) != len(after.rules)
    )


def _failed_path(source: Source, key: SessionKey, error: OSError) -> str:
    folder = source.place(key)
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
