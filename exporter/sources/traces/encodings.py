"""OTLP's two encodings. Each gives spans with protobuf's field names, so one reader serves both."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple

from msgspec import DecodeError, Meta, Raw, Struct, ValidationError, json

from exporter.sources.traces.wire import TooManyFields, Walker

# What is decoded takes memory by the number of its parts, however few bytes each of them is.
MAX_PARTS = 1_000_000
_SMALL_SPAN_BYTES = 256 << 10  # too few to hold many parts

Value = str | int | float | bool | None


class BadRequest(Exception):
    """Its message quotes nothing of the request."""


class TooMany(BadRequest):
    def __init__(self, limit: int, what: str) -> None:
        super().__init__(f"the request has over {limit:,} {what}; send smaller batches")


class Encoding(NamedTuple):
    spans: Callable[[bytes], Iterator[Any]]
    value: Callable[[Any], Value]  # of an attribute. A list gives its first item
    hex: Callable[[Any], str]  # of an id


def _protobuf_spans(body: bytes) -> Iterator[Any]:
    """They are parsed one at a time."""
    # Slow to import, and large.
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, TracesData

    walker = Walker(MAX_PARTS)
    try:
        for resource in walker.children(memoryview(body), TracesData.RESOURCE_SPANS_FIELD_NUMBER):
            for scope in walker.children(resource, ResourceSpans.SCOPE_SPANS_FIELD_NUMBER):
                for span in walker.children(scope, ScopeSpans.SPANS_FIELD_NUMBER):
                    if len(span) > _SMALL_SPAN_BYTES:
                        walker.count(span, Span.DESCRIPTOR)
                    yield Span.FromString(bytes(span))
    except TooManyFields:
        raise TooMany(MAX_PARTS, "fields") from None
    except (DecodeError, ValueError, RecursionError):
        raise BadRequest("the body is not an OTLP trace request in protobuf") from None


def _protobuf_value(value: Any) -> Value:
    if text := value.string_value:
        return text  # type: ignore[no-any-return]
    field = value.WhichOneof("value")
    if field == "array_value":
        return next((item.string_value for item in value.array_value.values), None)
    return getattr(value, field) if field in ("int_value", "double_value", "bool_value") else None


class _Message(Struct, rename="camel", frozen=True, gc=False):
    pass


class _Value(_Message, frozen=True):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: "_Array | None" = None


class _Array(_Message, frozen=True):
    values: tuple[_Value, ...] = ()


class _Attribute(_Message, frozen=True):
    key: str = ""
    value: Raw = Raw(b"{}")  # most are long texts, which are never decoded


class _Event(_Message, frozen=True):
    name: str = ""
    attributes: tuple[_Attribute, ...] = ()


class _Status(_Message, frozen=True):
    code: int | str = 0
    message: str = ""


class _Span(_Message, frozen=True):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    flags: int = 0
    name: str = ""
    kind: int | str = 0
    start_time_unix_nano: Annotated[int, Meta(ge=0, le=(1 << 63) - 1)] = 0
    end_time_unix_nano: Annotated[int, Meta(ge=0, le=(1 << 63) - 1)] = 0
    attributes: tuple[_Attribute, ...] = ()
    events: tuple[_Event, ...] = ()
    status: _Status = _Status()


class _ScopeSpans(_Message, frozen=True):
    spans: tuple[_Span, ...] = ()


class _ResourceSpans(_Message, frozen=True):
    scope_spans: tuple[_ScopeSpans, ...] = ()


class _Request(_Message, frozen=True):
    resource_spans: tuple[_ResourceSpans, ...] = ()


# Not strict, as 64-bit numbers may come as strings.
_decode_request = json.Decoder(_Request, strict=False).decode
_decode_value = json.Decoder(_Value, strict=False).decode
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# The group matches what is sound: an escaped backslash, or a whole pair.
_PAIR_OR_HALF = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_HEX = re.compile(r"[0-9a-f]*")


def _json_spans(body: bytes) -> Iterator[Any]:
    if body.count(b"{") > MAX_PARTS:
        raise TooMany(MAX_PARTS, "opening braces")
    try:
        request = _decode_request(_without_half_pairs(body))
    except ValidationError as error:
        place = str(error).rpartition(" - at ")[2] if " - at " in str(error) else "the top"
        raise BadRequest(f"the body is not an OTLP trace request, at {place}") from None
    except (DecodeError, UnicodeError, RecursionError):
        raise BadRequest("the body is not JSON") from None
    scopes = (scope for resource in request.resource_spans for scope in resource.scope_spans)
    return (span for scope in scopes for span in scope.spans)


def _without_half_pairs(body: bytes) -> bytes | bytearray:
    """JavaScript leaves half of a surrogate pair where it cuts a text short. That becomes `?`."""
    if not _SURROGATE.search(body):
        return body
    mended = bytearray(body)  # `re.sub` would keep an object for each match
    for found in _PAIR_OR_HALF.finditer(body):
        if not found[1]:
            mended[found.start() : found.end()] = rb"\u003f"
    return mended


def _json_value(raw: Raw) -> Value:
    try:
        value = _decode_value(raw)
    except (DecodeError, UnicodeError, RecursionError):
        return None
    if value.string_value:
        return value.string_value
    if value.array_value:
        return next((item.string_value for item in value.array_value.values), None)
    scalars = value.int_value, value.double_value, value.bool_value
    return next((scalar for scalar in scalars if scalar is not None), None)


def _json_hex(text: str | None) -> str:
    text = (text or "").lower()
    return text if _HEX.fullmatch(text) else "?"


PROTOBUF = Encoding(_protobuf_spans, _protobuf_value, bytes.hex)
JSON = Encoding(_json_spans, _json_value, _json_hex)
