"""Tells new events from those that a log has shown before.

While a log grows, its earlier lines are the proof: an event that steps back, and whose very line
is earlier in the file, is a repeat. Once it is rewritten those lines are gone, and times decide:
an event is old if it falls in a span of time that the former file covered.
"""

from collections.abc import Callable, Container, Sequence
from datetime import UTC, datetime
from functools import partial
from zlib import crc32

from msgspec import json

from exporter.sources.agent_sdk.deltas import DELTAS
from exporter.sources.agent_sdk.events import Envelope, salvage
from exporter.sources.agent_sdk.memory import NEVER, Memory
from exporter.sources.agent_sdk.search import find_before, holds, lines_before
from exporter.sources.agent_sdk.spans import PAUSE

_LATEST = datetime(9999, 1, 1, tzinfo=UTC)  # a pause can still be added to it
_ENDS = ("turn.completed", "turn.failed")


class Repeats:
    """Deltas are decoded only for a rule, so they have no say in what other events are."""

    def __init__(self, memory: Memory, file: int) -> None:
        self._memory = memory
        self._file = file
        self._last: Envelope | None = None

    def new_among(
        self,
        events: Sequence[Envelope],
        types: Container[str],
        line_of: Callable[[int], tuple[int, bytes]],
    ) -> list[int]:
        """The numbers of the new events of these types. `line_of` gives an offset and a line."""
        memory, new = self._memory, []
        latest, horizon, plain = memory.at, NEVER, None
        for number, event in enumerate(events):
            # Nearly every event is simply a little later than the one before.
            if (at := event.at) and latest < at <= horizon and event.type not in DELTAS:
                latest, plain = at, event
                if event.type in types:
                    new.append(number)
                continue
            if plain:
                self._move_to(plain, latest)
            if self._is_new(event, partial(line_of, number)) and event.type in types:
                new.append(number)
            latest, plain = memory.at, None
            horizon = NEVER if memory.distance or memory.replaced else min(latest, _LATEST) + PAUSE
        if plain:
            self._move_to(plain, latest)
        self._mark_last()
        return new

    def _is_new(self, event: Envelope, line: Callable[[], tuple[int, bytes]]) -> bool:
        memory = self._memory
        at = event.at or memory.at
        if event.type in DELTAS:
            return self._is_new_delta(event, at, *line())
        if (memory.distance or self._steps_back(event)) and self._is_repeat(event, *line()):
            return False
        if at < memory.at or at - memory.at > PAUSE:
            self._mark_last()
            memory.spans, memory.since = memory.all_spans(), at
        self._move_to(event, at)
        if memory.replaced and self._was_in_former_file(event):
            return False
        memory.is_rereading = False
        return True

    def _move_to(self, event: Envelope, at: datetime) -> None:
        memory = self._memory
        if at == memory.at:
            memory.ties, memory.top_index = memory.ties + 1, max(memory.top_index, event.index)
        else:
            memory.ties, memory.top_index = 1, event.index
        memory.at, memory.index, self._last = at, event.index, event

    def _was_in_former_file(self, event: Envelope) -> bool:
        memory, mark = self._memory, _mark_of(event)
        for span in memory.replaced or ():
            if span.covers(memory.at, memory.ties, event.index, mark):
                is_unique = event.turn_id is not None and event.type.startswith("turn.")
                if is_unique and (memory.at, mark) == (span.last, span.last_mark):
                    memory.ties = span.ties  # the old events end here, however many were dropped
                return True
        return False

    def _steps_back(self, event: Envelope) -> bool:
        """Real events can be identical, so only one that is out of order may be a repeat."""
        memory = self._memory
        if event.at != memory.at:
            return event.at is not None and event.at < memory.at
        if event.type in _ENDS and event.turn_id is not None:
            self._mark_last()
            if _mark_of(event) == memory.mark:  # one turn does not end twice in a row
                return True
        if event.index == memory.index:
            return event.index > 0 and not memory.shares_index
        # An index may restart with each turn, and then only `turnId` tells the turns apart.
        is_named = event.turn_id is not None or event.type == "session.started"
        return 0 <= event.index < memory.index and is_named

    def _is_repeat(self, event: Envelope, offset: int, line: bytes) -> bool:
        memory = self._memory
        if memory.distance and holds(self._file, offset - memory.distance, line):
            return True
        found = find_before(self._file, offset, line, event.at) if self._steps_back(event) else None
        if found and event.at == memory.at and self._shares_index(event, found, line):
            memory.shares_index = True
            found = found if self._steps_back(event) else None
        memory.distance = 0 if found is None else offset - found
        return found is not None

    def _shares_index(self, event: Envelope, offset: int, line: bytes) -> bool:
        """True if another event with this one's index comes before its line at `offset`."""
        others = (
            other for other in lines_before(self._file, offset)[::-1] if other != line.rstrip()
        )
        before = salvage(next(others, b""))
        return before is not None and before.envelope.index == event.index > 0

    def _is_new_delta(self, event: Envelope, at: datetime, offset: int, line: bytes) -> bool:
        memory, place = self._memory, (at, event.index)
        if memory.distance and holds(self._file, offset - memory.distance, line):
            return False
        tie = memory.ties + 1 if at == memory.at else 1
        if any(span.covers(at, tie, event.index, -1) for span in memory.replaced or ()):
            return False
        last = memory.last_delta
        if last and (place <= last if memory.is_rereading else place == last and event.index > 0):
            return False
        memory.last_delta = place
        return True

    def _mark_last(self) -> None:
        if self._last:
            self._memory.mark, self._last = _mark_of(self._last), None


def _mark_of(event: Envelope) -> int:
    return crc32(json.encode((event.type, event.turn_id, event.data.usage)))
