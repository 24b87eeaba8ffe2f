"""One session's events.ndjson, from the writing side. Whatever fails here is only a warning."""

import fcntl
import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, Literal

from msgspec import Struct, json

from exporter.config.enrollment import Arms

log = logging.getLogger("exporter")
Entry = tuple[str, Mapping[str, Any] | None]
_INDEX = re.compile(rb'^\{"index":(\d{1,18}),', re.MULTILINE)
_TURN_END = re.compile(rb'"type": ?"turn\.(?:completed|failed)"')
_LOCK_SECONDS = 1.0
_MAX_OPENING_BYTES = 1 << 20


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
    except OSError as error:
        log.warning("cannot record to %s: %s", path, error.strerror)
    except Exception as error:  # its message may quote the data
        why = f"the data is not a JSON object ({type(error).__name__})"
        log.warning("cannot record to %s: %s", path, why)


class EventLog:
    """A log starts with an opening: the entries that start the session and assign its arms."""

    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._path = path
        self._clock = clock

    @property
    def is_empty(self) -> bool:
        with suppress(OSError):
            return not self._path.stat().st_size
        return True

    def begin(self, opening: Iterable[Entry]) -> None:
        """Writes the opening, unless another thread or process has."""
        with warning_on_failure(self._path), self._locked() as file:
            self._begin(file, opening)

    def append(self, opening: Iterable[Entry], entry: Entry, turn_id: str | None) -> bool:
        """True if it was written. A log that was deleted or emptied gets its opening first."""
        with warning_on_failure(self._path), self._locked() as file:
            self._begin(file, opening)
            self._write(file, [entry], turn_id)
            return True
        return False

    def arms(self) -> Arms | None:
        """Those assigned before the first turn ended. None if the log is empty or unreadable."""
        if self.is_empty:
            return None
        with warning_on_failure(self._path), self._locked() as file:
            file.seek(0)
            arms: Arms = {}
            for line in BytesIO(file.read(_MAX_OPENING_BYTES)):
                if _TURN_END.search(line):
                    break
                with suppress(ValueError, RecursionError):
                    arm = json.decode(line, type=_Assignment).data
                    arms.setdefault(arm.experiment, arm.variant)
            return arms
        return None

    @contextmanager
    def _locked(self) -> Iterator[BinaryIO]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a+b") as file:
            _lock(file)
            try:
                yield file
            finally:
                with suppress(OSError):  # closing would leave it locked by a child forked meanwhile
                    fcntl.flock(file, fcntl.LOCK_UN)

    def _begin(self, file: BinaryIO, opening: Iterable[Entry]) -> None:
        if not file.seek(0, os.SEEK_END):
            self._write(file, opening)

    def _write(self, file: BinaryIO, entries: Iterable[Entry], turn_id: str | None = None) -> None:
        at = datetime.fromtimestamp(self._clock(), UTC).isoformat(timespec="milliseconds")
        shared = {"sessionId": self._path.parent.name, "turnId": turn_id, "at": f"{at[:-6]}Z"}
        envelope = {key: value for key, value in shared.items() if value}
        lines = b"".join(
            json.encode({"index": index, **envelope, "type": kind, "data": dict(data or {})})
            + b"\n"
            for index, (kind, data) in enumerate(entries, _next_index(file))
        )
        file.write(b"\n" + lines if _is_torn(file) else lines)
        file.flush()


def _lock(file: BinaryIO) -> None:
    """Gives up rather than hang the agent. Appends stay whole, and the first assignment wins."""
    deadline = time.monotonic() + _LOCK_SECONDS
    with suppress(OSError):  # some file systems have no locks
        while True:
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    return None
                time.sleep(0.001)
    return None


def _is_torn(file: BinaryIO) -> bool:
    file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
    return file.read(1) not in (b"", b"\n")


def _next_index(file: BinaryIO) -> int:
    size, reach = file.seek(0, os.SEEK_END), 1024
    while True:
        file.seek(max(size - reach, 0))
        if indexes := _INDEX.findall(file.read()):
            return int(indexes[-1]) + 1
        if reach >= size:
            return 0
        reach *= 16
