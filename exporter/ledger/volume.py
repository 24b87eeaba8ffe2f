"""Keeps room on the data folder's volume. Samples give way, as all else is needed to count."""

import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

_MIB = 1 << 20
_SPARE_FILE = "spare"
_SPARE_BYTES = _MIB
_SAMPLE_BYTES = 1024  # about twice the usual
_EVICTED_AT_ONCE = 200  # so that the transaction fits in the spare room


def reserve(size: int) -> int:
    """The bytes that samples must leave free on a volume of this size."""
    return min(max(size // 4, 8 * _MIB), size // 2, 256 * _MIB)


def write_ahead_bytes(folder: Path) -> int:
    """How long each file's write-ahead log may grow before it is merged into the file."""
    return min(reserve(shutil.disk_usage(folder).total) // 8, 4 * _MIB)


def tend_spare(folder: Path) -> None:
    """SQLite needs room even to delete, so a file holds some until the volume is full."""
    spare = folder / _SPARE_FILE
    with suppress(OSError):
        size, _, free = shutil.disk_usage(folder)
        if free < _SPARE_BYTES:
            spare.unlink()
        elif free > reserve(size) // 2 and not spare.exists():
            spare.write_bytes(bytes(_SPARE_BYTES))


class Volume:
    """Use it outside any transaction."""

    def __init__(self, db: sqlite3.Connection, folder: Path) -> None:
        self._db = db
        self._folder = folder
        self._page_bytes: int = db.execute("PRAGMA page_size").fetchone()[0]

    def space(self) -> tuple[int, int]:
        """Its size, and the bytes that the ledger can still use."""
        size, _, free = shutil.disk_usage(self._folder)
        return size, free + self._unused_pages() * self._page_bytes

    def make_room(self, samples: int) -> tuple[int, int]:
        """Returns how many of these new samples fit, and how many old ones were deleted."""
        size, _, free = shutil.disk_usage(self._folder)
        kept_free, evicted = reserve(size), 0
        # A transaction takes twice its size, as it goes through the write-ahead log.
        samples = min(samples, kept_free // 2 // _SAMPLE_BYTES)
        if free >= kept_free + samples * _SAMPLE_BYTES:
            return samples, 0
        while True:
            while self._should_shrink(kept_free) and self._shrink():
                pass
            fit = (self.space()[1] - kept_free) // _SAMPLE_BYTES
            if fit >= samples or not (deleted := self._evict()):
                return min(max(fit, 0), samples), evicted
            evicted += deleted

    def _evict(self) -> int:
        oldest = "SELECT sequence FROM abs ORDER BY sequence LIMIT ?"
        with self._db:
            statement = f"DELETE FROM abs WHERE sequence IN ({oldest})"
            return self._db.execute(statement, (_EVICTED_AT_ONCE,)).rowcount

    def _should_shrink(self, kept_free: int) -> bool:
        """The ledger uses its own free pages again, but the journal cannot."""
        return shutil.disk_usage(self._folder).free < kept_free // 2

    def _shrink(self) -> bool:
        """Gives some of the ledger's free pages back to the volume. False if it gave none."""
        before = self._unused_pages()
        self._db.executescript("PRAGMA incremental_vacuum(32); PRAGMA wal_checkpoint(PASSIVE);")
        return self._unused_pages() < before

    def _unused_pages(self) -> int:
        return int(self._db.execute("PRAGMA freelist_count").fetchone()[0])
