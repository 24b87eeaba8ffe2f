"""Decides how much of a log is history: written before the ledger began to follow its root.

What a root holds when the ledger is first given it is history, by position. A log that turns up
later, on a late volume or in a folder that was unreadable, is history if it was last modified
before then.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import structs

from exporter.core.facts import SessionKey
from exporter.core.problems import Problems
from exporter.core.session import Session
from exporter.sources.listing import list_sessions
from exporter.sources.source import END, FolderSource


class HistoryFound(Exception):
    """History has turned up before anything was counted, so it can be the first replay."""


def ends_of_logs(sources: Iterable[FolderSource]) -> Iterator[tuple[SessionKey, int]]:
    for source in sources:
        for key in list_sessions([source], Problems()):
            try:
                yield key, source.end(key)
            except FileNotFoundError:
                continue
            except OSError:
                yield key, END  # its history is whatever it holds once it can be read


def with_history(source: FolderSource, key: SessionKey, session: Session, since: float) -> Session:
    """The session with all its log as history, if that is unread and older than `since`."""
    if session.history is None and not session.position:
        with suppress(OSError):  # the reading reports it
            if probe(source, key)[1] < since:
                return structs.replace(session, history=source.end(key) or None)
    return session


def probe(source: FolderSource, key: SessionKey) -> tuple[int, float]:
    return source.probe(os.path.dirname(source.place(key)), key.id)
