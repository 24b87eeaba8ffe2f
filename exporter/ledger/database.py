"""SQLite files in the data folder: opening and upgrading them, and telling their failures apart."""

import errno
import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar
from zlib import crc32

from msgspec import DecodeError, json

from exporter.errors import UserError
from exporter.ledger.volume import write_ahead_bytes
from exporter.problem_log import log

T = TypeVar("T")
# Joins a table to many sessions' keys, which are given as one parameter: a JSON list.
KEYS_JOINED_TO = """json_each(?) AS keys CROSS JOIN {0} ON source = json_extract(value, '$[0]')
    AND agent = json_extract(value, '$[1]') AND {0}.id = json_extract(value, '$[2]')"""
_COMPANIONS = ("", "-wal", "-shm")


class Damaged(Exception):
    """The file does not hold what was written to it."""


class Unavailable(Exception):
    """The file cannot be used now, as on a full disk. Nothing is lost, so try again."""


class Format(NamedTuple):
    """A file's current tables, and the way to them from each earlier format, oldest first."""

    schema: str
    migrations: Sequence[Callable[[sqlite3.Connection], None]] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1


@contextmanager
def guarded(path: Path) -> Iterator[None]:
    try:
        yield
    except (DecodeError, UnicodeError) as error:
        raise Damaged(f"{path}: a row cannot be decoded") from error
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if isinstance(error, sqlite3.ProgrammingError):
            raise Unavailable(f"{path}: {error}") from error
        is_damage = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        raise (Damaged if is_damage else Unavailable)(f"{path}: {error}") from error


class InPlace:
    """SQLite goes on writing to a file that was deleted or replaced, where no restart finds it."""

    def __init__(self, *paths: Path) -> None:
        self._opened = {path: path.stat() for path in paths}

    def check(self) -> None:
        for path, opened in self._opened.items():
            try:
                is_same = os.path.samestat(path.stat(), opened)
            except OSError as error:
                raise Unavailable(f"{path}: {error.strerror}") from None
            if not is_same:
                raise Unavailable(f"{path} was replaced while it was in use")


def pack(value: object) -> bytes:
    """A checksum, since SQLite has none, and then JSON, since sums outgrow SQLite's integers."""
    text = json.encode(value)
    return crc32(text).to_bytes(4) + text


def unpack(stored: object, decoder: json.Decoder[T]) -> T:
    if not isinstance(stored, bytes) or crc32(stored[4:]) != int.from_bytes(stored[:4]):
        raise DecodeError("wrong checksum")
    return decoder.decode(stored[4:])


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Makes the data folder, and keeps other processes out of it."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("ab")
    except OSError as error:
        message = f"cannot use the data folder {folder}: {error.strerror}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise Unavailable(message) from None
        raise UserError(f"{message}; choose another with --data-dir") from None
    with lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # unlike flock, no worker inherits it
        except OSError:
            raise UserError(
                f"another ab-exporter is using the data folder {folder}; "
                "stop it, or give this one its own with --data-dir"
            ) from None
        yield


def connect_to_read(path: Path, format: Format) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?mode=ro"
    connection = sqlite3.connect(uri, uri=True, check_same_thread=False)
    try:
        if (found := _version(connection)) > format.version:
            raise UserError(
                f"{path} has format {found}, from a newer ab-exporter than this one, which reads "
                f"format {format.version}; upgrade, or choose another --data-dir"
            )
    except BaseException:
        connection.close()
        raise
    return connection


def read_as_current(path: Path, format: Format) -> sqlite3.Connection:
    """A file in an earlier format is upgraded in memory, and stays as it is on disk."""
    connection = connect_to_read(path, format)
    if _version(connection) == format.version:
        return connection
    with closing(connection):
        connection.backup(copy := sqlite3.connect(":memory:", check_same_thread=False))
    for migrate in format.migrations[_version(copy) - 1 :]:
        migrate(copy)
    return copy


def connect_to_write(path: Path, format: Format) -> sqlite3.Connection:
    if path.exists():
        connect_to_read(path, format).close()  # so that a newer format is refused untouched
    connection = sqlite3.connect(path, check_same_thread=False)
    try:
        if not _layout(connection):
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # so that it can give room back
        connection.execute("PRAGMA journal_mode = WAL")
        # What was published must survive a power cut, or a counter would fall.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # macOS's fsync stops at the drive's cache
        write_ahead = write_ahead_bytes(path.parent)
        connection.execute(f"PRAGMA wal_autocheckpoint = {write_ahead // 4096}")
        connection.execute(f"PRAGMA journal_size_limit = {write_ahead * 3 // 2}")
        if not _layout(connection):
            script = f"BEGIN; {format.schema} PRAGMA user_version = {format.version}; COMMIT;"
            connection.executescript(script)
        _migrate(connection, format, path)
        with closing(sqlite3.connect(":memory:")) as model:
            model.executescript(format.schema)
            if not _layout(model) <= _layout(connection):
                raise Damaged(f"{path}: its tables are not ours")
    except BaseException:
        connection.close()
        raise
    return connection


def set_aside(path: Path) -> Path:
    """Renames a damaged file. Only the latest one is kept."""
    target = path.with_suffix(".damaged")
    remove(target)
    for suffix in _COMPANIONS[::-1]:
        if (part := Path(f"{path}{suffix}")).exists():
            part.rename(f"{target}{suffix}")
    return target


def remove(path: Path) -> None:
    for suffix in _COMPANIONS[::-1]:
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _migrate(connection: sqlite3.Connection, format: Format, path: Path) -> None:
    """Each step is one transaction, so a kill or a full disk leaves the format before it."""
    while 0 < (found := _version(connection)) < format.version:
        log.info("upgrading %s from format %d to format %d", path, found, found + 1)
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            format.migrations[found - 1](connection)
            connection.execute(f"PRAGMA user_version = {found + 1}")


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _layout(connection: sqlite3.Connection) -> set[tuple[str, str]]:
    query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c"
    return set(connection.execute(query))
