"""The journal: the facts that no log can give back. So it has a file apart from the ledger.

A session's entries each have a slot, such as its enrollment or one outcome's name. A later entry
replaces the one in its slot. An entry can tell whether a session has folded it, so nothing is
counted twice, whichever of the two files is restored or lost.
"""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import Struct, json

from exporter.analysis.stop import Stop
from exporter.core.facts import TRACES, Assigned, Fact, InBucket, Left, Scored, SessionKey, Started
from exporter.core.session import Session
from exporter.core.users import Named
from exporter.ledger.database import (
    KEYS_JOINED_TO,
    Damaged,
    Format,
    Unavailable,
    connect_to_write,
    guarded,
    pack,
    read_as_current,
    unpack,
)

FILE = "enrollments.sqlite"
_SCHEMA = """
CREATE TABLE entries (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL, agent TEXT NOT NULL, id TEXT NOT NULL, slot TEXT NOT NULL,
    at REAL NOT NULL, had_log INTEGER, entry BLOB NOT NULL,
    UNIQUE (source, agent, id, slot)
);
CREATE INDEX entries_unchecked ON entries (at) WHERE slot = 'enrollment' AND had_log IS NULL;
CREATE INDEX entries_traced ON entries (at) WHERE slot = 'turns';
CREATE TABLE traces (
    id TEXT PRIMARY KEY, is_done INTEGER NOT NULL, due INTEGER NOT NULL, spans TEXT NOT NULL
);
CREATE INDEX traces_due ON traces (is_done, due);
CREATE TABLE turns (
    position INTEGER PRIMARY KEY, session TEXT NOT NULL,
    trace TEXT NOT NULL, last_seen INTEGER NOT NULL, change BLOB NOT NULL
);
CREATE INDEX turns_of_session ON turns (session);
CREATE INDEX turns_of_trace ON turns (trace, last_seen);
"""
_IS_KEY = "source = ? AND agent = ? AND id = ?"
_PAGE = 1000
_STOP = json.Decoder(Stop)


def _from_format_1(db: sqlite3.Connection) -> None:
    """Format 1 held only enrollments."""
    for statement in _SCHEMA.split(";"):
        db.execute(statement)
    db.execute(
        """INSERT INTO entries
        SELECT sequence, source, agent, id, 'enrollment', at, had_log, enrollment
        FROM enrollments"""
    )
    db.execute("DELETE FROM sqlite_sequence WHERE name = 'entries'")
    db.execute("UPDATE sqlite_sequence SET name = 'entries' WHERE name = 'enrollments'")
    db.execute("DROP TABLE enrollments")


FORMAT = Format(_SCHEMA, migrations=[_from_format_1])


class Enrollment(Struct, frozen=True):
    principal: str
    channel: str | None
    at: float
    arms: dict[str, str | None]
    bucket: int | None = None  # of the user that it named
    attributes: dict[str, str] = {}  # only those listed under `segments`

    @property
    def slot(self) -> str:
        return "enrollment"

    def news_for(self, session: Session) -> list[Fact]:
        if not session.can_enroll:
            return []
        at = datetime.fromtimestamp(self.at, UTC)
        assigned = (Assigned(name, key, at, whole_log=True) for name, key in self.arms.items())
        user = [] if self.bucket is None else [InBucket(self.bucket, Named.enrolled_user)]
        return [Started(self.channel, self.principal, self.attributes), *user, *assigned]


class SentOutcome(Struct, frozen=True):
    name: str
    value: int | None  # in billionths. None withdraws it
    at: float

    @property
    def slot(self) -> str:
        return f"outcome {self.name}"

    def news_for(self, session: Session) -> list[Fact]:
        is_folded = (self.name, self.value) in session.sent_outcomes.items()
        return [] if is_folded else [Scored(self.name, self.value, is_sent=True)]


class Leaving(Struct, frozen=True):
    """The session was served a forced variant."""

    experiment: str
    after_turns: int
    at: float

    @property
    def slot(self) -> str:
        return f"leaving {self.experiment}"

    def news_for(self, session: Session) -> list[Fact]:
        is_folded = self.experiment in session.departures
        return [] if is_folded else [Left(self.experiment, self.at, self.after_turns)]


class Traced(Struct, frozen=True):
    """When the session last gained a turn from traces. Its source reads those, as from a log."""

    at: float

    @property
    def slot(self) -> str:
        return "turns"

    def news_for(self, session: Session) -> list[Fact]:
        return []


Entry = Enrollment | Leaving | SentOutcome | Traced
# By the first word of the slot.
_DECODERS: dict[str, json.Decoder[Any]] = {
    "enrollment": json.Decoder(Enrollment),
    "leaving": json.Decoder(Leaving),
    "outcome": json.Decoder(SentOutcome),
    "turns": json.Decoder(Traced),
}


def _entry(slot: str, stored: bytes) -> Entry:
    entry: Entry = unpack(stored, _DECODERS[slot.split()[0]])
    return entry


