"""Decodes a line into typed events, keeping whatever is sound in a line that is not."""

import codecs
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any

from msgspec import DecodeError, Meta, Raw, Struct, json, structs

from exporter.core.facts import MAX_DOLLARS, MAX_TOKENS

Tokens = Annotated[float, Meta(ge=0, le=MAX_TOKENS, multiple_of=1)] | None
Time = Annotated[datetime, Meta(tz=True)] | None


class Usage(Struct, rename="camel", frozen=True, gc=False):
    input_tokens: Tokens = None
    output_tokens: Tokens = None
    cache_read_tokens: Tokens = None
    cache_write_tokens: Tokens = None


class Cost(Struct, rename="camel", frozen=True, gc=False):
    total_usd: Annotated[float, Meta(ge=0, le=MAX_DOLLARS)] | None = None
    is_partial: bool | None = None  # some of the turn's model calls had no price


class Data(Struct, rename="camel", frozen=True, gc=False):
    """The fields that we count, of any type of event. Prompts and outputs are never decoded."""

    is_error: bool | None = None
    tool_name: str | None = None
    usage: Usage | None = None
    cost: Cost | None = None
    status: str | None = None
    channel_id: str | None = None


class Envelope(Struct, rename="camel", gc=False):
    type: str
    data: Data = Data()
    at: Time = None
    index: int = -1
    turn_id: str | int | None = None


class _Whole(Struct, gc=False):
    data: Any = None


class Salvaged(Struct):
    envelope: Envelope
    text: bytes  # the event's own JSON, repaired
    bad_fields: list[str]


UNDECODABLE = (DecodeError, UnicodeError, RecursionError)
decode = json.Decoder(Envelope).decode
_decode_whole = json.Decoder(_Whole, float_hook=float).decode
_decode_fields = json.Decoder(dict[str, Raw]).decode
_SURROGATES = re.compile(
    rb"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE
)
_STRING_OR_BRACE = re.compile(rb'"[^"]*"|(\{)|(\})')
_MAX_DEPTH = 10_000


def decode_data(text: bytes) -> Any:
    """All of an event's `data`, for a rule."""
    try:
        return _decode_whole(text).data
    except DecodeError:  # not UTF-8, in a field that `decode` passed over
        return _decode_whole(text.decode(errors="replace")).data


def salvage(text: bytes) -> Salvaged | None:
    """The one event in `text`, field by field, or None if that is not what it holds."""
    text = text.removeprefix(codecs.BOM_UTF8).decode(errors="replace").encode()
    # JavaScript writes half of a cut emoji as a lone surrogate, which msgspec refuses.
    text = _SURROGATES.sub(lambda match: rb"\ufffd" if match[1] else match[0], text)
    bad_fields: list[str] = []
    try:
        return Salvaged(_fieldwise(text, Envelope, bad_fields), text, bad_fields)
    except (*UNDECODABLE, TypeError):
        return None


def salvage_line(line: bytes) -> tuple[list[Salvaged], bool]:
    """The events in a line that `decode` refused, and whether it also held something else."""
    if only := salvage(line):
        return [only], False
    # A writer that died left no newline: whole events, then its stump, then the next event.
    masked = line.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    events, start = [], 0
    for end in _object_ends(masked, opening=1):
        if not (event := salvage(line[start:end])):
            break
        events.append(event)
        start = end
    if not line[start:].removeprefix(codecs.BOM_UTF8).strip():
        return events, False
    length = next(_object_ends(masked[start:][::-1], opening=2), 0)
    if length and (last := salvage(line[-length:])) and last.envelope.at:
        events.append(last)
    return events, True


def _object_ends(masked: bytes, opening: int) -> Iterator[int]:
    """Where each outermost object ends. `opening` is the regex group of the opening brace."""
    depth = 0
    for token in _STRING_OR_BRACE.finditer(masked):
        if token.lastindex:
            depth += 1 if token.lastindex == opening else -1
        if not 0 <= depth <= _MAX_DEPTH or (depth == 0 and not token.lastindex):
            return
        if depth == 0:
            yield token.end()


def _fieldwise(text: bytes | Raw, kind: type[Struct], bad_fields: list[str]) -> Any:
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
                values["at"] = at if at.tzinfo else at.replace(tzinfo=UTC)
            else:
                values[field.name] = json.decode(raw, type=field.type)
        except DecodeError:
            bad_fields.append(field.encode_name)
    return kind(**values)


_NESTED: dict[str, type[Struct]] = {"data": Data, "usage": Usage, "cost": Cost}
_fields_of = cache(structs.fields)
