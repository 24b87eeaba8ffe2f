"""Puts off the reading of a log that streams in mid-turn, as counters move only when a turn ends.

Its new bytes are searched for a turn's start or end, which costs far less than a reading. It is
read as soon as they may hold one, or it stops growing, and otherwise every few seconds.
"""

from collections.abc import Mapping
from contextlib import suppress

from exporter.core.facts import SessionKey
from exporter.pipeline.reader import LogState, Update
from exporter.sources.source import Source, StreamingSource

PUT_OFF_SECONDS = 3


class Streaming:
    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = {n: s for n, s in sources.items() if isinstance(s, StreamingSource)}
        self._logs: dict[SessionKey, tuple[int, float]] = {}  # how far searched, and when read

    def note(self, update: Update, now: float) -> None:
        key, session = update.key, update.session
        if update.state is LogState.DONE and session.open_turns and key.source in self._sources:
            self._logs[key] = session.position, now
        else:
            self._logs.pop(key, None)

    def forget_overdue(self, now: float) -> None:
        logs = self._logs.items()
        self._logs = {key: log for key, log in logs if abs(now - log[1]) < PUT_OFF_SECONDS}

    def can_wait(self, key: SessionKey, now: float) -> bool:
        searched, read = self._logs.pop(key, (0, float("-inf")))
        if abs(now - read) < PUT_OFF_SECONDS:
            with suppress(OSError):  # the reading reports it
                if end := self._sources[key.source].mid_turn_until(key, searched):
                    self._logs[key] = end, read
                    return True
        return False
