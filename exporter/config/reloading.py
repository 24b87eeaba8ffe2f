"""Loads a changed config while its owner goes on with the last good one."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from exporter.config import python_file
from exporter.config.background import BackgroundCall
from exporter.config.folder import Files
from exporter.errors import UserError

T = TypeVar("T")

_USUAL_SECONDS = 0.5  # waited once, so that an ordinary change applies at once


class Reloading(Generic[T]):
    """For one thread at a time."""

    def __init__(self) -> None:
        self._result: Callable[[], T] | None = None
        self._call: BackgroundCall[T] | None = None
        self._deadline = 0.0
        self._names = ""

    def start(self, load: Callable[[], T], files: Files) -> None:
        """Gives up any load that is under way. Only Python files can hang."""
        if self._call:
            self._call.abandon()
        self._names = ", ".join(str(path) for path in files if path.suffix.lower() == ".py")
        self._call, self._result = None, load
        if self._names:
            self._deadline = time.monotonic() + python_file.LOAD_SECONDS
            self._call = call = BackgroundCall(load)
            self._result = call.result
            call.has_ended(within=_USUAL_SECONDS)

    def finished(self) -> T | None:
        """What was loaded, once. Raises `UserError` if that failed, or took too long."""
        call, result = self._call, self._result
        is_running = call is not None and not call.has_ended()
        if not result or (is_running and time.monotonic() < self._deadline):
            return None
        self._call = self._result = None
        if call and is_running:
            call.abandon()
            raise UserError(f"{self._names}: {python_file.too_slow()}")
        return result()
