"""Turns a conversation's events and usage into facts."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct

from exporter.core.facts import Counted, Fact, Settled
from exporter.core.metrics import duration_key, tool_error_key
from exporter.sources.openhands.records import Record, decode_text
from exporter.sources.openhands.usage import KEYS, NOTHING, Spent, Usage, mark

_MICROSECOND = timedelta(microseconds=1)
_ZONE_STEP = 900
_WRITE_DELAY = 2
_FURTHEST_ZONE = 14 * 3600
_MAX_UNBILLED = 16
_ENDS = {
    "finished": (),
    "error": ("turnFailures",),
    "stuck": ("turnFailures",),
    "paused": ("turnFailures", "turnCancellations"),
}


class Memory(Struct, array_like=True, gc=False):
    """What a later reading must know of the events before it. Times are the server's own."""

    # A Stop hook can send a finished run back to work. Its turn has been counted by then.
    turn: Literal["none", "open", "sent back", "reopened"] = "none"
    since: datetime | None = None  # when the turn's clock started, or the last turn ended
    elapsed: int = 0
    doubtful: int = 0  # the time before an error, which is downtime if the server had crashed
    latest: datetime = datetime.min
    response: int = 0  # the model's last one
    unbilled: list[int] = []  # the last response of each completed turn whose usage is yet to come
    counted: Spent = NOTHING
    inherited: Spent = NOTHING


