"""Turns a log's lines into facts."""

import hashlib
from collections.abc import Container, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from msgspec import ValidationError, convert, structs

from exporter.core.facts import (
    MAX_NAME_LENGTH,
    MAX_OPEN_TURNS,
    Assigned,
    FailedWith,
    InBucket,
    Left,
    Scored,
    Started,
    TurnEnded,
    TurnStarted,
    TurnStatus,
    Unmetered,
    Unpriced,
)
from exporter.core.fold import MAX_EXPERIMENTS
from exporter.core.outcomes import Outcome, stored_value
from exporter.core.problems import Dropped, Failed, Problems
from exporter.core.rules import Event, Rules
from exporter.core.users import user_name
from exporter.sources.agent_sdk.block import Block
from exporter.sources.agent_sdk.deltas import DELTAS
from exporter.sources.agent_sdk.events import (
    NO_ZONE,
    UNDECODABLE,
    Envelope,
    Json,
    Salvaged,
    Usage,
    decode,
    decode_data,
    salvage_line,
)
from exporter.sources.agent_sdk.forks import Origins
from exporter.sources.agent_sdk.memory import Memory
from exporter.sources.agent_sdk.repeats import Repeats
from exporter.sources.agent_sdk.spending import add_spending
from exporter.sources.pending import PendingFacts
from exporter.sources.prices import Prices

_MICROSECOND = timedelta(microseconds=1)
_USAGE_KEYS = [field.encode_name for field in structs.fields(Usage)]
_NO_BLOCK = Block(0, memoryview(b""), skips_deltas=False)


