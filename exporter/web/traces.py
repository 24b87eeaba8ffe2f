"""`POST /v1/traces`, which is OTLP over HTTP."""

import zlib
from gzip import GzipFile

from falcon import (
    MEDIA_JSON,
    HTTPBadRequest,
    HTTPContentTooLarge,
    HTTPError,
    HTTPNotFound,
    HTTPServiceUnavailable,
    HTTPUnauthorized,
    HTTPUnsupportedMediaType,
    Request,
    Response,
)
from msgspec import json

from exporter.core.problems import Dropped, Failed
from exporter.ledger.database import Unavailable
from exporter.ledger.traces import Full
from exporter.sources.traces.encodings import JSON, PROTOBUF, BadRequest, TooMany
from exporter.web.bodies import LargeBodies
from exporter.web.context import Context

TRACES_PATH = "/v1/traces"
_MEDIA_PROTOBUF = "application/x-protobuf"
_ENCODINGS = {MEDIA_JSON: JSON, _MEDIA_PROTOBUF: PROTOBUF}
_WHY_REJECTED = "their trace or span ids are not valid"


class TracesRoute:
    def __init__(self, context: Context) -> None:
        self._context = context

    def on_post(self, request: Request, response: Response) -> None:
        media = (request.content_type or "").partition(";")[0].strip().lower()
        is_protobuf = media == _MEDIA_PROTOBUF
        response.content_type = media if is_protobuf else MEDIA_JSON
        try:
            response.data = _success(self._receive(request, media), is_protobuf)
        except HTTPError as error:
            why = error.description or ""
            if error.status_code != 503:  # which the sender tries again
                self._context.problems.report(Dropped.refused_traces, why)
            response.status, response.data = error.status, _failure(why, is_protobuf)
            response.set_headers(error.headers or {})

    def _receive(self, request: Request, media: str) -> int:
        context = self._context
        settings = context.config().settings
        if not settings.traces:
            raise HTTPNotFound(description="this sidecar takes no traces; start it with --traces")
        try:
            context.access.require(request)
        except HTTPUnauthorized:
            if (stores := context.open_stores()) and stores.intake:
                stores.intake.note_refusal()
            raise
        if media not in _ENCODINGS:
            raise HTTPUnsupportedMediaType(description=f"send {' or '.join(_ENCODINGS)}")
        try:
            if not (intake := context.stores.intake):
                raise Unavailable("the new settings have yet to take effect")
            return intake.receive(
                lambda: _body(request, settings.max_trace_bytes), _ENCODINGS[media]
            )
        except TooMany as error:
            raise HTTPContentTooLarge(description=str(error)) from None
        except BadRequest as error:
            raise HTTPBadRequest(description=str(error)) from None
        except (Full, Unavailable) as error:
            why = str(error) or "too many spans are waiting for their parents"
            context.problems.report(Failed.request, why)
            raise HTTPServiceUnavailable(
                description="see the sidecar's log", retry_after=1
            ) from None


def large_bodies(context: Context) -> LargeBodies:
    def limit() -> int | None:
        settings = context.config().settings
        return settings.max_trace_bytes if settings.traces else None

    def report(limit: int) -> None:
        context.problems.report(Dropped.refused_traces, _too_large(limit))

    return LargeBodies(TRACES_PATH, limit, report)


def _body(request: Request, limit: int) -> bytes:
    coding = (request.get_header("Content-Encoding") or "identity").lower()
    if coding not in ("identity", "gzip"):
        raise HTTPUnsupportedMediaType(description="compress with gzip, or not at all")
    stream = request.bounded_stream
    try:
        body = (GzipFile(fileobj=stream, mode="rb") if coding == "gzip" else stream).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise BadRequest("the body is not gzip") from None
    if len(body) > limit:
        raise HTTPContentTooLarge(description=_too_large(limit))
    return body


def _too_large(limit: int) -> str:
    return f"the body is over {limit:,} bytes; send smaller batches, or raise max_trace_bytes"


def _success(rejected: int, is_protobuf: bool) -> bytes:
    if not rejected:
        return b"" if is_protobuf else b"{}"
    if not is_protobuf:
        partial = {"rejectedSpans": str(rejected), "errorMessage": _WHY_REJECTED}
        return json.encode({"partialSuccess": partial})
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp

    success = otlp.ExportTracePartialSuccess(rejected_spans=rejected, error_message=_WHY_REJECTED)
    return otlp.ExportTraceServiceResponse(partial_success=success).SerializeToString()


def _failure(why: str, is_protobuf: bool) -> bytes:
    if not is_protobuf:
        return json.encode({"message": why})
    from google.rpc.status_pb2 import Status

    return bytes(Status(message=why).SerializeToString())
