"""Pushes the same families over OTLP, as the standard OTEL_* variables say."""

import logging
import math
import os
import socket
import threading
from collections.abc import Callable, Iterable

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics import export as otel
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from exporter import __version__
from exporter.core.metrics import DURATION_BOUNDS
from exporter.core.problems import Failed
from exporter.errors import UserError
from exporter.outputs.families import Family, Point
from exporter.outputs.self_metrics import self_family
from exporter.problem_log import Clock, ProblemLog, log

_BATCH_POINTS = 4000  # keeps a request under gRPC's 4 MiB
_CUMULATIVE = otel.AggregationTemporality.CUMULATIVE
_UNITS = {"seconds": "s", "bytes": "By"}


class Otlp:
    def __init__(
        self, collect: Callable[[], list[Family]], problems: ProblemLog, clock: Clock
    ) -> None:
        if _setting("TEMPORALITY_PREFERENCE", "cumulative").lower() != "cumulative":
            log.warning(
                "OTLP is always cumulative, so that a restart cannot count history again; for "
                "deltas, use the OpenTelemetry Collector's cumulativetodelta processor"
            )
        # The SDK logs each retry, where we log each kind of failure once a minute.
        complaints = _LastComplaint()
        sdk_log = logging.getLogger("opentelemetry.exporter")
        sdk_log.handlers, sdk_log.propagate = [complaints], False
        try:
            self._exporter = _Counting(_exporter(), problems, clock, complaints)
            reader = otel.PeriodicExportingMetricReader(
                self._exporter, metric_producers=[_Producer(collect, clock)]
            )
        except (ValueError, OSError) as error:
            raise UserError(f"the OTEL_* variables are invalid: {error}") from None
        ours = {"service.name": "ab-exporter", "service.version": __version__}
        # Stable across restarts, unlike the SDK's random one, so that series carry on.
        ours["service.instance.id"] = socket.gethostname()
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        self._provider = MeterProvider([reader], resource, shutdown_on_exit=False)
        self._started = clock()

    def families(self) -> list[Family]:
        """The series about the exports themselves."""
        exports = Point({}, self._exporter.exports, self._started)
        last = Point({}, self._exporter.succeeded_at, self._started)
        return [
            self_family("otlp_exports_total", "OTLP exports that succeeded.", exports),
            self_family(
                "otlp_last_success_timestamp_seconds", "When one last did, or else 0.", last
            ),
        ]

    def close(self, timeout: float) -> None:
        """Exports once more. In a thread, because a hanging endpoint outlasts any SDK timeout."""
        last = threading.Thread(target=self._provider.shutdown, daemon=True)
        last.start()
        last.join(timeout)


def _setting(name: str, default: str) -> str:
    specific = os.environ.get(f"OTEL_EXPORTER_OTLP_METRICS_{name}")
    return (specific or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") or default).strip()


def _exporter() -> otel.MetricExporter:
    protocol = _setting("PROTOCOL", "http/protobuf")
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as over_grpc

        return over_grpc.OTLPMetricExporter(max_export_batch_size=_BATCH_POINTS)
    if protocol == "http/protobuf":
        from opentelemetry.exporter.otlp.proto.http import metric_exporter as over_http

        return over_http.OTLPMetricExporter(max_export_batch_size=_BATCH_POINTS)
    raise ValueError(f"the protocol is {protocol!r}, and must be http/protobuf or grpc")


class _LastComplaint(logging.Handler):
    message = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.message = record.getMessage()


class _Counting(otel.MetricExporter):
    def __init__(
        self,
        inner: otel.MetricExporter,
        problems: ProblemLog,
        clock: Clock,
        complaints: _LastComplaint,
    ) -> None:
        super().__init__()
        self.exports = 0
        self.succeeded_at = 0.0
        self._inner = inner
        self._problems = problems
        self._clock = clock
        self._complaints = complaints

    def export(
        self, metrics_data: otel.MetricsData, timeout_millis: float = 10_000, **_: object
    ) -> otel.MetricExportResult:
        result = self._inner.export(metrics_data, timeout_millis)
        if result is otel.MetricExportResult.SUCCESS:
            self.exports += 1
            self.succeeded_at = self._clock()
        else:
            self._problems.report(Failed.otlp, self._complaints.message)
        return result

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        return self._inner.force_flush(timeout_millis)

    def shutdown(self, timeout_millis: float = 30_000, **_: object) -> None:
        self._inner.shutdown(timeout_millis)


class _Producer(otel.MetricProducer):
    """Supplies finished points. The SDK's instruments would restart each series with us."""

    def __init__(self, collect: Callable[[], list[Family]], clock: Clock) -> None:
        self._collect = collect
        self._clock = clock

    def produce(self, timeout_millis: float = 10_000) -> Iterable[otel.ScopeMetrics]:
        families = self._collect()
        now = _nanoseconds(self._clock())
        metrics = [_metric(family, now) for family in families]
        return [otel.ScopeMetrics(InstrumentationScope("ab-exporter", __version__), metrics, "")]


def _metric(family: Family, now: int) -> otel.Metric:
    """Named so that the standard translation to Prometheus gives `family.name` again."""
    name = family.name.removesuffix("_total")
    stem, _, last_word = name.rpartition("_")
    unit = _UNITS.get(last_word, "")
    name = (stem if unit else name).replace("agent_ab_", "agent_ab.", 1)
    name = name.replace("ab_exporter_", "ab_exporter.", 1)
    return otel.Metric(name, family.help, unit, _data(family, now))


def _data(family: Family, now: int) -> otel.Sum | otel.Gauge | otel.Histogram:
    if family.kind == "histogram":
        histograms = [
            otel.HistogramDataPoint(
                attributes=point.labels,
                start_time_unix_nano=_nanoseconds(point.started),
                time_unix_nano=now,
                count=sum(point.buckets),
                sum=point.value,
                bucket_counts=point.buckets,
                explicit_bounds=DURATION_BOUNDS,
                min=None,
                max=None,
            )
            for point in family.points
        ]
        return otel.Histogram(histograms, _CUMULATIVE)
    points = [
        otel.NumberDataPoint(point.labels, _nanoseconds(point.started), now, float(point.value))
        for point in family.points
    ]
    if family.kind == "gauge":
        return otel.Gauge(points)
    return otel.Sum(points, _CUMULATIVE, is_monotonic=True)


def _nanoseconds(seconds: float) -> int:
    return math.floor(seconds * 1e6 + 0.5) * 1000
