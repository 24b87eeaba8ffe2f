"""Counts a session once, though its log turns up under another agent's or folder's name.

That happens when a backup is unpacked inside the root, when the root moves by a level, and when a
session's folder is renamed. Two real agents may use the same session id too, so it is the logs'
bytes that decide. A log that holds nothing beyond another's is a copy, and is not read. One that
goes further is the heir: it takes over the row.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from msgspec import structs

from exporter.core.bridge import Bridge
from exporter.core.facts import SessionKey, Started
from exporter.core.fold import fold
from exporter.core.plan import Plan
from exporter.core.problems import Dropped, Problems
from exporter.core.rules import Rules
from exporter.core.session import Session
from exporter.pipeline.history import probe
from exporter.pipeline.reader import Batch, Job, LogState, Update
from exporter.sources.listing import list_agent_folders
from exporter.sources.source import END, MISSING, UNSURE, Source, SourceOfAgents

_OPENING_BYTES = 256 << 10  # where a log's assignments are looked for


class Copies:
    """For one batch or one replay. `stored` gives a session's row, if it has one.

    `counted_agents` are those that have totals, whether or not their folders still exist.
    """

    def __init__(
        self,
        sources: Mapping[str, Source],
        stored: Callable[[SessionKey], Session | None],
        counted_agents: Iterable[str] = (),
    ) -> None:
        self.passed_over: list[Update] = []
        self.heirs: dict[SessionKey, SessionKey] = {}  # who is to take over each of these rows
        self._sources = {name: s for name, s in sources.items() if isinstance(s, SourceOfAgents)}
        self._stored = stored
        self._counted_agents = counted_agents
        self._agents: dict[str, dict[str, bool]] = {}
        self._new: set[SessionKey] = set()  # being read, with no row yet

    def without_copies(self, jobs: Iterable[Job]) -> Iterator[Job]:
        for job in jobs:
            key, session, journaled = job
            update = None
            is_enrolled = any(isinstance(fact, Started) for fact in journaled)
            if not (session.position or session.arms or is_enrolled):
                with suppress(OSError):  # the reading reports it
                    update = self._instead_of_reading(key, session)
            if update:
                self.passed_over.append(update)
            else:
                yield job

    def _instead_of_reading(self, key: SessionKey, session: Session) -> Update | None:
        if not (source := self._sources.get(key.source)):
            return None
        agents = self._agents_of(source)
        others = [key._replace(agent=agent) for agent in agents if agent != key.agent]
        if key.agent in self._counted_agents and (former := source.renamed_from(key)):
            others.append(key._replace(id=former))
        later = Update(key, session, LogState.MORE, UNSURE)
        for other in others:
            if other in self._new:
                return later
            if (row := self._stored(other)) is None:
                continue
            copy = _as_copy(source, key, session)  # first, so that a later write changes its stamp
            if not _is_same_session(source, key, other, row):
                continue
            if row.position and (not agents[other.agent] or _goes_further(source, key, other, row)):
                self.heirs[other] = key
                return later
            if row.position or _rank(source, other) < _rank(source, key):
                return copy
        if session.is_copy and not any(map(self._stored, others)):  # the original's row expired
            copy = _as_copy(source, key, session)
            return None if copy.has_news else copy
        if others and self._stored(key) is None:
            self._new.add(key)
        return None

    def _agents_of(self, source: SourceOfAgents) -> dict[str, bool]:
        """Each agent, and whether it has a folder."""
        if source.name not in self._agents:
            present = dict.fromkeys(list_agent_folders(source, Problems()) or (), True)
            self._counted_agents = set(self._counted_agents)
            self._agents[source.name] = dict.fromkeys(self._counted_agents, False) | present
        return self._agents[source.name]


def handed_over(rows: Iterable[tuple[SessionKey, Session, SessionKey]], plan: Plan) -> Batch:
    """Moves each row to its heir. That is history for both agents, so no counter moves."""
    bridge, updates = Bridge(plan), []
    for key, session, heir in rows:
        bridge.add(key.agent, session, Session(), live=False)
        bridge.add(heir.agent, Session(), session, live=False)
        # The journal's entries move only afterwards. Until then, this marks them as folded.
        left = Session(copy_end=0, principal=session.principal, sent_outcomes=session.sent_outcomes)
        updates.append(Update(key, left, LogState.GONE, MISSING, has_news=True))
        updates.append(Update(heir, session, LogState.MORE, UNSURE, has_news=True))
    return Batch(updates, bridge.deltas(), [], Problems())


def _as_copy(source: SourceOfAgents, key: SessionKey, session: Session) -> Update:
    stamp, modified = probe(source, key)
    copy = structs.replace(session, copy_end=source.end(key))
    return Update(key, copy, LogState.DONE, stamp, modified, copy.copy_end != session.copy_end)


def _is_same_session(
    source: SourceOfAgents, key: SessionKey, other: SessionKey, row: Session
) -> bool:
    """True if one log begins with all of the other. If the other is gone, its row must tell."""
    end = source.end(key)
    with suppress(FileNotFoundError):
        shared = min(end, source.end(other))
        if shared and (shared == end or shared >= row.position):
            return source.excerpt(key, shared) == source.excerpt(other, shared)
    if not row.position:
        return False
    if end >= row.position:
        source.read(key, row.cursor, Rules(), row.position, 1, problems := Problems())
        return Dropped.rewritten_log not in problems
    opening = source.read(key, Session().cursor, Rules(), END, _OPENING_BYTES, Problems())
    assigned = _assignments(fold(Session(), opening.facts, Plan()).session)
    return bool(assigned) and assigned <= _assignments(row)


def _assignments(session: Session) -> set[tuple[str, str | None, float]]:
    return {(name, member.variant, member.at) for name, member in session.arms.items()}


def _goes_further(source: SourceOfAgents, key: SessionKey, other: SessionKey, row: Session) -> bool:
    reached = row.position
    with suppress(FileNotFoundError):
        reached = max(reached, source.end(other))
    return source.end(key) > reached


def _rank(source: SourceOfAgents, key: SessionKey) -> tuple[int, bool, int, str]:
    """The original comes first: the longest log, then the root's own, then the oldest folder."""
    made = os.lstat(source.place(key)).st_ctime_ns
    return -source.end(key), bool(key.agent), made, key.agent
