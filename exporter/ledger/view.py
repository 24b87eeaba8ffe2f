"""Reads the ledger from other threads and processes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import json

from exporter.core.bridge import Sample
from exporter.core.facts import SessionKey
from exporter.core.session import Session
from exporter.ledger.database import KEYS_JOINED_TO, Damaged, connect_to_read, guarded, unpack
from exporter.ledger.schema import FORMAT, SESSION

_PAGE = 1000
_ANY_METADATA = json.Decoder(dict[str, Any])


class LedgerView:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: Damaged | None = None  # for the writer to act on
        self._lock = threading.RLock()
        with guarded(path):
            self._db = connect_to_read(path, FORMAT)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def ledger_id(self) -> str | None:
        """It decodes no other field, so it can read a ledger of any format."""
        with self._reading():
            rows = self.query("SELECT value FROM head")
            return unpack(rows[0][0], _ANY_METADATA)["id"] if rows else None

    def session(self, key: SessionKey) -> Session | None:
        query = "SELECT state FROM sessions WHERE source = ? AND agent = ? AND id = ?"
        rows = self.query(query, key)
        return self.decode_session(rows[0][0]) if rows else None

    def sessions(self, keys: Sequence[SessionKey]) -> dict[SessionKey, Session]:
        """Those of them that have a row."""
        query = f"SELECT keys.key, state FROM {KEYS_JOINED_TO.format('sessions')}"
        with self._reading():
            rows = self.query(query, (json.encode(keys).decode(),))
            return {keys[place]: unpack(state, SESSION) for place, state in rows}

    def decode_session(self, stored: bytes) -> Session:
        with self._reading():
            return unpack(stored, SESSION)

    def decode_sessions(self, stored: Sequence[bytes]) -> list[Session]:
        with self._reading():
            return [unpack(state, SESSION) for state in stored]

    def samples(self, after: int, experiment: str | None = None) -> list[tuple[int, str]]:
        """The next page of sequence numbers and samples, as JSON."""
        query = """SELECT sequence, sample FROM abs
            WHERE sequence > ? AND experiment = coalesce(?, experiment) ORDER BY sequence LIMIT ?"""
        return self.query(query, (after, experiment, _PAGE))

    def decode_sample(self, text: str) -> Sample:
        with self._reading():
            return json.decode(text, type=Sample)

    def query(self, query: str, parameters: Sequence[object] = ()) -> list[Any]:
        with self._reading():
            return self._db.execute(query, parameters).fetchall()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self._lock, guarded(self.path):
                yield
        except Damaged as damage:
            self.damage = damage
            raise
