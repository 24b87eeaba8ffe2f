"""OTLP's two encodings. Each gives spans with protobuf's field names, so one reader serves both."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, NamedTuple

from msgspec import DecodeError, Meta, Raw, Struct, ValidationError, json

Value = str | int | float | bool | None


class BadRequest(Exception):
    """Its message quotes nothing of the request."""


class Encoding(NamedTuple):
    spans: Callable[[bytes], Iterator[Any]]
    value: Callable[[Any], Value]  # of an attribute. A list gives its first item
    hex: Callable[[Any], str]  # of an id


def _protobuf_spans(body: bytes) -> Iterator[Any]:
    # Slow to import, and large.
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        return _spans_of(TracesData.FromString(body))
    except DecodeError:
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
    values: list[_Value] = []


class _Attribute(_Message, frozen=True):
    key: str = ""
    value: Raw = Raw(b"{}")  # most are long texts, which are never decoded


class _Event(_Message, frozen=True):
    name: str = ""
    attributes: list[_Attribute] = []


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
    attributes: list[_Attribute] = []
    events: list[_Event] = []
    status: _Status = _Status()


class _ScopeSpans(_Message, frozen=True):
    spans: list[_Span] = []


class _ResourceSpans(_Message, frozen=True):
    scope_spans: list[_ScopeSpans] = []


class _Request(_Message, frozen=True):
    resource_spans: list[_ResourceSpans] = []


# Not strict, as 64-bit numbers may come as strings.
_decode_request = json.Decoder(_Request, strict=False).decode
_decode_value = json.Decoder(_Value, strict=False).decode
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
# A whole pair, or else half of one, which JavaScript leaves where it cuts a text short.
_PAIR_OR_HALF = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_HEX = re.compile(r"[0-9a-f]*")


def _json_spans(body: bytes) -> Iterator[Any]:
    if _SURROGATE.search(body):
        body = _PAIR_OR_HALF.sub(lambda found: found[1] or b"?", body)
    try:
        return _spans_of(_decode_request(body))
    except ValidationError as error:
        place = str(error).rpartition(" - at ")[2] if " - at " in str(error) else "the top"
        raise BadRequest(f"the body is not an OTLP trace request, at {place}") from None
    except (DecodeError, UnicodeError, RecursionError):
        raise BadRequest("the body is not JSON") from None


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


def _spans_of(request: Any) -> Iterator[Any]:
    scopes = (scope for resource in request.resource_spans for scope in resource.scope_spans)
    return (span for scope in scopes for span in scope.spans)


PROTOBUF = Encoding(_protobuf_spans, _protobuf_value, bytes.hex)
JSON = Encoding(_json_spans, _json_value, _json_hex)
