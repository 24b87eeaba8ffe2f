"""Reads an OTLP request. Of each span it keeps a few names and numbers, and never any text."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any
from zlib import crc32

from msgspec import Struct

from exporter.core.counters import FAILURE_CODE, NANO, named_key
from exporter.core.facts import MAX_DOLLARS, MAX_NAME_LENGTH, MAX_TOKENS
from exporter.core.problems import Dropped, Problems
from exporter.core.users import bucket_of, user_name
from exporter.sources.traces import spellings
from exporter.sources.traces.encodings import Encoding, TooMany, Value
from exporter.sources.traces.records import Call, Flag, Kind, Span

MAX_REQUEST_SPANS = 50_000
_KNOWS_IF_REMOTE, _IS_REMOTE = 0x100, 0x200  # bits of a span's `flags`, about its parent
_ERROR = (2, "STATUS_CODE_ERROR")
_CLIENT = (3, "SPAN_KIND_CLIENT")
_CALLED_FROM_OUTSIDE = (2, 5, "SPAN_KIND_SERVER", "SPAN_KIND_CONSUMER")
_NO_SPAN, _NO_TRACE = "0" * 16, "0" * 32
_MODEL_NAME = re.compile(rf"[\w.:/@+~-]{{1,{MAX_NAME_LENGTH}}}", re.ASCII)
_TOKENS = ("input", "output", "cache_read", "cache_write")

Table = dict[str, tuple[str, int]]  # for each attribute, what it holds and its spelling's rank


class Received(Struct):
    traces: dict[str, list[Span]] = {}
    undeclared_flags: set[str] = set()
    spans: int = 0
    rejected: int = 0


def short_hash(name: str) -> int:
    """Enough to tell a few names apart, and too little to identify anyone."""
    return crc32(name.encode()) & 0xFFFF


def kept_id(id: str) -> str:
    """An id as it is stored. A long or unprintable one is hashed."""
    is_fit = len(id) <= MAX_NAME_LENGTH and id.isprintable()
    return id if is_fit else hashlib.sha256(id.encode()).hexdigest()


class Decoder:
    """`session` and `user` name attributes that win over the usual ones."""

    def __init__(self, session: str | None = None, user: str | None = None) -> None:
        self._table = _table(spellings.ATTRIBUTES)
        for field, attribute in (("user", user), ("named_session", session)):
            if attribute:
                self._table[attribute] = field, -1

    def decode(
        self,
        body: bytes,
        encoding: Encoding,
        declared: Mapping[str, Iterable[str]],
        now: float,
        problems: Problems,
    ) -> Received:
        """`declared` has each experiment's variants. Raises `BadRequest`."""
        reader = _Reader(self._table, encoding, declared, int(now * 1e6), problems)
        for count, span in enumerate(encoding.spans(body), 1):
            if count > MAX_REQUEST_SPANS:
                raise TooMany(MAX_REQUEST_SPANS, "spans")
            reader.add(span)
        return reader.received


