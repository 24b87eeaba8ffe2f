"""Runs users' code on a thread of its own, so that the caller can give up on it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from typing import Generic, TypeVar

from exporter.core.rules import Hung

T = TypeVar("T")


class BackgroundCall(Generic[T]):
    def __init__(self, function: Callable[[], T]) -> None:
        self._outcome: Future[T] = Future()
        self._thread = threading.Thread(
            target=copy_context().run, args=(self._run, function), daemon=True
        )
        self._thread.start()

    def has_ended(self, within: float = 0) -> bool:
        self._thread.join(within)
        return not self._thread.is_alive()

    def result(self) -> T:
        """Of a call that has ended. It raises what the function raised."""
        return self._outcome.result(0)

    def abandon(self) -> None:
        """Ends a busy loop, which would slow every thread. A call that waits ends when it wakes."""
        if self._thread.is_alive():
            import ctypes  # slow to import, and seldom needed

            thread = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Hung))

    def _run(self, function: Callable[[], T]) -> None:
        with suppress(Hung):
            try:
                self._outcome.set_result(function())
            except (Exception, SystemExit) as error:
                self._outcome.set_exception(error)
