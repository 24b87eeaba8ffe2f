"""Finds new, changed and deleted sessions by polling. This is the truth; notifications are hints.

Recent sessions are probed on every sweep. The others take turns, at a fixed rate.
"""

import heapq
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from exporter.core.facts import SessionKey
from exporter.core.problems import Problems
from exporter.sources.files import stamp_of, trusted_stamp
from exporter.sources.listing import list_agent_folders, list_session_ids
from exporter.sources.source import MISSING, UNSURE, Source

INTERVAL = 0.5
RECENT_SECONDS = 3600
MAX_RECENT = 512
_RELIST_SECONDS = 60
# A round of 10,000 sessions takes under 5 s, and one of 100,000 under a minute.
_TURNS_PER_SWEEP = 1150
_TURNS_PER_SWEEP_IF_LARGE = 875
_LARGE = 12_000
# The larger a folder, the less often it is listed: while it keeps changing, and when it does not.
_LISTED_PER_SECOND = 250_000
_RELISTED_PER_SECOND = 300

Place = tuple[str, str]  # a source and an agent


@dataclass
class Shelf:
    """One agent's folder of sessions."""

    path: str = ""
    stamps: dict[str, int] = field(default_factory=dict)  # all that an idle session costs
    stamp: int = UNSURE
    listed: float = float("-inf")
    notified: bool = False  # notifications have told of its changes since it was listed


