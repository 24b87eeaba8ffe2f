"""A fork starts with copies of another conversation's events and usage. This tells which."""

import os
from contextlib import suppress
from datetime import UTC, datetime

from exporter.sources.openhands.folder import STATE, Folder
from exporter.sources.openhands.records import decode_state
from exporter.sources.openhands.usage import Spent, Usage


class Fork:
    """An event is a copy if the source conversation has it. Where that is gone, times decide."""

    def __init__(self, folder: Folder, source: str, made_at: datetime) -> None:
        self.source_status: os.stat_result | None = None
        self._made_at = made_at.timestamp()
        self._source_events: set[str] = set()
        self._source_usage: Usage | None = None
        with suppress(OSError), folder.sibling(source) as other:
            self._source_events = {_event_id(name) for _, name in other.events()}
            self.source_status = other.events_status() if self._source_events else None
            if (file := other.file(STATE)) and (state := decode_state(file.content or b"")):
                self._source_usage = Usage(state)
        # The server writes the copies before it dates the fork. Later times are a backup tool's.
        self._has_own_times = any(
            folder.event_status(name).st_mtime <= self._made_at for _, name in folder.events()[:1]
        )

    def source_has(self, name: str) -> bool:
        return _event_id(name) in self._source_events

    def is_later_than(self, at: datetime | None, written: float) -> bool:
        if self._has_own_times:
            return written <= self._made_at
        return at is None or at.replace(tzinfo=UTC).timestamp() <= self._made_at

    def inherited(self, usage: Usage, last_copied: int) -> Spent:
        return usage.inherited(self._made_at, self._source_usage, last_copied)


def _event_id(name: str) -> str:
    return name.split("-", 2)[2]
