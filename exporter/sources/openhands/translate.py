"""Turns a conversation's events and usage into facts."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from operator import sub
from typing import Literal

from msgspec import Struct

from exporter.core.facts import (
    Estimated,
    Fact,
    FailedWith,
    SpentOn,
    TurnEnded,
    TurnRanOn,
    TurnStarted,
    TurnStatus,
    Unmetered,
    Unpriced,
    Used,
)
from exporter.sources.openhands.records import Record, decode_text
from exporter.sources.openhands.usage import COST, NOTHING, UNPRICED, Spent, Usage, mark
from exporter.sources.pending import PendingFacts
from exporter.sources.prices import Tokens

_MICROSECOND = timedelta(microseconds=1)
_ZONE_STEP = 900
_WRITE_DELAY = 2
_FURTHEST_ZONE = 14 * 3600
_MAX_UNBILLED = 16
_MAX_ACP_CALLS = 16
_ACP_TOOL_KINDS = ("read", "edit", "delete", "move", "search", "execute", "think", "fetch")
_ENDS: dict[str, TurnStatus] = {
    "finished": "completed",
    "error": "failed",
    "stuck": "failed",
    "paused": "cancelled",
}


class Run(Struct, array_like=True, gc=False):
    """What is known of a turn's price."""

    status: TurnStatus | None = None  # None while it runs
    elapsed: int = 0
    response: int = 0  # its last one
    awaits_usage: bool = False
    price: Literal["known", "missing", "said to be missing"] = "known"
    lacks_code: bool = False  # it has failed, and the event that says why is yet to come
    is_unmetered: bool = False


class Memory(Struct, array_like=True, gc=False):
    """What a later reading must know of the events before it. Times are the server's own."""

    # A Stop hook can send a finished run back to work. Its turn has been counted by then.
    turn: Literal["none", "open", "sent back", "reopened"] = "none"
    since: datetime | None = None  # when the turn's clock started, or the last turn ended
    elapsed: int = 0
    doubtful: int = 0  # the time before an error, which is downtime if the server had crashed
    latest: datetime = datetime.min
    response: int = 0  # the model's last one
    unbilled: list[int] = []  # format 1 kept these responses of completed turns in place of `runs`
    counted: Spent = NOTHING
    inherited: Spent = NOTHING
    runs: list[Run] = []  # those whose usage is yet to come, and always the last one
    first_responses: list[int] = []  # one from each time that the server's totals began
    zone: int | None = None  # the server's at the last change of status, if that showed it
    acp_calls: list[int] = []  # the last few that were counted

    @property
    def awaits_usage(self) -> bool:
        return any(run.awaits_usage for run in self.runs)


