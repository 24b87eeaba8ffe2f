"""Interrupts users' code that hangs on the main thread.

A timer looks at the stack a few times a second, so a prompt call pays next to nothing.
"""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar

from exporter.core.rules import Hung

T = TypeVar("T")

# Ticks are counted and no clock is read, so time in which the process was stopped does not count.
_TICK_SECONDS = 0.1
_overdue: FrameType | None = None


def watched(function: Callable[[T], object], argument: T) -> object:
    """Calls `function`. Inside `watchdog`, it raises `Hung` if that takes too long."""
    try:
        return function(argument)
    finally:
        # It may have caught the interruption. One that is on its way out shows where it hung.
        if _overdue and _overdue is sys._getframe() and not isinstance(sys.exception(), Hung):
            raise Hung


@contextmanager
def watchdog(seconds: float) -> Iterator[None]:
    """Limits each `watched` call. Only the main thread gets signals, so no other is limited."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    call, ticks = None, 0

    def tick(_: int, frame: FrameType | None) -> None:
        global _overdue
        nonlocal call, ticks
        inside = []
        while frame and frame.f_code is not watched.__code__:
            inside.append(frame)
            frame = frame.f_back
        call, ticks = frame, ticks + 1 if frame is call else 0
        if not frame or ticks * _TICK_SECONDS < seconds:
            return
        if frame is _overdue:  # a loop caught it with a bare `except`, so raise it in there too
            sys.settrace(lambda *_: None)
            for each in inside:
                each.f_trace = _raise_at_next_line
        _overdue = frame
        raise Hung

    tracer, handler = sys.gettrace(), signal.signal(signal.SIGALRM, tick)
    timer = signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
        if sys.gettrace() is not tracer:
            sys.settrace(tracer)


def _raise_at_next_line(frame: FrameType, event: str, _: object) -> Any:
    if event == "line":
        raise Hung
    return _raise_at_next_line
