"""Finds new, changed and deleted sessions by polling. This is the truth; notifications are hints.

Recent sessions are checked on every sweep, or on every few while notifications watch them. Idle
ones are checked in rotation, a fixed number each sweep. A change is reported once, so the caller
must go on to read the session.
"""

import heapq
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from exporter.core.facts import SessionKey
from exporter.core.problems import Problems
from exporter.sources.files import stamp_of, trusted_stamp
from exporter.sources.listing import list_agent_folders, list_session_ids
from exporter.sources.source import MISSING, UNSURE, FolderSource

RECENT_SECONDS = 3600
MAX_RECENT = 512
_WATCHED_PER_SWEEP = 64
# Each sweep's budget for idle sessions, of which one takes its source's `probe_cost`. At a cost of
# 1 and two sweeps a second, a rotation takes under 5 s for 10,000 sessions, and 80 s for 100,000.
_IDLE_PER_SWEEP = 1150
_IDLE_PER_SWEEP_IF_LARGE = 625
_LARGE = 12_000
# A folder is listed less often the more sessions it has. These are sessions listed per second.
_LISTING_RATE_IF_CHANGED = 250_000
_LISTING_RATE_IF_UNCHANGED = 300
_RELIST_SECONDS = 60

Agent = tuple[str, str]  # the source's name and the agent's


@dataclass
class _AgentFolder:
    """The folder that holds one agent's sessions."""

    path: str = ""
    stamps: dict[str, int] = field(default_factory=dict)  # by session id, as last seen
    unsure: set[str] = field(default_factory=set)  # ids to read again even if their stamp stays
    stamp: int = UNSURE  # the folder's own, when it was listed
    listed: float = float("-inf")
    notified: bool = False  # notifications have told of its changes since it was listed

    def is_due_for_listing(self, now: float) -> bool:
        age, count = abs(now - self.listed), len(self.stamps)
        if age >= max(_RELIST_SECONDS, count / _LISTING_RATE_IF_UNCHANGED):
            return True  # some file systems do not update a folder's time
        is_left_to_notifications = self.notified and count >= _LARGE and age < _RELIST_SECONDS
        if is_left_to_notifications or age < count / _LISTING_RATE_IF_CHANGED:
            return False
        try:
            return stamp_of(os.stat(self.path)) != self.stamp
        except OSError:
            return True

    def relist(self, now: float, problems: Problems) -> list[str]:
        """The ids that came or went."""
        try:
            stamp = trusted_stamp(os.stat(self.path))
        except OSError:
            stamp = UNSURE
        if (ids := list_session_ids(self.path, problems)) is None:
            return []
        self.stamp, self.listed, self.notified = stamp, now, False
        came = [session_id for session_id in ids if session_id not in self.stamps]
        self.stamps.update(dict.fromkeys(came, UNSURE))
        went = list(self.stamps.keys() - set(ids)) if len(self.stamps) > len(ids) else []
        for session_id in went:
            del self.stamps[session_id]
        self.unsure.difference_update(went)
        return went + came


