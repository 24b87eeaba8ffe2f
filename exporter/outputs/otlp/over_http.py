"""Sends one request over OTLP/HTTP."""

import gzip
import zlib
from contextlib import suppress
from typing import TypeVar

import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)

from exporter.errors import UserError
from exporter.outputs.otlp.variables import Destination
from exporter.version import __version__

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"

Answer = TypeVar("Answer", bound=Message)


def send(to: Destination, request: ExportMetricsServiceRequest) -> ExportMetricsServiceResponse:
    body, headers = _encoded(to, request)
    client = to.client_certificate
    try:
        response = requests.post(
            to.endpoint,
            body,
            headers=headers | to.headers,
            timeout=to.timeout,
            verify=to.certificate or True,
            cert=(client, to.client_key) if client and to.client_key else client,
            allow_redirects=False,  # or the headers would follow to another host
        )
    except requests.Timeout:
        raise TimeoutError from None
    except ValueError:
        raise UserError("the endpoint must be a URL, such as http://collector:4318") from None
    except OSError as error:
        raise UserError(_first_cause(error)) from None
    if response.status_code >= 300:
        why = _decoded(response, Status()).message or response.reason
        raise UserError(f"the endpoint answered {response.status_code}: {why}")
    if response.content and response.headers.get("content-type", "").startswith("text/html"):
        raise UserError("the endpoint answered with a web page, so it is no OTLP receiver")
    return _decoded(response, ExportMetricsServiceResponse())


def _encoded(to: Destination, request: Message) -> tuple[bytes, dict[str, str]]:
    if to.protocol == "http/json":
        text = json_format.MessageToJson(request, indent=None, use_integers_for_enums=True)
        body, content_type = text.encode(), _JSON
    else:
        body, content_type = request.SerializeToString(), _PROTOBUF
    headers = {"content-type": content_type, "user-agent": f"ab-exporter/{__version__}"}
    if to.compression == "none":
        return body, headers
    body = gzip.compress(body, 1) if to.compression == "gzip" else zlib.compress(body, 1)
    return body, headers | {"content-encoding": to.compression}


def _decoded(response: requests.Response, answer: Answer) -> Answer:
    """`answer` stays empty if the body is something else, such as a proxy's page."""
    with suppress(DecodeError, json_format.ParseError, UnicodeError):
        if response.headers.get("content-type", "").startswith(_JSON):
            json_format.Parse(response.content, answer, ignore_unknown_fields=True)
        else:
            answer.ParseFromString(response.content)
    return answer


def _first_cause(error: BaseException) -> str:
    """The errors that wrap it quote the URL, which may hold a secret."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error)