class Journal:
    """For any thread. Whoever holds `lock` knows that no entry is being added."""

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        self.lock = threading.RLock()
        self.path = path = folder / FILE
        with self._guarded():
            self._db = (read_as_current if read_only else connect_to_write)(path, FORMAT)
        self.last: int = self._query("SELECT max(sequence) FROM entries")[0][0] or 0

    def close(self) -> None:
        with self.lock:
            self._db.close()

    def add(self, entries: Iterable[tuple[SessionKey, Entry]]) -> None:
        """They are all on disk when this returns."""
        rows = ((*key, entry.slot, entry.at, pack(entry)) for key, entry in entries)
        with self.using():
            with self._db:
                self._db.executemany(
                    "REPLACE INTO entries VALUES (NULL, ?, ?, ?, ?, ?, NULL, ?)", rows
                )
            self.last = self._query("SELECT max(sequence) FROM entries")[0][0] or self.last

    def add_stops(self, stops: Mapping[str, Stop]) -> None:
        """By experiment. They are of no session, so they have no source."""
        rows = ((name, stop.at.timestamp(), pack(stop)) for name, stop in stops.items())
        with self.using(), self._db:
            self._db.executemany(
                "REPLACE INTO entries VALUES (NULL, '', '', ?, 'stop', ?, NULL, ?)", rows
            )

    def stops(self) -> dict[str, Stop]:
        with self.using():
            rows = self._query("SELECT id, entry FROM entries WHERE source = ''")
            return {name: unpack(stored, _STOP) for name, stored in rows}

    def facts_for(self, key: SessionKey, session: Session) -> list[Fact]:
        """The facts of the session's entries that it has yet to fold."""
        if not self.last:
            return []
        query = f"SELECT slot, entry FROM entries WHERE {_IS_KEY} ORDER BY slot"
        with self.using():
            entries = [_entry(*row) for row in self._db.execute(query, key)]
        return [fact for entry in entries for fact in entry.news_for(session)]

    def entries_of(self, keys: Iterable[SessionKey]) -> dict[SessionKey, list[Entry]]:
        """For those that have any."""
        found: dict[SessionKey, list[Entry]] = {}
        if not self.last or not (wanted := list(dict.fromkeys(keys))):
            return found
        query = (
            f"SELECT keys.key, slot, entry FROM {KEYS_JOINED_TO.format('entries')} ORDER BY slot"
        )
        with self.using():
            for place, slot, text in self._db.execute(query, (json.encode(wanted).decode(),)):
                found.setdefault(wanted[place], []).append(_entry(slot, text))
        return found

    def after(self, sequence: int) -> dict[int, SessionKey]:
        """The next page of sequence numbers and sessions."""
        query = """SELECT sequence, source, agent, id FROM entries
            WHERE sequence > ? ORDER BY sequence LIMIT ?"""
        return {row[0]: SessionKey(*row[1:]) for row in self._query(query, (sequence, _PAGE))}

    def without_log(self) -> list[SessionKey]:
        """The enrolled sessions that a new fold must count, though they have no log.

        One whose log came and was deleted is not among them.
        """
        return self._enrolled("had_log IS NOT 1")

    def traced(self) -> list[SessionKey]:
        """The sessions that have turns from traces."""
        query = "SELECT source, agent, id FROM entries WHERE slot = 'turns'"
        return [SessionKey(*row) for row in self._query(query)]

    def count_traced(self) -> int:
        return int(self._query("SELECT count(*) FROM entries WHERE slot = 'turns'")[0][0])

    def last_traced_before(self, moment: float) -> list[SessionKey]:
        """A page of those."""
        query = "SELECT source, agent, id FROM entries WHERE slot = 'turns' AND at < ? LIMIT ?"
        return [SessionKey(*row) for row in self._query(query, (moment, _PAGE))]

    def unchecked(self, enrolled_before: float) -> list[SessionKey]:
        return self._enrolled("had_log IS NULL AND at < ? LIMIT 2000", (enrolled_before,))

    def mark(self, had_log: dict[SessionKey, bool]) -> None:
        rows = ((had, *key) for key, had in had_log.items())
        with self.using(), self._db:
            self._db.executemany(f"UPDATE entries SET had_log = ? WHERE {_IS_KEY}", rows)

    def move(self, new_keys: Mapping[SessionKey, SessionKey]) -> None:
        """Gives each session's entries to the key that it now counts under."""
        statement = f"UPDATE OR IGNORE entries SET agent = ?, id = ? WHERE {_IS_KEY}"
        with self.using(), self._db:
            self._db.executemany(
                statement, ((new.agent, new.id, *key) for key, new in new_keys.items())
            )

    def forget(self, keys: Sequence[SessionKey]) -> None:
        with self.using(), self._db:
            self._db.executemany(f"DELETE FROM entries WHERE {_IS_KEY}", keys)
            traced = ((key.id,) for key in keys if key.source == TRACES)
            self._db.executemany("DELETE FROM turns WHERE session = ?", traced)

    def _enrolled(self, condition: str, parameters: Sequence[object] = ()) -> list[SessionKey]:
        query = f"SELECT source, agent, id FROM entries WHERE slot = 'enrollment' AND {condition}"
        return [SessionKey(*row) for row in self._query(query, parameters)]

    def _query(self, query: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self.using():
            return self._db.execute(query, parameters).fetchall()

    @contextmanager
    def using(self) -> Iterator[sqlite3.Connection]:
        with self._guarded():
            yield self._db

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self.lock, guarded(self.path):
                yield
        except Damaged as damage:
            raise Unavailable(
                f"{damage}. Enrollments, outcomes and traces cannot be rebuilt: restore that file "
                "from a backup, or move it away to go on with those that the ledger has counted"
            ) from damage
