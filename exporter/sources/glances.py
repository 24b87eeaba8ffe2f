"""Spares a streaming session a reading for each of its deltas. A glance costs a tenth of one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from exporter.core.facts import SessionKey
from exporter.sources.source import Source

_MAX_SWEEPS = 6
_BUSY_MOVES = 6  # between two sweeps


@dataclass(slots=True)
class _Mark:
    position: int
    moves: int = 0  # since the last sweep
    sweeps: int = 0  # that have passed it by since it was read


class Glances:
    """This only decides when a session is read: when a turn ends, it falls quiet, or 3 s pass."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self.streaming: set[SessionKey] = set()  # had news at a glance, as of the last sweep
        self.busy: set[SessionKey] = set()  # had news at most glances
        self._sources = sources
        self._marks: dict[SessionKey, _Mark] = {}

    def note(self, key: SessionKey, position: int) -> None:
        """Records how far a reading came."""
        mark = self._marks.setdefault(key, _Mark(position))
        mark.position, mark.sweeps = position, 0

    def forget(self, key: SessionKey) -> None:
        """Only a log that was read to its end may be glanced at."""
        self._marks.pop(key, None)
        self.streaming.discard(key)

    def urgent(self, keys: Iterable[SessionKey]) -> list[SessionKey]:
        """Those whose news cannot wait."""
        urgent, marks, sources = [], self._marks, self._sources
        for key in keys:
            mark = marks.get(key)
            if not mark or (position := sources[key.source].glance(key, mark.position)) is None:
                urgent.append(key)
            elif position != mark.position:
                mark.position = position
                mark.moves += 1
        return urgent

    def overdue(self, changed: Iterable[SessionKey]) -> list[SessionKey]:
        """Those of a sweep's finds that have waited enough. Call it once for each sweep."""
        marks = self._marks = {key: mark for key, mark in self._marks.items() if mark.moves}
        self.streaming = set(marks)
        self.busy = {key for key, mark in marks.items() if mark.moves >= _BUSY_MOVES}
        for mark in marks.values():
            mark.moves, mark.sweeps = 0, mark.sweeps + 1
        return [key for key in changed if key not in marks or not self._can_wait(key, marks[key])]

    def _can_wait(self, key: SessionKey, mark: _Mark) -> bool:
        """It takes another glance, since a sweep tells only once that a session has gone."""
        glance = self._sources[key.source].glance
        return mark.sweeps < _MAX_SWEEPS and glance(key, mark.position) is not None
