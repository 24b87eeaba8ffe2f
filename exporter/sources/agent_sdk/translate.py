"""Turns a log's lines into facts."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from io import BytesIO
from typing import Any

from msgspec import Struct

from exporter.core.counters import NANO
from exporter.core.facts import (
    MAX_NAME_LENGTH,
    MAX_OPEN_TURNS,
    Assigned,
    Fact,
    Started,
    TurnEnded,
    TurnStarted,
    TurnStatus,
    Unpriced,
    Used,
)
from exporter.core.problems import Dropped, Failed, Problems
from exporter.core.rules import Event, Rules
from exporter.sources.agent_sdk.deltas import DELTAS, without_deltas
from exporter.sources.agent_sdk.events import (
    UNDECODABLE,
    Cost,
    Envelope,
    Salvaged,
    Usage,
    decode,
    decode_data,
    salvage_line,
)
from exporter.sources.pending import PendingFacts

_MICROSECOND = timedelta(microseconds=1)
_NO_USAGE = Usage()
_NO_COST = Cost()
_NOTHING_USED = Used(0, 0, 0, 0, 0)


class Memory(Struct, array_like=True, gc=False):
    """What a later reading must know of the lines before it."""

    # The greatest (at, index) counted. After a rewrite, events are skipped until one passes it.
    latest_at: datetime = datetime.min.replace(tzinfo=UTC)
    latest_index: int = -1
    rereading: bool = False
    open_turns: dict[str, datetime | None] = {}


class Translator:
    """One reading of one log. It updates `memory` as it goes."""

    def __init__(
        self,
        memory: Memory,
        rules: Rules,
        assignment: Sequence[str],
        problems: Problems,
        path: str,
        session_id: str,
        modified: float,
    ) -> None:
        self.events = 0
        self._memory = memory
        self._rules = rules if rules else None
        self._skips_deltas = not (self._rules and any(map(rules.want, DELTAS)))
        self._assignment = assignment
        self._problems = problems
        self._path = path
        self._session_id = session_id
        self._modified = modified
        self._pending = PendingFacts()
        self._handlers = _HANDLERS | {assignment[0]: Translator._assigned}
        self._block = memoryview(b"")
        self._line = b""
        self._offset = 0

    def facts(self) -> list[Fact]:
        return self._pending.facts()

    def feed(self, offset: int, block: memoryview) -> None:
        self._offset, self._block = offset, block
        lines, deltas = without_deltas(block) if self._skips_deltas else (list(BytesIO(block)), 0)
        self.events += len(lines) + deltas
        try:
            events = list(map(decode, lines))
        except UNDECODABLE:
            for line in lines:
                self._feed_one(line)
        else:
            self._take(zip(events, lines, lines, strict=True))

    def _feed_one(self, line: bytes) -> None:
        try:
            events, is_damaged = [Salvaged(decode(line), line, [])], False
        except UNDECODABLE:
            events, is_damaged = salvage_line(line)
        self._line = line
        self.events += len(events) - 1
        if is_damaged:
            self._report(Dropped.damaged_line if events else Dropped.malformed_line)
        for event in events:
            self._take([(event.envelope, event.text, line)])
            if event.bad_fields and event.envelope.type in _HANDLERS:
                # A bad `at` is reported where it is needed, as a missing one is.
                for field in (field for field in event.bad_fields if field != "at"):
                    self._report(Dropped.bad_field, field)

    def _take(self, events: Iterable[tuple[Envelope, bytes, bytes]]) -> None:
        """Each event comes with its own JSON, and the line that held it."""
        memory, handlers, rules = self._memory, self._handlers, self._rules
        latest_at, latest_index, rereading = memory.latest_at, memory.latest_index, memory.rereading
        for event, text, self._line in events:
            at = event.at or latest_at
            if at > latest_at or (at == latest_at and event.index > latest_index):
                if rereading:
                    if self._skips_deltas and event.type in DELTAS:
                        continue  # it may be an old one, passed over without noting its time
                    memory.rereading = rereading = False
                latest_at, latest_index = at, event.index
            elif rereading:
                continue
            if rules and rules.want(event.type):
                self._derive(rules, event, text)
            if handler := handlers.get(event.type):
                handler(self, event, text)
        memory.latest_at, memory.latest_index = latest_at, latest_index

    def _session_started(self, event: Envelope, text: bytes) -> None:
        if event.data.channel_id:
            self.facts().append(Started(event.data.channel_id))

    def _assigned(self, event: Envelope, text: bytes) -> None:
        data = self._data_of(text)
        _, experiment_field, variant_field = self._assignment
        experiment, variant = _name_at(data, experiment_field), _name_at(data, variant_field)
        if experiment and variant != "":
            self.facts().append(Assigned(experiment, variant, self._time_of(event)))
            return
        keys = ", ".join(repr(key[:40]) for key in list(data)[:10]) or "none"
        self._report(
            Dropped.bad_assignment,
            f"its keys are {keys}, where {experiment_field!r} and {variant_field!r} should hold "
            "names; set assignment_experiment_field and assignment_variant_field",
        )

    def _tool_result(self, event: Envelope, text: bytes) -> None:
        self._pending.tool_calls += 1
        self._pending.tool_result(event.data.tool_name or "", event.data.is_error)

    def _turn_started(self, event: Envelope, text: bytes) -> None:
        open_turns, turn = self._memory.open_turns, _turn_of(event)
        if turn not in open_turns:
            self.facts().append(TurnStarted(self._time_of(event)))
        open_turns[turn] = event.at
        if event.at is None:
            self._report(Dropped.bad_field, "at")
        if len(open_turns) > MAX_OPEN_TURNS:
            del open_turns[next(iter(open_turns))]
            self._report(Dropped.too_many_open_turns)

    def _turn_completed(self, event: Envelope, text: bytes) -> None:
        self._turn_ended(event, "completed")

    def _turn_failed(self, event: Envelope, text: bytes) -> None:
        self._turn_ended(event, "cancelled" if event.data.status == "cancelled" else "failed")

    def _turn_ended(self, event: Envelope, status: TurnStatus) -> None:
        open_turns, turn, at = self._memory.open_turns, _turn_of(event), self._time_of(event)
        was_open, started, elapsed = turn in open_turns, open_turns.pop(turn, None), None
        if event.at is None or (started and at < started):
            self._report(Dropped.bad_field, "at")
        elif started:
            elapsed = (at - started) // _MICROSECOND
        usage, cost, facts = (
            event.data.usage or _NO_USAGE,
            event.data.cost or _NO_COST,
            self.facts(),
        )
        used = Used(
            int(usage.input_tokens or 0),
            int(usage.output_tokens or 0),
            int(usage.cache_read_tokens or 0),
            int(usage.cache_write_tokens or 0),
            round((cost.total_usd or 0) * NANO),
        )
        facts.append(used)
        # A gateway writes a cost of 0 for a model that it cannot price.
        is_false_zero = not cost.total_usd and used != _NOTHING_USED
        if cost.total_usd is None or cost.is_partial or is_false_zero:
            facts.append(Unpriced(status, elapsed or 0))
        facts.append(TurnEnded(status, at, elapsed, (started or at) if was_open else None))

    def _derive(self, rules: Rules, event: Envelope, text: bytes) -> None:
        turn = None if event.turn_id is None else str(event.turn_id)
        index = None if event.index < 0 else event.index
        whole = Event(event.type, self._data_of(text), self._session_id, turn, index, event.at)
        for failure in rules.apply(whole, self._pending.derived):
            self._report(Failed.derive, failure)

    def _data_of(self, text: bytes) -> dict[str, Any]:
        try:
            data = decode_data(text)
        except UNDECODABLE:
            self._report(Dropped.bad_field, "data")
            return {}
        return data if isinstance(data, dict) else {}

    def _time_of(self, event: Envelope) -> datetime:
        return event.at or datetime.fromtimestamp(self._modified, UTC)

    def _report(self, kind: Dropped | Failed, detail: str = "") -> None:
        if self._memory.rereading:
            return
        where = ""
        if kind not in self._problems:  # only the first one's place is shown, and it takes a search
            offset = self._offset + (b"\n" + self._block).find(b"\n" + self._line)
            where = f"{self._path!r} at byte {offset}" + (f": {detail}" if detail else "")
        self._problems.add(kind, where)


_HANDLERS = {
    "session.started": Translator._session_started,
    "action.result": Translator._tool_result,
    "turn.started": Translator._turn_started,
    "turn.completed": Translator._turn_completed,
    "turn.failed": Translator._turn_failed,
}


def _turn_of(event: Envelope) -> str:
    turn = str(event.turn_id)
    return turn if len(turn) <= MAX_NAME_LENGTH else hashlib.sha256(turn.encode()).hexdigest()


def _name_at(value: Any, path: str) -> str | None:
    """The name or the null at a dotted path, or else the empty string."""
    for step in path.removeprefix("data.").split("."):
        value = value.get(step, "") if isinstance(value, dict) else ""
    if value is None or isinstance(value, str):
        return value
    return str(value) if type(value) is int else ""
