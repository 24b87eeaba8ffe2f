"""The journal: the facts that no log can give back. So it has a file apart from the ledger."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import Struct, json

from exporter.core.facts import Assigned, Fact, SessionKey, Started
from exporter.core.session import Session
from exporter.ledger.database import (
    Damaged,
    Format,
    Unavailable,
    connect_to_read,
    connect_to_write,
    guarded,
    pack,
    unpack,
)

FILE = "enrollments.sqlite"
_SCHEMA = """
CREATE TABLE enrollments (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL, agent TEXT NOT NULL, id TEXT NOT NULL,
    at REAL NOT NULL, had_log INTEGER, enrollment BLOB NOT NULL,
    UNIQUE (source, agent, id)
);
CREATE INDEX enrollments_unchecked ON enrollments (at) WHERE had_log IS NULL;
"""
FORMAT = Format(_SCHEMA)
_IS_KEY = "source = ? AND agent = ? AND id = ?"
_PAGE = 256


class Enrollment(Struct, frozen=True):
    principal: str
    channel: str | None
    at: float
    arms: dict[str, str | None]

    def facts(self) -> list[Fact]:
        at = datetime.fromtimestamp(self.at, UTC)
        assigned = (Assigned(name, key, at, whole_log=True) for name, key in self.arms.items())
        return [Started(self.channel, self.principal), *assigned]


_ENROLLMENT = json.Decoder(Enrollment)


class Journal:
    """For any thread. Whoever holds `lock` knows that no enrollment is being added."""

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self.lock = threading.RLock()
        self._path = path = folder / FILE
        with self._using():
            self._db = (
                connect_to_read(path, FORMAT) if read_only else connect_to_write(path, FORMAT)
            )
        self.last: int = self._query("SELECT max(sequence) FROM enrollments")[0][0] or 0

    def close(self) -> None:
        with self.lock:
            self._db.close()

    def add(self, key: SessionKey, enrollment: Enrollment) -> None:
        """It is on disk when this returns."""
        statement = "INSERT INTO enrollments VALUES (NULL, ?, ?, ?, ?, NULL, ?)"
        with self._using():
            with self._db:
                added = self._db.execute(statement, (*key, enrollment.at, pack(enrollment)))
            self.last = added.lastrowid or self.last

    def facts_for(self, key: SessionKey, session: Session) -> list[Fact]:
        """The facts of the session's enrollment, if it has one that it has yet to fold."""
        if not (self.last and session.can_enroll):
            return []
        with self._using():
            rows = self._query(f"SELECT enrollment FROM enrollments WHERE {_IS_KEY}", key)
            return unpack(rows[0][0], _ENROLLMENT).facts() if rows else []

    def after(self, sequence: int) -> dict[int, SessionKey]:
        """The next page of sequence numbers and sessions."""
        query = """SELECT sequence, source, agent, id FROM enrollments
            WHERE sequence > ? ORDER BY sequence LIMIT ?"""
        return {row[0]: SessionKey(*row[1:]) for row in self._query(query, (sequence, _PAGE))}

    def without_log(self) -> list[SessionKey]:
        """Those that a new fold must count though they have no log. A deleted one is forgotten."""
        return self._keys("had_log IS NOT 1")

    def unchecked(self, enrolled_before: float) -> list[SessionKey]:
        return self._keys("had_log IS NULL AND at < ? LIMIT 2000", (enrolled_before,))

    def mark(self, had_log: dict[SessionKey, bool]) -> None:
        rows = ((had, *key) for key, had in had_log.items())
        with self._using(), self._db:
            self._db.executemany(f"UPDATE enrollments SET had_log = ? WHERE {_IS_KEY}", rows)

    def forget(self, keys: Iterable[SessionKey]) -> None:
        with self._using(), self._db:
            self._db.executemany(f"DELETE FROM enrollments WHERE {_IS_KEY}", keys)

    def _keys(self, condition: str, parameters: Sequence[object] = ()) -> list[SessionKey]:
        query = f"SELECT source, agent, id FROM enrollments WHERE {condition}"
        return [SessionKey(*row) for row in self._query(query, parameters)]

    def _query(self, query: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._using():
            return self._db.execute(query, parameters).fetchall()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            with self.lock, guarded(self._path):
                yield
        except Damaged as damage:
            raise Unavailable(
                f"{damage}. Enrollments cannot be rebuilt: restore that file from a backup, or "
                "move it away to go on with those that the ledger has counted"
            ) from damage
