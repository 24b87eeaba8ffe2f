"""The files of one conversation."""

import errno
import os
import re
from typing import NamedTuple, Self

from exporter.sources import files

META = "meta.json"
STATE = "base_state.json"
EVENTS = "events"
FOLDER_NAME = re.compile(r"[0-9a-f]{32}")
_EVENT_NAME = re.compile(r"event-([0-9]{5,18})-[0-9A-Za-z-]+\.json")
_NO_PLAIN_FILE = (errno.ELOOP, errno.EINVAL, errno.ENXIO)


def folder_name(conversation_id: str) -> str | None:
    """A UUID's 32 digits, or None for any other id."""
    digits = conversation_id.replace("-", "").lower()
    return digits if FOLDER_NAME.fullmatch(digits) else None


class File(NamedTuple):
    content: bytes | None  # None for what can never be read: too large, a link, a FIFO
    status: os.stat_result


class Folder:
    def __init__(self, root: str, name: str, max_bytes: int) -> None:
        self.path = f"{root}/{name}"
        self.name = name
        self.bytes_read = 0
        self._root = root
        self._max_bytes = max_bytes
        self._top = files.open_folder(root, name)
        self._events: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._top)
        if self._events is not None:
            os.close(self._events)

    def sibling(self, conversation_id: str) -> "Folder":
        if not (name := folder_name(conversation_id)):
            raise FileNotFoundError
        return Folder(self._root, name, self._max_bytes)

    def status(self) -> os.stat_result:
        return os.fstat(self._top)

    def file(self, name: str) -> File | None:
        try:
            return self._read(self._top, name)
        except FileNotFoundError:
            return None

    def events(self) -> list[tuple[int, str]]:
        """The number and name of each event's file, in order."""
        try:
            names = os.listdir(self._events_folder())
        except FileNotFoundError:
            return []
        return sorted((int(m[1]), m[0]) for m in map(_EVENT_NAME.fullmatch, names) if m)

    def event(self, name: str) -> File:
        try:
            return self._read(self._events_folder(), name)
        except OSError as error:
            error.filename = f"{EVENTS}/{name}"
            raise

    def events_status(self) -> os.stat_result:
        return os.fstat(self._events_folder())

    def event_status(self, name: str) -> os.stat_result:
        return os.lstat(name, dir_fd=self._events_folder())

    def _events_folder(self) -> int:
        if self._events is None:
            flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
            self._events = os.open(EVENTS, flags, dir_fd=self._top)
        return self._events

    def _read(self, folder: int, name: str) -> File:
        try:
            descriptor, status = files.open_file(folder, name)
        except OSError as error:
            if error.errno not in _NO_PLAIN_FILE:
                raise
            return File(None, os.lstat(name, dir_fd=folder))
        try:
            if status.st_size > self._max_bytes:
                return File(None, status)
            self.bytes_read += status.st_size
            return File(os.read(descriptor, status.st_size), status)
        finally:
            os.close(descriptor)
