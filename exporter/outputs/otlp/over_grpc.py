"""Sends one request over OTLP/gRPC."""

from pathlib import Path
from urllib.parse import urlsplit

import grpc
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2_grpc import MetricsServiceStub

from exporter.errors import UserError
from exporter.outputs.otlp.variables import Destination

_COMPRESSIONS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}


def send(to: Destination, request: ExportMetricsServiceRequest) -> ExportMetricsServiceResponse:
    try:
        with _channel(to) as channel:
            response: ExportMetricsServiceResponse = MetricsServiceStub(channel).Export(  # type: ignore[no-untyped-call]
                request,
                metadata=tuple(to.headers.items()),
                timeout=to.timeout,
                compression=_COMPRESSIONS.get(to.compression),
            )
    except grpc.RpcError as error:
        if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            raise TimeoutError from None
        raise UserError(f"{error.code().name}: {error.details()}") from None
    except OSError as error:
        raise UserError(f"cannot read {error.filename}: {error.strerror}") from None
    return response


def _channel(to: Destination) -> grpc.Channel:
    """A new one each time, so that a renewed certificate or a moved collector is picked up."""
    url = urlsplit(to.endpoint)
    target = (url.netloc or to.endpoint).rpartition("@")[2]
    if url.scheme == "http" or (to.is_insecure and url.scheme != "https"):
        return grpc.insecure_channel(target)
    files = to.certificate, to.client_key, to.client_certificate
    contents = (Path(file).read_bytes() if file else None for file in files)
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(*contents))
