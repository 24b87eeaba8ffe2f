"""An OTLP receiver on loopback, for both protocols."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as messages
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as service

UNITS = {"": "", "s": "_seconds", "By": "_bytes"}


class Receiver:
    """`answer` is the HTTP status to give, or None to hang."""

    def __init__(self, protocol):
        self.requests = []
        self.answer = 200
        self._closed = threading.Event()
        port = self._serve_grpc() if protocol == "grpc" else self._serve_http()
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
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

    def series(self):
        """The latest values, under the names that the standard translation gives them."""
        values = {}
        for metric in self.metrics():
            name, kind = (
                metric.name.replace(".", "_") + UNITS[metric.unit],
                metric.WhichOneof("data"),
            )
            for point in getattr(metric, kind).data_points:
                labels = {label.key: label.value.string_value for label in point.attributes}
                for suffix, more, value in _samples(kind, point):
                    values[name + suffix, tuple(sorted((labels | more).items()))] = value
        return values

    def total(self, name):
        return sum(value for (found, _), value in self.series().items() if found == name)

    def _serve_grpc(self):
        receiver = self

        class Service(service.MetricsServiceServicer):
            def Export(self, request, context):
                receiver._take(request)
                return messages.ExportMetricsServiceResponse()

        server = grpc.server(ThreadPoolExecutor(4))
        service.add_MetricsServiceServicer_to_server(Service(), server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        self._stop = lambda: server.stop(0).wait()
        return port

    def _serve_http(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if status := receiver._take(messages.ExportMetricsServiceRequest.FromString(body)):
                    self.send_response(status)
                    self.send_header("Content-Length", "0")
                    self.end_headers()

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._stop = lambda: (server.shutdown(), server.server_close())
        return server.server_port

    def _take(self, request):
        if (answer := self.answer) is None:
            self._closed.wait()
        elif answer == 200:
            self.requests.append(request)
        return answer


def _samples(kind, point):
    if kind != "histogram":
        yield "_total" if kind == "sum" else "", {}, point.as_double
        return
    yield "_count", {}, point.count
    yield "_sum", {}, point.sum
    for index, bound in enumerate([*map(str, point.explicit_bounds), "+Inf"]):
        yield "_bucket", {"le": bound}, sum(point.bucket_counts[: index + 1])
