"""Shows how far a long replay has come: in place on a terminal, and in the log elsewhere."""

import sys

from exporter.pipeline.reader import Batch, LogState
from exporter.problem_log import Clock, log

_FIRST_AFTER = 1.0


class Progress:
    def __init__(self, total: int, clock: Clock) -> None:
        self._total = total
        self._clock = clock
        self._is_terminal = sys.stderr.isatty()
        self._next = clock() + _FIRST_AFTER
        self._is_shown = False
        self._bytes = 0
        self.done = 0

    def add(self, batch: Batch) -> None:
        self.done += sum(update.state is not LogState.MORE for update in batch.updates)
        self._bytes += batch.bytes_read
        if (now := self._clock()) < self._next:
            return
        text = f"replaying: {self.done:,} of {self._total:,} sessions, {self._bytes / 1e6:,.0f} MB"
        if self._is_terminal:
            print(f"\r{text}\x1b[K", end="\r", file=sys.stderr, flush=True)
        else:
            log.info("%s", text)
        self._is_shown = True
        self._next = now + (0.1 if self._is_terminal else 5)

    def close(self) -> None:
        if self._is_shown and self._is_terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
