"""Keeps a Python split that hangs from holding up an enrollment."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from exporter.config.background import BackgroundCall
from exporter.config.splits import DECLARED_SPLITS, If, Split, SplitContext

SPLIT_SECONDS = 1.5
RETRY_SECONDS = 60


class SplitSetAside(Exception):
    pass


class _Guarded:
    """After a hang it is not called for a while, nor until that call has ended."""

    def __init__(self, function: Callable[[SplitContext], object]) -> None:
        self.hung: BackgroundCall[object] | None = None
        self._function = function
        self._hung_at = 0.0

    def __call__(self, context: SplitContext) -> Any:
        if hung := self.hung:
            if not hung.has_ended() or time.monotonic() < self._hung_at + RETRY_SECONDS:
                raise SplitSetAside
            self.hung = None
        call = BackgroundCall(partial(self._function, context))
        if call.has_ended(within=SPLIT_SECONDS):
            return call.result()
        call.abandon()
        self._hung_at, self.hung = time.monotonic(), call
        raise SplitSetAside


def guarded(split: Split) -> Split:
    """The same split, with a time limit on each function that is not ours."""
    if isinstance(split, If):
        return If(_Guarded(split.predicate), guarded(split.inner))
    return split if type(split) in DECLARED_SPLITS.values() else _Guarded(split)


def is_set_aside(split: object) -> bool:
    if isinstance(split, If):
        return is_set_aside(split.predicate) or is_set_aside(split.inner)
    return isinstance(split, _Guarded) and split.hung is not None