class Translator:
    """One reading of one conversation. It updates `memory` as it goes."""

    def __init__(self, memory: Memory, usage: Usage, on_bad_field: Callable[[str], None]) -> None:
        self.counts: dict[str, int] = {}
        self._memory = memory
        self._usage = usage
        self._on_bad_field = on_bad_field
        self._facts: list[Fact] = []
        # The counts of the turn that ended last. Its usage goes in once we know what follows it.
        self._ended: dict[str, int] | None = None

    def take(self, event: Record, at: datetime | None, written: float) -> None:
        memory, kind = self._memory, event.kind
        if kind == "ConversationStateUpdateEvent":
            if event.key == "execution_status":
                self._status(decode_text(event.value), at, written)
            return
        if kind == "ActionEvent":
            _add(self.counts, "toolCalls")
        elif kind == "ObservationEvent":
            if event.observation and event.observation.is_error is True:
                self._tool_error(event.tool_name)
        elif kind == "AgentErrorEvent":
            self._tool_error(None)  # no tool need have run, so the name is the model's own text
        elif kind == "HookExecutionEvent":
            if event.hook_event_type == "Stop" and event.blocked is True and memory.turn == "none":
                memory.turn = "sent back"
        elif kind == "ConversationErrorEvent":  # a server that says why it failed was running
            _add(self._ended or self.counts, "wallTimeMs", memory.doubtful)
        memory.doubtful = 0

    def rebase(self, former_response: int) -> None:
        """If the usage went back with the events, what it gains from there on is new."""
        memory, usage = self._memory, self._usage
        if former_response not in usage and (memory.response in usage or not memory.response):
            own = self._own(usage.through(memory.response))
            memory.counted = tuple(map(min, memory.counted, own))

    def finish(self, at: datetime, *, is_all: bool, is_final: bool) -> list[Fact]:
        """`is_all`: no later event is on disk. `is_final`: no more usage is to be waited for."""
        memory, usage = self._memory, self._usage
        counts = self._ended or self.counts
        self._bill(counts, usage.total if is_all else usage.through(memory.response))
        self._price(counts, 0 if is_final else _MAX_UNBILLED)
        if memory.turn in ("open", "reopened"):
            self._facts += [Counted(self.counts)] if self.counts else []
        elif self.counts:
            self._settle(None, at)
        return self._facts

    def _tool_error(self, tool: object) -> None:
        _add(self.counts, "toolErrors")
        _add(self.counts, tool_error_key(tool if isinstance(tool, str) else ""))

    def _status(self, status: str | None, at: datetime | None, written: float) -> None:
        memory = self._memory
        memory.doubtful = 0
        if status is None or at is None:
            self._on_bad_field("value" if status is None else "timestamp")
        if status == "running":
            if memory.turn != "sent back":  # or the hook's own time is part of the turn
                memory.since = at
            if memory.turn in ("none", "sent back"):
                self._open(in_utc(at, written))
        elif memory.turn in ("none", "sent back"):
            memory.turn = "none"
        elif status is not None:
            self._stop_clock(at, is_error=status == "error")
            if status in _ENDS:
                self._end(status, in_utc(at, written))
                memory.since = at

    def _open(self, at: datetime) -> None:
        memory = self._memory
        earlier, self._ended = self._ended or self.counts, None
        self._bill(earlier, self._usage.through(memory.response))
        self._price(earlier, _MAX_UNBILLED)
        if self.counts:
            self._settle(None, at)
        memory.turn = "open" if memory.turn == "none" else "reopened"
        _add(self.counts, "openTurns")

    def _stop_clock(self, at: datetime | None, *, is_error: bool) -> None:
        memory = self._memory
        since, memory.since = memory.since, None
        if since is None or at is None:
            return
        if at < since:
            self._on_bad_field("timestamp")
            return
        end = max(min(memory.latest, at), since) if is_error else at
        memory.elapsed += (end - since) // _MICROSECOND
        memory.doubtful = (at - end) // _MICROSECOND

    def _end(self, status: str, at: datetime) -> None:
        memory, counts, reason = self._memory, self.counts, None
        _add(counts, "openTurns", -1)
        _add(counts, "wallTimeMs", memory.elapsed)
        for key in _ENDS[status]:
            _add(counts, key)
        if memory.turn == "open":
            counts["turns"] = counts[duration_key(memory.elapsed)] = 1
            reason = "turn.completed" if status == "finished" else "turn.failed"
            if status == "finished":
                memory.unbilled.append(memory.response)
        memory.turn, memory.elapsed, self._ended = "none", 0, counts
        self._settle(reason, at)

    def _settle(self, reason: str | None, at: datetime) -> None:
        self._facts += [Counted(self.counts), Settled(reason, at)]
        self.counts = {}

    def _own(self, totals: Spent) -> Spent:
        return tuple(max(n - was, 0) for n, was in zip(totals, self._memory.inherited, strict=True))

    def _bill(self, counts: dict[str, int], totals: Spent) -> None:
        """Adds what `totals` hold beyond the most that was ever counted, so nothing falls."""
        before = self._memory.counted
        self._memory.counted = after = tuple(map(max, before, self._own(totals)))
        for key, old, new in zip(KEYS, before, after, strict=True):
            _add(counts, key, new - old)

    def _price(self, counts: dict[str, int], may_wait: int) -> None:
        """Counts the unpriced turns. So many may go on waiting for their usage to be written."""
        memory, waiting = self._memory, list[int]()
        for response in reversed(memory.unbilled):
            is_priced = self._usage.is_priced(response)
            if is_priced is None and len(waiting) < may_wait:
                waiting.insert(0, response)
            elif not (memory.counted[-1] > 0 if is_priced is None else is_priced):
                _add(counts, "unpricedTurns")
        memory.unbilled = waiting


def note(memory: Memory, event: Record, at: datetime | None) -> None:
    """What is remembered of every event, whether it counts or not."""
    if at and at > memory.latest:
        memory.latest = at
    if event.llm_response_id:
        memory.response = mark(event.llm_response_id)


def in_utc(at: datetime | None, written: float) -> datetime:
    """An event's time has no zone, but its file's time shows the zone, unless it was copied."""
    if at is None:
        return datetime.fromtimestamp(min(max(written, 0), 2**33), UTC)
    at = at.replace(tzinfo=UTC)
    ahead = at.timestamp() - written
    zone = round(ahead / _ZONE_STEP) * _ZONE_STEP
    is_shown = abs(ahead - zone) < _WRITE_DELAY and abs(zone) <= _FURTHEST_ZONE
    return at - timedelta(seconds=zone) if is_shown else at


def _add(counts: dict[str, int], key: str, amount: int = 1) -> None:
    if amount:
        counts[key] = counts.get(key, 0) + amount