class _Reader:
    def __init__(
        self,
        table: Table,
        encoding: Encoding,
        declared: Mapping[str, Iterable[str]],
        now: int,
        problems: Problems,
    ) -> None:
        self.received = Received()
        self._table = table
        self._value = encoding.value
        self._hex = encoding.hex
        self._declared = declared
        self._now = now
        self._problems = problems

    def add(self, raw: Any) -> None:
        received, hex = self.received, self._hex
        received.spans += 1
        trace, id, parent = hex(raw.trace_id), hex(raw.span_id), hex(raw.parent_span_id)
        has_ids = len(trace) == 32 and len(id) == 16 and len(parent) in (0, 16)
        if not has_ids or trace == _NO_TRACE or id == _NO_SPAN:
            received.rejected += 1
            self._problems.add(Dropped.bad_span, f"span {received.spans} of a request")
            return
        found = self._find(raw.attributes, self._table)
        span = Span(id, "" if parent == _NO_SPAN or _has_remote_parent(raw) else parent, self._now)
        if "kind" in found:
            self._describe(span, raw, found)
        elif "protocol" in found and raw.kind in _CLIENT:
            return  # a query or a request: nothing of an agent's is beneath it
        for field in ("session", "named_session"):
            if field in found and (session := kept_id(_text(self._value(found[field])))):
                span.session, span.has_named_session = session, field == "named_session"
        if "user" in found and (user := user_name(self._value(found["user"]))):
            span.bucket = bucket_of(user)
        if events := raw.events:
            self._read_events(span, events)
        received.traces.setdefault(trace, []).append(span)

    def _find(self, attributes: Iterable[Any], table: Table) -> dict[str, Any]:
        """The values of the attributes in `table`, not yet decoded."""
        found: dict[str, Any] = {}
        ranks: dict[str, int] = {}
        for attribute in attributes:
            if (key := attribute.key) in table:
                field, rank = table[key]
                if field not in ranks or rank < ranks[field]:
                    found[field], ranks[field] = attribute.value, rank
        return found

    def _describe(self, span: Span, raw: Any, found: dict[str, Any]) -> None:
        value, status = self._value, raw.status
        operation = str(value(found["kind"]))
        is_billed = operation in spellings.EMBEDDINGS and "input" in found
        span.kind = kind = Kind.MODEL if is_billed else spellings.KINDS.get(operation, Kind.OTHER)
        span.start, span.end = raw.start_time_unix_nano // 1000, raw.end_time_unix_nano // 1000
        reason = value(found["finish_reason"]) if "finish_reason" in found else None
        span.has_error = status.code in _ERROR
        if "error" in found:
            span.error = _error(_text(value(found["error"])))
        span.is_cancelled = (
            "cancellation" in found
            or reason == spellings.CANCELLED_REASON
            or (span.has_error and status.message.startswith(spellings.CANCELLED_STATUS))
        )
        if kind is Kind.MODEL:
            span.call = call = self._call(span, found)
            has_ended_well = not span.has_error and (bool(reason) or "answer" in found)
            span.has_answer = any(call.tokens) or has_ended_well
        elif kind is Kind.TOOL and raw.name == spellings.MERGED_TOOLS:
            span.kind = Kind.OTHER
        elif kind is Kind.TOOL:
            span.tool = named_key("", _text(value(found["tool"]) if "tool" in found else None))

    def _call(self, span: Span, found: dict[str, Any]) -> Call:
        answered_by = self._model(found, "answered_by")
        model = self._model(found, "model") or answered_by
        a, b, c, d = [int(self._number(span, found, field, MAX_TOKENS)) for field in _TOKENS]
        cost = round(self._number(span, found, "cost", MAX_DOLLARS) * NANO)
        return Call(model, (a, b, c, d), cost, "" if answered_by == model else answered_by)

    def _model(self, found: dict[str, Any], field: str) -> str:
        name = _text(self._value(found[field])) if field in found else ""
        return name if _MODEL_NAME.fullmatch(name) else ""

    def _number(self, span: Span, found: dict[str, Any], field: str, most: float) -> float:
        if field not in found:
            return 0
        try:
            if 0 <= (number := float(self._value(found[field]))) <= most:  # type: ignore[arg-type]
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        self._problems.add(Dropped.bad_field, f"span {span.id}: {spellings.ATTRIBUTES[field][0]}")
        return 0

    def _read_events(self, span: Span, events: Iterable[Any]) -> None:
        flags = []
        for event in events:
            found = self._find(event.attributes, _EVENT_TABLE)
            fields = {field: _text(self._value(raw)) for field, raw in found.items()}
            if event.name == spellings.FLAG_EVENT:
                flags.append(self._flag(fields))
            elif span.kind and "exception" in fields:
                span.is_cancelled |= fields["exception"].endswith(spellings.CANCELLING_EXCEPTIONS)
                span.error = span.error or _error(fields["exception"])
        span.flags = tuple(dict.fromkeys(filter(None, flags)))

    def _flag(self, fields: dict[str, str]) -> Flag | None:
        """A flag's value can be a prompt, so only a declared variant's key is kept."""
        experiment = fields.get("key", "")
        if experiment not in self._declared:
            self.received.undeclared_flags.add(experiment[:MAX_NAME_LENGTH])
            return None
        if fields.get("reason", "").lower() in spellings.FALLBACK_REASONS:
            return None  # the caller's fallback was served, and no split chose that
        variant = fields.get("variant") or fields.get("value", "").strip('"')
        if variant not in self._declared[experiment]:
            self._problems.add(Dropped.undeclared_variant, f"the flag {experiment!r}")
            return None
        subject = fields.get("subject")
        bucket = bucket_of(subject) if subject else None
        return Flag(experiment, variant, short_hash(kept_id(subject or "")), bucket)


def _table(attributes: Mapping[str, Iterable[str]]) -> Table:
    return {
        name: (field, rank)
        for field, names in attributes.items()
        for rank, name in enumerate(names)
    }


_EVENT_TABLE = _table(spellings.EVENT_ATTRIBUTES)


def _has_remote_parent(raw: Any) -> bool:
    flags = raw.flags
    if flags & (_KNOWS_IF_REMOTE | _IS_REMOTE):
        return bool(flags & _IS_REMOTE)
    return raw.kind in _CALLED_FROM_OUTSIDE  # older SDKs do not say


def _text(value: Value) -> str:
    if isinstance(value, str):
        return value
    return str(value).lower() if isinstance(value, int) else ""


def _error(name: str) -> str:
    return name and named_key(FAILURE_CODE, name).removeprefix(FAILURE_CODE)
