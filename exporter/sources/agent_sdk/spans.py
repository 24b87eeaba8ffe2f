"""The stretches of time that a log's events cover. They outlive the lines themselves."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

# A longer pause starts a new span, so that one wrong stamp does not cover all the time up to it.
PAUSE = timedelta(minutes=10)
_MOST = 4


class Span(NamedTuple):
    first: datetime
    last: datetime
    # Of the events that have the time `last`:
    top_index: int
    ties: int  # how many they are
    last_mark: int  # a hash of what the last one says

    def covers(self, at: datetime, tie: int, index: int, mark: int) -> bool:
        """`tie` is the event's place among those in a row that have its time, from 1."""
        if at != self.last:
            return self.first <= at < self.last
        if self.top_index <= 0:
            return tie <= self.ties
        # The mark still shows the last one if the rewrite has numbered the events anew.
        return index <= self.top_index or (tie <= self.ties and mark == self.last_mark)


def joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    """A few spans that cover all of these. The shortest pauses are bridged first."""
    kept = sorted(spans)
    while len(kept) > 1:
        pause, n = min((kept[n].first - kept[n - 1].last, n) for n in range(1, len(kept)))
        if pause > PAUSE and len(kept) <= _MOST:
            break
        earlier, later = kept[n - 1], kept.pop(n)
        kept[n - 1] = Span(earlier.first, *max(earlier[1:], later[1:]))
    return tuple(kept)
