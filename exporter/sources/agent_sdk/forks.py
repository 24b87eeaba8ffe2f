"""Tells the lines that a log was copied with from its own."""

import os
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from exporter.sources.agent_sdk.events import Json, session_id_in
from exporter.sources.agent_sdk.search import find_before, holds, lines_before

_MOST_OPEN = 4


def last_owner(file: int) -> str | None:
    """The last `sessionId` in a log."""
    return next(
        filter(None, map(session_id_in, reversed(lines_before(file, os.fstat(file).st_size)))), None
    )


class Origins:
    """A folder may simply be named differently from its `sessionId`, so another id is no proof.

    A line is another session's if this log goes on under its folder's name, or if the same line is
    in the log of the session that it names, or of the one that this log ends under.
    """

    def __init__(self, file: int, session_id: str, open_log: Callable[[str], int]) -> None:
        self._file = file
        self._session_id = session_id
        self._open_log = open_log
        self._others: dict[str, int | None] = {}  # the logs that were opened, by session
        self._distance = 0  # how much later the last copied line is here than in its owner's log

    def other_owner(self, text: Json) -> str | None:
        """The event's `sessionId`, unless that is the folder's name."""
        owner = session_id_in(text)
        return None if owner == self._session_id else owner

    def is_copied(self, owner: str, offset: int, line: bytes, at: datetime | None) -> bool:
        if self._last_owner == self._session_id:
            return True
        files = map(self._log_of, dict.fromkeys((owner, self._last_owner or owner)))
        return any(file is not None and self._has(file, offset, line, at) for file in files)

    def close(self) -> None:
        while self._others:
            if (file := self._others.popitem()[1]) is not None:
                os.close(file)

    @cached_property
    def _last_owner(self) -> str | None:
        return last_owner(self._file)

    def _has(self, file: int, offset: int, line: bytes, at: datetime | None) -> bool:
        if holds(file, offset - self._distance, line):
            return True
        if (found := find_before(file, os.fstat(file).st_size, line, at)) is not None:
            self._distance = offset - found
        return found is not None

    def _log_of(self, owner: str) -> int | None:
        if owner not in self._others:
            if len(self._others) >= _MOST_OPEN:
                self.close()
            self._others[owner] = None
            if "/" not in owner and owner not in (".", ".."):
                with suppress(OSError, ValueError):
                    self._others[owner] = self._open_log(owner)
        return self._others[owner]