class Sweep:
    def __init__(self, sources: Mapping[str, FolderSource]) -> None:
        self._sources = sources
        self._folders: dict[Agent, _AgentFolder] = {}
        self._recent: dict[SessionKey, float] = {}
        self._rotation: list[tuple[Agent, list[str]]] = []  # those that it has yet to reach
        self._watched_rotation: list[SessionKey] = []  # likewise, of the watched sessions
        self._known_problems: set[tuple[object, str]] = set()

    def __len__(self) -> int:
        return sum(len(folder.stamps) for folder in self._folders.values())

    def __contains__(self, key: SessionKey) -> bool:
        folder = self._folders.get((key.source, key.agent))
        return folder is not None and key.id in folder.stamps

    def agent_folders(self) -> dict[str, Agent]:
        return {folder.path: agent for agent, folder in self._folders.items() if folder.path}

    def sources_with_sessions(self) -> set[str]:
        return {source for (source, _), folder in self._folders.items() if folder.stamps}

    def remember(self, stamps: Iterable[tuple[str, str, str, int]]) -> None:
        """Takes the stamps that the ledger has stored, so that unchanged logs are not read."""
        for source, agent, session_id, stamp in stamps:
            if source in self._sources:
                folder = self._folders.get((source, agent))
                if folder is None:
                    folder = self._folders[source, agent] = _AgentFolder()
                folder.stamps[session_id] = stamp

    def note(self, key: SessionKey, stamp: int, modified: float, now: float) -> None:
        """Records what a reading saw at the end of the log."""
        folder = self._folders.get((key.source, key.agent))
        if folder and key.id in folder.stamps:
            if stamp == UNSURE:
                folder.unsure.add(key.id)
            else:
                folder.stamps[key.id] = stamp
                folder.unsure.discard(key.id)
            self._note_change(key, modified, now)

    def announce(self, key: SessionKey, now: float) -> None:
        """Records a notification that a session's folder came or went."""
        if folder := self._folders.get((key.source, key.agent)):
            folder.stamps[key.id], folder.notified = UNSURE, True
            self._note_change(key, now, now)

    def recent(self, now: float) -> dict[SessionKey, float]:
        """The sessions that changed lately and when they did, newest first."""
        newest = heapq.nlargest(MAX_RECENT, self._recent.items(), key=itemgetter(1))
        since = now - RECENT_SECONDS
        # A time is ahead of `now` if the clock was set back.
        self._recent = {key: at if at < now else now for key, at in newest if at > since}
        return dict(self._recent)

    def sweep(
        self, now: float, problems: Problems, watched: Set[SessionKey], *, everything: bool
    ) -> list[SessionKey]:
        """The sessions that need reading, the recent ones first."""
        rotation = self._watched_rotation or list(watched)
        taken, self._watched_rotation = rotation[:_WATCHED_PER_SWEEP], rotation[_WATCHED_PER_SWEEP:]
        unwatched = [key for key in self.recent(now) if key not in watched]
        due = self.changed(unwatched + taken, now, or_unsure=True)
        due += self._came_or_went(now, problems, everything)
        for agent, ids in self._all_ids() if everything else self._next_in_rotation():
            due += self._probe(agent, ids, now, or_unsure=True, find_recent=everything)
        return list(dict.fromkeys(due))

    def changed(
        self, keys: Iterable[SessionKey], now: float, *, or_unsure: bool = False
    ) -> list[SessionKey]:
        changed: list[SessionKey] = []
        for agent, group in groupby(keys, itemgetter(0, 1)):
            changed += self._probe(agent, [key.id for key in group], now, or_unsure=or_unsure)
        return changed

    def _probe(
        self,
        agent: Agent,
        ids: list[str],
        now: float,
        *,
        or_unsure: bool,
        find_recent: bool = False,
    ) -> Iterator[SessionKey]:
        """Yields those that changed. This loop is most of what an idle sidecar does."""
        if not ((folder := self._folders.get(agent)) and folder.path):
            return
        probe, stamps, path = self._sources[agent[0]].probe, folder.stamps, folder.path
        unsure = folder.unsure if or_unsure else ()
        for session_id in ids:
            try:
                stamp, modified = probe(path, session_id)
            except OSError as error:
                stamp, modified = MISSING if isinstance(error, FileNotFoundError) else UNSURE, 0
            if (known := stamps.get(session_id)) is None:
                continue
            if stamp != known or session_id in unsure or (stamp == UNSURE and or_unsure):
                stamps[session_id] = stamp
                yield (key := SessionKey(*agent, session_id))
                self._note_change(key, modified, now)
            elif find_recent:
                self._note_change(SessionKey(*agent, session_id), modified, now)

    def _note_change(self, key: SessionKey, modified: float, now: float) -> None:
        if modified > now - RECENT_SECONDS:
            self._recent[key] = modified if modified < now else now
            if len(self._recent) > 4 * MAX_RECENT:
                self.recent(now)  # drops the oldest

    def _all_ids(self) -> list[tuple[Agent, list[str]]]:
        return [(agent, list(folder.stamps)) for agent, folder in self._folders.items()]

    def _next_in_rotation(self) -> Iterator[tuple[Agent, list[str]]]:
        count = len(self)
        probes = _IDLE_PER_SWEEP if count < _LARGE else _IDLE_PER_SWEEP_IF_LARGE
        while count > 0:
            self._rotation = self._rotation or self._all_ids()
            agent, ids = self._rotation[-1]
            cost = self._sources[agent[0]].probe_cost
            if not (wanted := min(count, probes // cost)):
                return
            taken, ids[-wanted:] = ids[-wanted:], []
            if not ids:
                self._rotation.pop()
            count, probes = count - len(taken), probes - cost * len(taken)
            yield agent, taken

    def _came_or_went(self, now: float, problems: Problems, everything: bool) -> list[SessionKey]:
        found, keys = Problems(), []
        for source in self._sources.values():
            if (paths := list_agent_folders(source, found)) is None:
                continue
            known = [agent for name, agent in self._folders if name == source.name]
            for agent in dict.fromkeys((*paths, *known)):
                folder = self._folders.setdefault((source.name, agent), _AgentFolder())
                if agent not in paths:
                    ids = list(self._folders.pop((source.name, agent)).stamps)
                else:
                    folder.path = paths[agent]
                    is_due = everything or folder.is_due_for_listing(now)
                    ids = folder.relist(now, found) if is_due else []
                keys += [SessionKey(source.name, agent, session_id) for session_id in ids]
        self.changed(keys, now)  # takes their stamps, so that they are not reported again
        for key in keys[-MAX_RECENT:]:
            self._note_change(key, now, now)  # a new session's log may come just after its folder
        self._report_new(found, problems)
        return keys

    def _report_new(self, found: Problems, problems: Problems) -> None:
        """A folder that stays unreadable is reported once, not on every sweep."""
        for kind, problem in found.items():
            if (kind, problem.first) not in self._known_problems:
                problems.add(kind, problem.first, problem.count)
        if found:
            self._known_problems = {(kind, problem.first) for kind, problem in found.items()}
