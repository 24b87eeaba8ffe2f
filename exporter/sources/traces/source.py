"""Reads a session's stored turns into facts."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Protocol

from msgspec import Raw, Struct, json

from exporter.core.facts import (
    TRACES,
    Assigned,
    Estimated,
    Fact,
    FailedWith,
    InBucket,
    RecordedLate,
    SessionKey,
    SpentOn,
    ToolsUsed,
    TurnEnded,
    TurnRevised,
    TurnStarted,
    Unmetered,
    Unpriced,
    Used,
)
from exporter.core.problems import Problems
from exporter.core.rules import Rules
from exporter.core.users import Named
from exporter.sources.prices import Prices
from exporter.sources.source import UNSURE, Reading
from exporter.sources.traces.decode import kept_id
from exporter.sources.traces.records import Call, Change, Turn

_CHANGE_BYTES = 500  # roughly
_EPOCH = datetime.fromtimestamp(0, UTC)
_NO_TURN = Turn("", "", 0, 0, None)


class TurnLog(Protocol):
    """Where turns are kept. A change's position is above those of all earlier ones."""

    def last_position(self, session: str) -> int:
        """0 if the session has no turn."""

    def changes(self, session: str, after: int, until: int, limit: int) -> dict[int, Change]:
        """By position, in order."""


class _Cursor(Struct, array_like=True, gc=False):
    position: int = 0
    first_start: int | None = None  # of the turns so far


_decode_cursor = json.Decoder(_Cursor | None).decode


class Traces:
    name = TRACES

    def __init__(self, log: TurnLog, prices: Prices) -> None:
        self._log = log
        self._prices = prices

    def folder_name(self, session_id: str) -> str:
        if not session_id:
            raise ValueError("the session id is empty")
        return kept_id(session_id)

    def place(self, key: SessionKey) -> str:
        return f"the traces of {key.id}"

    def end(self, key: SessionKey) -> int:
        if position := self._log.last_position(key.id):
            return position
        raise FileNotFoundError(key.id)

    def read(
        self,
        key: SessionKey,
        cursor: Raw,
        rules: Rules,
        until: int,
        budget: int,
        problems: Problems,
    ) -> Reading:
        """Rules count a log's events, and traces have none."""
        if key.agent:
            raise ValueError("a session from traces has no `agent`; leave it out")
        place, limit = _decode_cursor(cursor) or _Cursor(), budget // _CHANGE_BYTES + 1
        changes = self._log.changes(key.id, place.position, until, limit)
        if not (changes or place.position):
            raise FileNotFoundError(key.id)
        facts: list[Fact] = []
        for place.position, change in changes.items():
            facts += _users(change.turn)
            facts += _assignments(change.turn, place)
            facts += self._facts(change, problems)
        return Reading(
            facts=facts,
            cursor=Raw(json.encode(place)),
            position=place.position,
            more=len(changes) == limit,
            stamp=UNSURE,
            modified=0,
            bytes_read=0,
            events_read=len(changes),
        )

    def _facts(self, change: Change, problems: Problems) -> Iterator[Fact]:
        turn, before = change.turn, change.before or _NO_TURN
        start, elapsed = _time(turn.start), turn.end - turn.start
        is_timed = 0 < turn.start <= turn.end
        if turn.status is None and change.before is None:
            yield TurnStarted(start)
        if turn.tools:
            yield _tools(turn, before)
        calls = [call for id, call in turn.calls.items() if call and id not in before.calls]
        estimates = self._estimates(calls, start, problems)
        if calls:
            a, b, c, d = map(sum, zip(*(call.tokens for call in calls), strict=True))
            yield Used(a, b, c, d, sum(call.cost for call in calls))
        if estimated := sum(filter(None, estimates)):
            yield Estimated(estimated)
        estimate = iter(estimates)
        for call in calls:
            if (cost := call.cost or next(estimate)) and call.model:
                yield SpentOn(call.model, cost)
        if turn.status is None:
            return
        is_unpriced, is_unmetered = self._is_unpriced(turn, start), _is_unmetered(turn)
        if is_unpriced and not self._is_unpriced(before, start):
            yield Unpriced(turn.status, elapsed if is_timed else 0)
        if is_unmetered and not _is_unmetered(before):
            yield Unmetered(elapsed if is_timed else 0)
        if before.status and turn.calls and not before.calls:
            yield RecordedLate(elapsed if is_timed else 0, not is_unmetered, not is_unpriced)
        if (code := _code(turn)) != (former := _code(before)):
            yield FailedWith(code) if code else FailedWith(former, -1)
        if before.status is None:
            opened = None if turn.open_since is None else _time(turn.open_since)
            yield TurnEnded(turn.status, _time(turn.end), elapsed if is_timed else None, opened)
        elif before.status != turn.status:
            yield TurnRevised(before.status, turn.status, elapsed if is_timed else 0)

    def _estimates(
        self, calls: Iterable[Call | None], at: datetime, problems: Problems
    ) -> list[int | None]:
        """For the calls that have no cost of their own."""
        estimate = self._prices.estimate
        return [
            estimate(c.model, c.tokens, at, problems, answered_by=c.answered_by)
            for c in calls
            if c and not c.cost
        ]

    def _is_unpriced(self, turn: Turn, at: datetime) -> bool:
        """A turn with no model's span at all most likely used a model that is not traced."""
        if turn.status is None:
            return False
        return not turn.calls or None in self._estimates(turn.calls.values(), at, Problems())


def _is_unmetered(turn: Turn) -> bool:
    if turn.status is None:
        return False
    return not turn.calls or any(call and not any(call.tokens) for call in turn.calls.values())


def _users(turn: Turn) -> list[Fact]:
    """A flag's subject wins, since arms were drawn for it. It may be a whole team."""
    buckets = {Named.user: turn.bucket, Named.enrolled_user: turn.flag_bucket}
    return [InBucket(bucket, named) for named, bucket in buckets.items() if bucket is not None]


def _assignments(turn: Turn, cursor: _Cursor) -> list[Fact]:
    """An arm gets no turn that began before its flag's, and all others, whichever came first."""
    is_first = cursor.first_start is None or turn.start <= cursor.first_start
    if is_first:
        cursor.first_start = turn.start
    return [Assigned(*arm, _time(turn.start), whole_log=is_first) for arm in turn.arms.items()]


def _code(turn: Turn) -> str:
    return turn.error if turn.status == "failed" else ""


def _tools(turn: Turn, before: Turn) -> ToolsUsed:
    results: dict[str, int] = {}
    errors: dict[str, int] = {}
    for id, (name, has_error) in turn.tools.items():
        if id not in before.tools:
            results[name] = results.get(name, 0) + 1
        if has_error and before.tools.get(id) != (name, True):
            errors[name] = errors.get(name, 0) + 1
    return ToolsUsed(sum(results.values()), results, errors)


def _time(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)