class Translator:
    """One reading of one conversation. It updates `memory` as it goes."""

    def __init__(
        self,
        memory: Memory,
        usage: Usage,
        estimate: Callable[[str | None, Tokens, datetime], int | None],
        on_bad_field: Callable[[str], None],
    ) -> None:
        self.pending = PendingFacts()
        self._memory = memory
        self._usage = usage
        self._estimate = estimate
        self._on_bad_field = on_bad_field
        # Where the last turn's end is in the facts. Its usage goes before it, once it is known.
        self._end_index: int | None = None
        if len(memory.counted) < len(NOTHING):
            self._upgrade()
        self._notice_restart()

    def take(self, event: Record, at: datetime | None, written: float) -> None:
        memory, kind = self._memory, event.kind
        if event.llm_response_id and memory.turn in ("open", "reopened"):
            memory.runs[-1].response = mark(event.llm_response_id)
        if kind == "ConversationStateUpdateEvent":
            if event.key == "execution_status":
                self._status(decode_text(event.value), at, written)
            return
        if kind == "ActionEvent":
            self.pending.tool_calls += 1
        elif kind == "ObservationEvent":
            tool = event.tool_name if isinstance(event.tool_name, str) else ""
            is_error = bool(event.observation and event.observation.is_error is True)
            self.pending.tool_result(tool, is_error)
        elif kind == "AgentErrorEvent":
            # No tool need have run, so the name may be the model's own text.
            self.pending.tool_result("", is_error=True)
        elif kind == "ACPToolCallEvent":
            self._acp_tool_call(event)
        elif kind == "HookExecutionEvent":
            if event.hook_event_type == "Stop" and event.blocked is True and memory.turn == "none":
                memory.turn = "sent back"
        elif kind == "ConversationErrorEvent":
            self._failed_with(event.code)
            if memory.doubtful:
                self._add_to_last_turn(TurnRanOn(memory.doubtful))  # the server was up, to say so
                for run in memory.runs[-1:]:
                    run.elapsed += memory.doubtful
        memory.doubtful = 0

    def rebase(self, former_response: int) -> None:
        """If the usage went back with the events, what it gains from there on is new."""
        memory, usage = self._memory, self._usage
        if former_response not in usage and (memory.response in usage or not memory.response):
            own = self._own(usage.through(memory.response))
            memory.counted = tuple(map(min, memory.counted, own))

    def finish(self, *, is_all: bool, is_final: bool) -> list[Fact]:
        """`is_all`: no later event is on disk. `is_final`: no more usage is to be waited for."""
        self._bill(self._usage.total if is_all else self._usage.through(self._memory.response))
        self._price(0 if is_final else _MAX_UNBILLED)
        return self.pending.facts()

    def _failed_with(self, code: object) -> None:
        for run in self._memory.runs[-1:]:
            if run.lacks_code and code and isinstance(code, str):
                run.lacks_code = False
                self._add_to_last_turn(FailedWith(code))

    def _upgrade(self) -> None:
        """From format 1, whose calls with no cost stay as it counted them."""
        memory = self._memory
        memory.inherited = (*memory.inherited[:UNPRICED], 0)
        memory.counted = (*memory.counted, self._usage.through(memory.response)[UNPRICED])
        memory.runs = [Run("completed", 0, last, awaits_usage=True) for last in memory.unbilled]
        memory.unbilled = []
        if memory.turn in ("open", "reopened"):
            memory.runs.append(Run())

    def _notice_restart(self) -> None:
        """An older server starts its totals again on a resume, and forgets the calls before it."""
        memory, usage = self._memory, self._usage
        if usage.first_response and not any(first in usage for first in memory.first_responses):
            if memory.first_responses:
                memory.counted = memory.inherited = NOTHING
            memory.first_responses.append(usage.first_response)

    def _acp_tool_call(self, event: Record) -> None:
        """An ACP agent may write an event for each update of a call. The call counts at its end."""
        memory, call = self._memory, mark(event.tool_call_id)
        if event.status in ("completed", "failed") and call not in memory.acp_calls:
            memory.acp_calls = [*memory.acp_calls, call][-_MAX_ACP_CALLS:]
            self.pending.tool_calls += 1
            tool = event.tool_kind if event.tool_kind in _ACP_TOOL_KINDS else ""
            self.pending.tool_result(tool, event.status == "failed")

    def _status(self, status: str | None, at: datetime | None, written: float) -> None:
        memory = self._memory
        memory.doubtful = 0
        if status is None or at is None:
            self._on_bad_field("value" if status is None else "timestamp")
        self._follow_zone(_zone_of(at, written) if at else None)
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
                self._end(_ENDS[status], in_utc(at, written))
                self._failed_with(status if status == "stuck" else None)
                memory.since = at

    def _follow_zone(self, zone: int | None) -> None:
        """Daylight saving time may have begun or ended since the turn's clock started."""
        memory = self._memory
        if memory.since and zone is not None and memory.zone is not None:
            memory.since += timedelta(seconds=zone - memory.zone)
        memory.zone = zone

    def _open(self, at: datetime) -> None:
        memory = self._memory
        self._bill(self._usage.through(memory.response))
        self._price(_MAX_UNBILLED)
        self._end_index = None
        if memory.turn == "none" or not memory.runs:
            memory.runs.append(Run())
        memory.runs[-1].status, memory.runs[-1].awaits_usage = None, False
        memory.turn = "open" if memory.turn == "none" else "reopened"
        self.pending.facts().append(TurnStarted(at))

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

    def _end(self, status: TurnStatus, at: datetime) -> None:
        memory, facts = self._memory, self.pending.facts()
        is_resumed = memory.turn == "reopened"
        run = memory.runs[-1]
        run.status, run.elapsed = status, run.elapsed + memory.elapsed
        run.lacks_code = status == "failed"
        run.awaits_usage = bool(run.response) or status == "completed"  # or it spent nothing
        self._end_index = len(facts)
        # A conversation has one open turn at most, so any time will do for its start.
        facts.append(TurnEnded(status, at, memory.elapsed, started=at, is_resumed=is_resumed))
        memory.turn, memory.elapsed = "none", 0

    def _add_to_last_turn(self, fact: Fact) -> None:
        """Before that turn's end if it is in this reading, so that its sample has the fact."""
        facts = self.pending.facts()
        if self._end_index is None:
            facts.append(fact)
        else:
            facts.insert(self._end_index, fact)
            self._end_index += 1

    def _own(self, totals: Spent) -> Spent:
        return tuple(max(n - was, 0) for n, was in zip(totals, self._memory.inherited, strict=True))

    def _bill(self, totals: Spent) -> None:
        """Adds what `totals` hold beyond the most that was ever counted, so nothing falls."""
        before = self._memory.counted
        self._memory.counted = after = tuple(map(max, before, self._own(totals)))
        *used, unpriced = map(sub, after, before)
        if any(used):
            self._add_to_last_turn(Used(*used))
            cost = self._estimated(used)
            if model := self._usage.only_model:
                self._add_to_last_turn(SpentOn(model, used[COST] + (cost or 0)))
            if cost is not None:
                self._add_to_last_turn(Estimated(cost))
                return
        if unpriced and (runs := self._memory.runs) and runs[-1].price == "known":
            runs[-1].price = "missing"

    def _estimated(self, spent: Sequence[int]) -> int | None:
        tokens = spent[0], spent[1], spent[2], spent[3]
        return self._estimate(
            self._usage.unpriced_model, tokens, self._memory.latest.replace(tzinfo=UTC)
        )

    def _price(self, may_wait: int) -> None:
        """Counts the unpriced turns. So many may go on waiting for their usage to be written."""
        runs = self._memory.runs
        for run in reversed(runs):
            if run.awaits_usage:
                is_priced = self._usage.is_priced(run.response)
                if is_priced is None and may_wait:
                    may_wait -= 1
                    continue
                run.awaits_usage = False
                if is_priced is False:
                    is_priced = self._estimated(self._usage.total) is not None
                if run.price == "known" and not (is_priced or self._is_priced_in_bulk(run)):
                    run.price = "missing"
                if not (run.is_unmetered or self._has_tokens(run)):
                    run.is_unmetered = True
                    self._add_to_last_turn(Unmetered(run.elapsed))
            if run.status and run.price == "missing":
                run.price = "said to be missing"
                self._add_to_last_turn(Unpriced(run.status, run.elapsed))
        runs[:-1] = [run for run in runs[:-1] if run.awaits_usage]

    def _can_match(self, run: Run) -> bool:
        return bool(run.response and self._usage.first_response)

    def _has_tokens(self, run: Run) -> bool:
        if self._can_match(run):
            return self._usage.has_tokens(run.response)
        return any(self._memory.counted[:COST])

    def _is_priced_in_bulk(self, run: Run) -> bool:
        """Where runs and calls cannot be matched by their responses, any cost has to do."""
        can_match = self._can_match(run)
        counted = self._memory.counted
        return not can_match and (counted[COST] > 0 or self._estimated(counted) is not None)


def note(memory: Memory, event: Record, at: datetime | None) -> None:
    """What is remembered of every event, whether it counts or not."""
    if at and at > memory.latest:
        memory.latest = at
    if event.llm_response_id:
        memory.response = mark(event.llm_response_id)


def in_utc(at: datetime | None, written: float) -> datetime:
    if at is None:
        return datetime.fromtimestamp(min(max(written, 0), 2**33), UTC)
    return at.replace(tzinfo=UTC) - timedelta(seconds=_zone_of(at, written) or 0)


def _zone_of(at: datetime, written: float) -> int | None:
    """An event's time has no zone, but its file's time shows the zone, unless it was copied."""
    ahead = at.replace(tzinfo=UTC).timestamp() - written
    zone = round(ahead / _ZONE_STEP) * _ZONE_STEP
    return zone if abs(ahead - zone) < _WRITE_DELAY and abs(zone) <= _FURTHEST_ZONE else None
