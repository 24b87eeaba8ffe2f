"""An OTLP receiver on loopback, for each protocol."""

import gzip
import ssl
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from google.protobuf import json_format
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as messages
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as service

UNITS = {"s": "seconds", "By": "bytes"}
DECOMPRESS = {None: bytes, "gzip": gzip.decompress, "deflate": zlib.decompress}


class Receiver:
    """`answer` is the HTTP status to give, or None to hang. `message` is said with it.

    With `tls`, the paths of a key and its certificate, a client must show that certificate too.
    """

    def __init__(self, protocol, tls=None):
        self.requests, self.headers = [], {}
        self.answer, self.message, self.rejected = 200, "", 0
        self.content_type = None  # of an HTTP answer, if it is not the request's
        self._closed = threading.Event()
        port = self._serve_grpc(tls) if protocol == "grpc" else self._serve_http(tls)
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"{'https' if tls else 'http'}://127.0.0.1:{port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_METRIC_EXPORT_INTERVAL": "100",
        }

    def close(self):
        self._closed.set()
        self._stop()

    def metrics(self):
        return [
            metric
            for request in list(self.requests)
            for resource in request.resource_metrics
            for scope in resource.scope_metrics
            for metric in scope.metrics
        ]

    def series(self, add_suffixes=True):
        """The latest values, under the names that a backend with or without suffixes gives them."""
        values = {}
        for metric in self.metrics():
            kind = metric.WhichOneof("data")
            name = _with_suffixes(metric, kind) if add_suffixes else metric.name
            for point in getattr(metric, kind).data_points:
                labels = _labels(point)
                for suffix, more, value in _samples(kind, point):
                    values[name + suffix, tuple(sorted((labels | more).items()))] = value
        return values

    def total(self, name):
        return sum(value for (found, _), value in self.series().items() if found == name)

    def _serve_grpc(self, tls):
        receiver = self

        class Service(service.MetricsServiceServicer):
            def Export(self, request, context):
                status, answer = receiver._take(request, context.invocation_metadata())
                if status != 200:
                    context.abort(grpc.StatusCode.UNAUTHENTICATED, answer.message)
                return answer

        server = grpc.server(ThreadPoolExecutor(4))
        service.add_MetricsServiceServicer_to_server(Service(), server)
        if tls:
            key, certificate = (path.read_bytes() for path in tls)
            credentials = grpc.ssl_server_credentials([(key, certificate)], certificate, True)
            port = server.add_secure_port("127.0.0.1:0", credentials)
        else:
            port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        self._stop = lambda: server.stop(0).wait()
        return port

    def _serve_http(self, tls):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                receiver.path = self.path
                body = self.rfile.read(int(self.headers["Content-Length"]))
                body = DECOMPRESS[self.headers["Content-Encoding"]](body)
                request = messages.ExportMetricsServiceRequest()
                if is_json := self.headers["Content-Type"] == "application/json":
                    json_format.Parse(body, request)
                else:
                    request.ParseFromString(body)
                status, answer = receiver._take(request, self.headers.items())
                if status:
                    self.send_response(status)
                    content_type = receiver.content_type or self.headers["Content-Type"]
                    self.send_header("Content-Type", content_type)
                    self.end_headers()
                    as_json = json_format.MessageToJson(answer).encode()
                    self.wfile.write(as_json if is_json else answer.SerializeToString())

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            key, certificate = tls
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
            context.load_cert_chain(certificate, key)
            context.verify_mode = ssl.CERT_REQUIRED
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._stop = lambda: (server.shutdown(), server.server_close())
        return server.server_port

    def _take(self, request, headers):
        self.headers = {name.lower(): value for name, value in headers}
        if (status := self.answer) is None:
            self._closed.wait()
        if status != 200:
            return status, Status(message=self.message)
        self.requests.append(request)
        partly = {"rejected_data_points": self.rejected, "error_message": self.message}
        return status, messages.ExportMetricsServiceResponse(partial_success=partly)


def stored_as_it_is(request):
    """The labels, value and time of each sample that VictoriaMetrics makes of a request.

    Debian's release of it takes no OTLP, so this follows the manual of later ones.
    """
    (resource,) = request.resource_metrics
    for metric in resource.scope_metrics[0].metrics:
        kind = metric.WhichOneof("data")
        for point in getattr(metric, kind).data_points:
            labels = _labels(resource.resource) | _labels(point)
            for suffix, more, value in _samples(kind, point):
                name = {"__name__": metric.name + suffix}
                yield name | labels | more, value, point.time_unix_nano / 1e9


def _labels(holder):
    return {label.key: label.value.string_value for label in holder.attributes}


def _with_suffixes(metric, kind):
    """The standard translation: the unit unless the name has it, and `total` last in a counter."""
    words = metric.name.replace(".", "_").split("_")
    if metric.unit and UNITS[metric.unit] not in words:
        words.append(UNITS[metric.unit])
    return "_".join([*(w for w in words if w != "total"), "total"] if kind == "sum" else words)


def _samples(kind, point):
    if kind != "histogram":
        yield "", {}, point.as_double
        return
    yield "_count", {}, point.count
    yield "_sum", {}, point.sum
    for index, bound in enumerate([*map(str, point.explicit_bounds), "+Inf"]):
        yield "_bucket", {"le": bound}, sum(point.bucket_counts[: index + 1])
