"""One session's events.ndjson, from the writing side. Whatever fails here is only a warning."""

import fcntl
import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

from msgspec import Struct, json

from exporter.config.enrollment import Arms

log = logging.getLogger("exporter")
Entry = tuple[str, Mapping[str, Any] | None]
P = ParamSpec("P")
T = TypeVar("T")
_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT
_LAST_INDEX = re.compile(rb'(?:.*\n)?\{"index":(\d{1,18}),', re.DOTALL)
_TURN_END = re.compile(rb'"type": ?"turn\.(?:completed|failed)"')
_LOCK_SECONDS = 1.0
_MAX_OPENING_BYTES = 1 << 20


class _Line(Struct, rename="camel", omit_defaults=True, kw_only=True):
    index: int
    session_id: str
    turn_id: str | None = None
    at: str
    type: str
    data: dict[str, Any]


class _Arm(Struct):
    experiment: str
    variant: str | None


class _Assignment(Struct):
    type: Literal["ab.assigned"]
    data: _Arm


@contextmanager
def warning_on_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _warn(path, error)


def _warn(path: Path, error: Exception) -> None:
    bad_data = f"the data is not a JSON object ({type(error).__name__})"  # its message may quote it
    why = error.strerror if isinstance(error, OSError) else bad_data
    log.warning("cannot record to %s: %s", path, why)


class EventLog:
    """A log starts with an opening: the entries that start the session and assign its arms."""

    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._path = path
        self._session_id = path.parent.name
        self._clock = clock

    @property
    def is_empty(self) -> bool:
        with suppress(OSError):
            return not self._path.stat().st_size
        return True

    def begin(self, opening: Iterable[Entry]) -> None:
        """Writes the opening, unless another thread or process has."""
        self._locked(self._begin, opening)

    def append(self, opening: Iterable[Entry], entry: Entry, turn_id: str | None) -> bool:
        """True if it was written. A log that was deleted or emptied gets its opening first."""
        return bool(self._locked(self._append, opening, entry, turn_id))

    def arms(self) -> Arms | None:
        """Those assigned before the first turn ended. None if the log is empty or unreadable."""
        return None if self.is_empty else self._locked(_arms_in)

    def _locked(
        self, use: Callable[Concatenate[int, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T | None:
        """Calls `use` with the log's descriptor. A file object would double an event's cost."""
        try:
            file = self._open()
            try:
                _lock(file)
                return use(file, *args, **kwargs)
            finally:
                with suppress(OSError):  # closing would leave it locked by a child forked meanwhile
                    fcntl.flock(file, fcntl.LOCK_UN)
                os.close(file)
        except Exception as error:
            _warn(self._path, error)
            return None

    def _open(self) -> int:
        try:
            return os.open(self._path, _FLAGS, 0o666)
        except FileNotFoundError:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            return os.open(self._path, _FLAGS, 0o666)

    def _begin(self, file: int, opening: Iterable[Entry]) -> int:
        """Returns the log's size."""
        return os.lseek(file, 0, os.SEEK_END) or self._write(file, 0, opening, None)

    def _append(
        self, file: int, opening: Iterable[Entry], entry: Entry, turn_id: str | None
    ) -> int:
        return self._write(file, self._begin(file, opening), (entry,), turn_id)

    def _write(self, file: int, size: int, entries: Iterable[Entry], turn_id: str | None) -> int:
        """Takes the log's size, and returns the new one."""
        at = _time_text(self._clock())
        first, is_torn = _ending(file, size)
        lines = b"\n" if is_torn else b""
        for index, (kind, data) in enumerate(entries, first):
            line = _Line(
                index=index,
                session_id=self._session_id,
                turn_id=turn_id,
                at=at,
                type=kind,
                data=dict(data or {}),
            )
            lines += json.encode(line) + b"\n"
        size += len(lines)
        while lines:
            lines = lines[os.write(file, lines) :]
        return size


def _arms_in(file: int) -> Arms:
    arms: Arms = {}
    for line in BytesIO(os.pread(file, _MAX_OPENING_BYTES, 0)):
        if _TURN_END.search(line):
            break
        with suppress(ValueError, RecursionError):
            arm = json.decode(line, type=_Assignment).data
            arms.setdefault(arm.experiment, arm.variant)
    return arms


def _lock(file: int) -> None:
    """Gives up rather than hang the agent. Appends stay whole, and the first assignment wins."""
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return None
            time.sleep(0.001)
        except OSError:  # some file systems have no locks
            return None


def _ending(file: int, size: int) -> tuple[int, bool]:
    """The next event's index, and whether the last line was cut short."""
    reach = 1024
    while True:
        tail = os.pread(file, reach, max(size - reach, 0))
        if (last := _LAST_INDEX.match(tail)) or reach >= size:
            return int(last[1]) + 1 if last else 0, tail[-1:] not in (b"", b"\n")
        reach *= 16


def _time_text(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1e6) // 1000, 1000)
    return f"{_second_text(whole)}.{milliseconds:03}Z"


@lru_cache(1)
def _second_text(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
