"""Decodes a line into typed events, keeping whatever is sound in a line that is not."""

import codecs
import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import DecodeError, Meta, Raw, Struct, json, structs

from exporter.core.facts import MAX_DOLLARS, MAX_TOKENS

NO_ZONE = timezone(timedelta(0), "no zone")  # marks a time that had none, and is read as UTC

Json = bytes | bytearray
Tokens = Annotated[float, Meta(ge=0, le=MAX_TOKENS, multiple_of=1)] | None
Dollars = Annotated[float, Meta(ge=0, le=MAX_DOLLARS)]
Time = Annotated[datetime, Meta(tz=True)] | None


class Usage(Struct, rename="camel", frozen=True, gc=False):
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    cache_read_tokens: Tokens = None
    cache_write_tokens: Tokens = None


class UnpricedCall(Usage, frozen=True):
    model: str | None = None


class Cost(Struct, rename="camel", frozen=True, gc=False):
    total_usd: Dollars | None = None
    is_partial: bool | None = None  # some of the turn's model calls had no price
    model: str | None = None
    unpriced_calls: tuple[UnpricedCall, ...] = ()  # all of those calls, as the Recorder lists them
    by_model: dict[str, Dollars] | None = None  # the parts of the total


class Data(Struct, rename="camel", frozen=True, gc=False):
    """The fields that we count, of any type of event. Prompts and outputs are never decoded."""

    is_error: bool | None = None
    misspelt_is_error: Any = msgspec.field(default=None, name="is_error")  # only to report it
    tool_name: str | None = None
    usage: Usage | None = None
    cost: Cost | None = None
    status: str | None = None
    channel_id: str | None = None
    user_id: Any = None  # only `session.started` has one of ours
    segments: Any = None  # the same
    code: Any = None  # only that of `turn.failed` is used


class Envelope(Struct, rename="camel", gc=False):
    type: str
    data: Data = Data()
    at: Time = None
    index: int = -1
    turn_id: str | int | None = None


class _Whole(Struct, gc=False):
    data: Any = None


class _Owner(Struct, rename="camel", gc=False):
    session_id: str | None = None


class Salvaged(Struct):
    envelope: Envelope
    text: Json  # the event's own JSON, repaired
    bad_fields: list[str]


UNDECODABLE = (DecodeError, UnicodeError, RecursionError)
decode = json.Decoder(Envelope).decode
_NOT_FINITE = "-1e999"  # stands in for NaN and Infinity: valid JSON that no field of ours accepts
_decode_whole = json.Decoder(
    _Whole, float_hook=lambda text: None if text == _NOT_FINITE else float(text)
).decode
_decode_owner = json.Decoder(_Owner).decode
_decode_fields = json.Decoder(dict[str, Raw]).decode
_SURROGATES = re.compile(
    rb"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE
)
_STRING_OR_NOT_FINITE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(NaN|-?Infinity)')
_STRING_OR_BRACE = re.compile(rb'"[^"]*"|(\{)|(\})')
_ESCAPED_QUOTE_OR_BACKSLASH = re.compile(rb'\\[\\"]')
_BLANK = re.compile(rb"(?:\xef\xbb\xbf)?\s*")
_MAX_DEPTH = 10_000
_CHUNK = 1 << 18


def decode_data(text: Json) -> Any:
    """All of an event's `data`, for a rule."""
    try:
        return _decode_whole(text).data
    except DecodeError:  # not UTF-8, in a field that `decode` passed over
        return _decode_whole(text.decode(errors="replace")).data


def session_id_in(text: Json) -> str | None:
    try:
        return _decode_owner(text).session_id
    except UNDECODABLE:
        return None


def salvage(damaged: bytes | memoryview) -> Salvaged | None:
    """The one event in the text, field by field, or None if that is not what it holds."""
    text = _repaired(memoryview(damaged))
    bad_fields: list[str] = []
    try:
        return Salvaged(_fieldwise(text, Envelope, bad_fields), text, bad_fields)
    except (*UNDECODABLE, TypeError):
        return None


def _repaired(damaged: memoryview) -> bytearray:
    """Mends what writers allow and msgspec refuses. A line may be huge, so it is copied once."""
    text, start = bytearray(), 0
    decode_utf8 = codecs.getincrementaldecoder("utf-8-sig")(errors="replace").decode

    def copy_until(end: int) -> None:
        for at in range(start, end, _CHUNK):
            text.extend(decode_utf8(bytes(damaged[at : min(at + _CHUNK, end)])).encode())

    for token in _STRING_OR_NOT_FINITE.finditer(damaged):
        if token.lastindex:  # as Python's `json.dumps` writes
            copy_until(token.start())
            text.extend(_NOT_FINITE.encode())
            start = token.end()
    copy_until(len(damaged))
    # JavaScript writes half of a cut emoji as a lone surrogate.
    for escape in _SURROGATES.finditer(text):
        if escape.lastindex:
            text[escape.start() : escape.end()] = rb"\ufffd"
    return text


def salvage_line(line: bytes) -> tuple[list[Salvaged], bool]:
    """The events in a line that `decode` refused, and whether it also held something else."""
    if only := salvage(line):
        return [only], False
    # A writer that died left no newline: whole events, then its stump, then the next event.
    masked = bytearray(line)
    for escape in _ESCAPED_QUOTE_OR_BACKSLASH.finditer(line):
        masked[escape.start() : escape.end()] = b"__"
    view, events, start = memoryview(line), [], 0
    for end in _object_ends(masked, opening=1):
        if not (event := salvage(view[start:end])):
            break
        events.append(event)
        start = end
    if _BLANK.fullmatch(line, start):
        return events, False
    masked.reverse()
    length = next(_object_ends(memoryview(masked)[: len(line) - start], opening=2), 0)
    del masked  # it may be huge
    if length and (last := salvage(view[-length:])) and last.envelope.at:
        events.append(last)
    return events, True


def _object_ends(masked: bytearray | memoryview, opening: int) -> Iterator[int]:
    """Where each outermost object ends. `opening` is the regex group of the opening brace."""
    depth = 0
    for token in _STRING_OR_BRACE.finditer(masked):
        if token.lastindex:
            depth += 1 if token.lastindex == opening else -1
        if not 0 <= depth <= _MAX_DEPTH or (depth == 0 and not token.lastindex):
            return
        if depth == 0:
            yield token.end()


def _fieldwise(text: Json | Raw, kind: type[Struct], bad_fields: list[str]) -> Any:
    found, values = _decode_fields(text), {}
    for field in _fields_of(kind):
        if (raw := found.get(field.encode_name)) is None:
            continue
        try:
            if inner := _NESTED.get(field.name):
                is_null = raw == Raw(b"null")
                values[field.name] = inner() if is_null else _fieldwise(raw, inner, bad_fields)
            elif field.name == "at":
                at = json.decode(raw, type=datetime)
                values["at"] = at if at.tzinfo else at.replace(tzinfo=NO_ZONE)
            else:
                values[field.name] = json.decode(raw, type=field.type)
        except DecodeError:
            bad_fields.append(field.encode_name)
    return kind(**values)


_NESTED: dict[str, type[Struct]] = {"data": Data, "usage": Usage, "cost": Cost}
_fields_of = cache(structs.fields)