class Translator:
    """One reading of one log. It updates `memory` as it goes."""

    def __init__(
        self,
        memory: Memory,
        repeats: Repeats,
        origins: Origins,
        rules: Rules,
        assignment: Sequence[str],
        prices: Prices,
        problems: Problems,
        path: str,
        session_id: str,
        modified: float,
    ) -> None:
        self.events = 0
        self._memory = memory
        self._repeats = repeats
        self._origins = origins
        self._rules = rules if rules else None
        self._skips_deltas = not (self._rules and any(map(rules.want, DELTAS)))
        self._assignment = assignment
        self._prices = prices
        self._problems = problems
        self._path = path
        self._session_id = session_id
        self._modified = modified
        self._pending = PendingFacts()
        self.facts = self._pending.facts
        self._handlers = _HANDLERS | {assignment[0]: Translator._assigned}
        self._block = _NO_BLOCK
        self._line = 0  # its number in the block

    def feed(self, offset: int, text: memoryview) -> None:
        self._block = block = Block(offset, text, self._skips_deltas)
        self.events += len(block.lines) + block.deltas
        try:
            events = list(map(decode, block.lines))
        except UNDECODABLE:
            for self._line, line in enumerate(block.lines):
                self._feed_one(line)
        else:
            self._take(events, block.lines, range(len(events)))
        self._block = _NO_BLOCK  # it may be huge

    def _feed_one(self, line: bytes) -> None:
        try:
            events, is_damaged = [Salvaged(decode(line), line, [])], False
        except UNDECODABLE:
            events, is_damaged = salvage_line(line)
        self.events += len(events) - 1
        if is_damaged:
            self._report(Dropped.damaged_line if events else Dropped.malformed_line)
        for event in events:
            self._take([event.envelope], [event.text], [self._line])
            if event.bad_fields and event.envelope.type in _HANDLERS:
                # A bad `at` is reported where it is needed, as a missing one is.
                for field in (field for field in event.bad_fields if field != "at"):
                    self._report(Dropped.bad_field, field)

    def _take(self, events: list[Envelope], texts: Sequence[Json], lines: Sequence[int]) -> None:
        """Each event comes with its own JSON, and the number of the line that held it."""
        memory, handlers, rules, block = self._memory, self._handlers, self._rules, self._block
        types: Container[str] = handlers
        if rules:
            types = {*handlers, *filter(rules.want, {event.type for event in events})}
        for number in self._repeats.new_among(events, types, lambda n: block.line(lines[n])):
            event, text, self._line = events[number], texts[number], lines[number]
            if memory.inherited is not None and self._is_inherited(memory.inherited, event, text):
                continue
            handler = handlers.get(event.type)
            if rules and rules.want(event.type):
                if handler is Translator._turn_started:  # what a rule gives for it is in the turn
                    self._turn_started(event, text)
                    handler = None
                self._derive(rules, event, text)
            if handler:
                handler(self, event, text)

    def _is_inherited(self, arms: dict[str, str | None], event: Envelope, text: Json) -> bool:
        """A fork joins its parent's arms when it first works, so a mere copy is no session."""
        is_assignment = event.type == self._assignment[0]
        if (owner := self._origins.other_owner(text)) and self._origins.is_copied(
            owner, *self._block.line(self._line), event.at
        ):
            if event.type == "session.started":
                self._session_started(event, text)
            elif is_assignment and len(arms) < MAX_EXPERIMENTS and (arm := self._arm_in(text)):
                arms.setdefault(*arm)
            elif event.type == "ab.left" and (name := self._experiment_in(text)) in arms:
                arms[name] = None
            return True
        if is_assignment and arms and (arm := self._arm_in(text)):
            arms.pop(arm[0], None)  # its own assignment stands
        elif event.type in _HANDLERS and event.type != "session.started":
            for arm in arms.items():
                self.facts().append(Assigned(*arm, self._time_of(event)))
            self._memory.inherited = None
        return False

    def _session_started(self, event: Envelope, text: Json) -> None:
        attributes = event.data.segments if isinstance(event.data.segments, dict) else None
        if event.data.channel_id or attributes:
            self.facts().append(Started(event.data.channel_id, None, attributes))
        if user := user_name(event.data.user_id):
            self.facts().append(InBucket.of(user))
        elif event.data.user_id not in (None, ""):
            self._report(Dropped.bad_field, "userId")

    def _assigned(self, event: Envelope, text: Json) -> None:
        if arm := self._arm_in(text):
            self.facts().append(Assigned(*arm, self._time_of(event)))

    def _left(self, event: Envelope, text: Json) -> None:
        if name := self._experiment_in(text):
            self.facts().append(Left(name, self._time_of(event).timestamp()))
        else:
            self._report(Dropped.bad_field, "ab.left: experiment")

    def _experiment_in(self, text: Json) -> str:
        return _name_at(self._data_of(text), "experiment") or ""

    def _arm_in(self, text: Json) -> tuple[str, str | None] | None:
        data = self._data_of(text)
        _, experiment_field, variant_field = self._assignment
        experiment, variant = _name_at(data, experiment_field), _name_at(data, variant_field)
        if experiment and variant != "":
            return experiment, variant
        self._report(
            Dropped.bad_assignment,
            f"its keys are {_keys_of(data)}, where {experiment_field!r} and {variant_field!r} "
            "should hold names; set assignment_experiment_field and assignment_variant_field",
        )
        return None

    def _outcome(self, event: Envelope, text: Json) -> None:
        data = self._data_of(text)
        given = {field: data[field] for field in ("name", "value") if field in data}
        try:
            outcome = convert(given | {"sessionId": ""}, Outcome)
        except ValidationError as error:
            self._report(Dropped.bad_field, f"outcome.recorded: {error}")
        else:
            self.facts().append(Scored(outcome.name, stored_value(outcome.value)))

    def _tool_result(self, event: Envelope, text: Json) -> None:
        self._pending.tool_calls += 1
        self._pending.tool_result(event.data.tool_name or "", event.data.is_error)
        if event.data.is_error is None and event.data.misspelt_is_error:
            self._report(Dropped.bad_field, "isError, which this line spells is_error")

    def _turn_started(self, event: Envelope, text: Json) -> None:
        open_turns, turn = self._memory.open_turns, _turn_of(event)
        if turn not in open_turns:
            at = self._time_of(event)
            # A time with no zone may be hours off, but the turn had begun when its log last grew.
            self.facts().append(TurnStarted(self._modified_at() if at.tzinfo is NO_ZONE else at))
        open_turns[turn] = event.at
        if event.at is None:
            self._report(Dropped.bad_field, "at")
        if len(open_turns) > MAX_OPEN_TURNS:
            del open_turns[next(iter(open_turns))]
            self._report(Dropped.too_many_open_turns)

    def _turn_completed(self, event: Envelope, text: Json) -> None:
        self._turn_ended(event, text, "completed")

    def _turn_failed(self, event: Envelope, text: Json) -> None:
        is_cancelled = (event.data.status or "").lower() in ("cancelled", "canceled")
        if (code := event.data.code) and type(code) in (str, int) and not is_cancelled:
            self.facts().append(FailedWith(str(code)))
        self._turn_ended(event, text, "cancelled" if is_cancelled else "failed")

    def _turn_ended(self, event: Envelope, text: Json, status: TurnStatus) -> None:
        open_turns, turn, at = self._memory.open_turns, _turn_of(event), self._time_of(event)
        was_open, started, elapsed = turn in open_turns, open_turns.pop(turn, None), None
        if event.at is None or (started and at < started):
            self._report(Dropped.bad_field, "at")
        elif started:
            elapsed = (at - started) // _MICROSECOND
        usage, facts = event.data.usage, self.facts()
        is_blank = usage is not None and usage.input_tokens is None and usage.output_tokens is None
        is_unread = is_blank and self._has_other_usage_keys(text)
        known = add_spending(
            facts, event.data, at, self._prices, self._problems, has_unread_usage=is_unread
        )
        if not known.tokens:
            facts.append(Unmetered(elapsed or 0))
        if not known.cost:
            facts.append(Unpriced(status, elapsed or 0))
        facts.append(TurnEnded(status, at, elapsed, (started or at) if was_open else None))

    def _has_other_usage_keys(self, text: Json) -> bool:
        usage = self._data_of(text).get("usage")
        if isinstance(usage, dict) and usage.keys() - _USAGE_KEYS:
            detail = f"its keys are {_keys_of(usage)}, but only {', '.join(_USAGE_KEYS)} are read"
            self._report(Dropped.unknown_usage, detail)
            return True
        return False

    def _derive(self, rules: Rules, event: Envelope, text: Json) -> None:
        turn = None if event.turn_id is None else str(event.turn_id)
        index = None if event.index < 0 else event.index
        whole = Event(event.type, self._data_of(text), self._session_id, turn, index, event.at)
        for failure in rules.apply(whole, self._pending.derived):
            self._report(Failed.derive, failure)

    def _data_of(self, text: Json) -> dict[str, Any]:
        try:
            data = decode_data(text)
        except UNDECODABLE:
            self._report(Dropped.bad_field, "data")
            return {}
        return data if isinstance(data, dict) else {}

    def _time_of(self, event: Envelope) -> datetime:
        return event.at or self._modified_at()

    def _modified_at(self) -> datetime:
        return datetime.fromtimestamp(self._modified, UTC)

    def _report(self, kind: Dropped | Failed, detail: str = "") -> None:
        if self._memory.is_rereading:
            return
        where = ""
        if kind not in self._problems:  # only the first one's place is shown, and it takes a search
            offset, _ = self._block.line(self._line)
            where = f"{self._path!r} at byte {offset}" + (f": {detail}" if detail else "")
        self._problems.add(kind, where)


_HANDLERS = {
    "session.started": Translator._session_started,
    "ab.left": Translator._left,
    "outcome.recorded": Translator._outcome,
    "action.result": Translator._tool_result,
    "turn.started": Translator._turn_started,
    "turn.completed": Translator._turn_completed,
    "turn.failed": Translator._turn_failed,
}


def _turn_of(event: Envelope) -> str:
    turn = str(event.turn_id)
    return turn if len(turn) <= MAX_NAME_LENGTH else hashlib.sha256(turn.encode()).hexdigest()


def _keys_of(data: dict[str, Any]) -> str:
    return ", ".join(repr(key[:40]) for key in list(data)[:10]) or "none"


@cache
def _steps_of(path: str) -> list[str]:
    return path.removeprefix("data.").split(".")


def _name_at(value: Any, path: str) -> str | None:
    """The name or the null at a dotted path, or else the empty string."""
    for step in _steps_of(path):
        value = value.get(step, "") if isinstance(value, dict) else ""
    if value is None or isinstance(value, str):
        return value
    return str(value) if type(value) is int else ""