class Sweep:
    def __init__(self, sources: Mapping[str, Source]) -> None:
        self.shelves: dict[Place, Shelf] = {}
        self._sources = sources
        self._recent: dict[SessionKey, float] = {}
        self._turns: list[tuple[Place, list[str]]] = []  # what is left of this round
        self._known_problems: set[tuple[object, str]] = set()

    def __len__(self) -> int:
        return sum(len(shelf.stamps) for shelf in self.shelves.values())

    def __contains__(self, key: SessionKey) -> bool:
        shelf = self.shelves.get((key.source, key.agent))
        return shelf is not None and key.id in shelf.stamps

    def remember(self, stamps: Iterable[tuple[str, str, str, int]]) -> None:
        for source, agent, session_id, stamp in stamps:
            if source in self._sources:
                shelf = self.shelves.get((source, agent))
                if shelf is None:
                    shelf = self.shelves[source, agent] = Shelf()
                shelf.stamps[session_id] = stamp

    def note(self, key: SessionKey, stamp: int, modified: float, now: float) -> None:
        """Records what a reading saw."""
        shelf = self.shelves.get((key.source, key.agent))
        if shelf and key.id in shelf.stamps:
            shelf.stamps[key.id] = stamp
            self._touch(key, modified, now)

    def announce(self, key: SessionKey, now: float) -> None:
        """Takes a notification's word that a session's folder came or went."""
        if shelf := self.shelves.get((key.source, key.agent)):
            shelf.stamps[key.id], shelf.notified = UNSURE, True
            self._touch(key, now, now)

    def recent(self, now: float) -> list[SessionKey]:
        """The sessions that changed lately, newest first."""
        newest = heapq.nlargest(MAX_RECENT, self._recent, key=self._recent.__getitem__)
        since = now - RECENT_SECONDS
        self._recent = {key: self._recent[key] for key in newest if self._recent[key] > since}
        if self._recent and self._recent[newest[0]] > now:  # the clock was set back
            self._recent = {key: min(moment, now) for key, moment in self._recent.items()}
        return list(self._recent)

    def sweep(self, now: float, problems: Problems, *, everything: bool) -> list[SessionKey]:
        """The sessions that need reading, the likeliest to be waited for first."""
        due = self.changed(self.recent(now), now)
        due += self._came_or_went(now, problems, everything)
        for place, ids in self._everyone() if everything else self._next_turns():
            due += self._probe(place, ids, now, touch=everything)
        return list(dict.fromkeys(due))

    def changed(self, keys: Iterable[SessionKey], now: float) -> list[SessionKey]:
        changed: list[SessionKey] = []
        for place, group in groupby(keys, itemgetter(0, 1)):
            changed += self._probe(place, [key.id for key in group], now)
        return changed

    def _probe(
        self, place: Place, ids: list[str], now: float, *, touch: bool = False
    ) -> Iterator[SessionKey]:
        """Yields those that changed. This loop is most of what an idle sidecar does."""
        if not ((shelf := self.shelves.get(place)) and shelf.path):
            return
        probe, stamps, path = self._sources[place[0]].probe, shelf.stamps, shelf.path
        for session_id in ids:
            try:
                stamp, modified = probe(path, session_id)
            except OSError as error:
                stamp, modified = MISSING if isinstance(error, FileNotFoundError) else UNSURE, 0
            if stamp != stamps.get(session_id, stamp) or (stamp == UNSURE and session_id in stamps):
                yield SessionKey(*place, session_id)
            elif touch:
                self._touch(SessionKey(*place, session_id), modified, now)

    def _touch(self, key: SessionKey, modified: float, now: float) -> None:
        if modified > now - RECENT_SECONDS:
            self._recent[key] = min(modified, now)
            if len(self._recent) > 4 * MAX_RECENT:
                self.recent(now)

    def _everyone(self) -> list[tuple[Place, list[str]]]:
        return [(place, list(shelf.stamps)) for place, shelf in self.shelves.items()]

    def _next_turns(self) -> Iterator[tuple[Place, list[str]]]:
        count = len(self)
        share = min(count, _TURNS_PER_SWEEP if count < _LARGE else _TURNS_PER_SWEEP_IF_LARGE)
        while share > 0:
            self._turns = self._turns or self._everyone()
            place, ids = self._turns[-1]
            yield place, ids[-share:]
            if len(ids) <= share:
                self._turns.pop()
            left, ids[-share:] = share - len(ids), []
            share = left

    def _came_or_went(self, now: float, problems: Problems, everything: bool) -> list[SessionKey]:
        found, keys = Problems(), []
        for source in self._sources.values():
            if (paths := list_agent_folders(source, found)) is None:
                continue
            known = [agent for name, agent in self.shelves if name == source.name]
            for agent in dict.fromkeys((*paths, *known)):
                shelf = self.shelves.setdefault((source.name, agent), Shelf())
                if agent not in paths:
                    ids = list(self.shelves.pop((source.name, agent)).stamps)
                else:
                    shelf.path = paths[agent]
                    ids = _relist(shelf, now, found) if everything or _is_due(shelf, now) else []
                keys += [SessionKey(source.name, agent, session_id) for session_id in ids]
        for key in keys[-MAX_RECENT:]:
            self._touch(key, now, now)  # a new session's log may be a moment behind its folder
        self._report_new(found, problems)
        return keys

    def _report_new(self, found: Problems, problems: Problems) -> None:
        """A folder that stays unreadable is reported once, not on every sweep."""
        for kind, problem in found.items():
            if (kind, problem.first) not in self._known_problems:
                problems.add(kind, problem.first, problem.count)
        if found:
            self._known_problems = {(kind, problem.first) for kind, problem in found.items()}


def _is_due(shelf: Shelf, now: float) -> bool:
    age, count = abs(now - shelf.listed), len(shelf.stamps)
    if age >= max(_RELIST_SECONDS, count / _RELISTED_PER_SECOND):
        return True  # on some file systems, a folder's time says nothing
    is_trusted = shelf.notified and count >= _LARGE and age < _RELIST_SECONDS
    if is_trusted or age < count / _LISTED_PER_SECOND:
        return False
    try:
        return stamp_of(os.stat(shelf.path)) != shelf.stamp
    except OSError:
        return True


def _relist(shelf: Shelf, now: float, problems: Problems) -> list[str]:
    """The ids that came or went."""
    try:
        stamp = trusted_stamp(os.stat(shelf.path))
    except OSError:
        stamp = UNSURE
    if (ids := list_session_ids(shelf.path, problems)) is None:
        return []
    shelf.stamp, shelf.listed, shelf.notified = stamp, now, False
    came = [session_id for session_id in ids if session_id not in shelf.stamps]
    shelf.stamps.update(dict.fromkeys(came, UNSURE))
    went = list(shelf.stamps.keys() - set(ids)) if len(shelf.stamps) > len(ids) else []
    for session_id in went:
        del shelf.stamps[session_id]
    return went + came
