"""Reads the ledger from other threads and processes."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import json

from exporter.ledger.database import Damaged, connect_to_read, guarded
from exporter.ledger.schema import VERSION, Head

_PAGE = 1000


class LedgerView:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: Damaged | None = None  # for the writer to act on
        self._lock = threading.Lock()
        with guarded(path):
            self._db = connect_to_read(path, VERSION)

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def head(self) -> Head | None:
        rows = self.query("SELECT value FROM head")
        return self.decode(rows[0][0], Head) if rows else None

    def samples(self, after: int, experiment: str | None = None) -> list[tuple[int, str]]:
        """The next page of sequence numbers and samples, as JSON."""
        query = """SELECT sequence, sample FROM abs
            WHERE sequence > ? AND experiment = coalesce(?, experiment) ORDER BY sequence LIMIT ?"""
        return self.query(query, (after, experiment, _PAGE))

    def query(self, query: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            with self._lock, guarded(self.path):
                return self._db.execute(query, parameters).fetchall()
        except Damaged as damage:
            self.damage = damage
            raise

    def decode(self, text: bytes | str, kind: type[Any]) -> Any:
        try:
            with guarded(self.path):
                return json.decode(text, type=kind)
        except Damaged as damage:
            self.damage = damage
            raise
