"""Families as OTLP requests.

A metric has its whole Prometheus name and no unit. Backends that add suffixes leave such a name as
it is, so it is the same on those that add none.
"""

import socket
from collections.abc import Iterable, Iterator

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.metrics.v1 import metrics_pb2 as otlp
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.sdk import resources

from exporter.core.counters import DURATION_BOUNDS
from exporter.outputs.families import Family, Point
from exporter.version import __version__

_REQUEST_BYTES = 900_000  # gRPC takes 4 MiB by default, and nginx 1 MiB
_CUMULATIVE = otlp.AGGREGATION_TEMPORALITY_CUMULATIVE


def own_resource() -> Resource:
    ours = {"service.name": "ab-exporter", "service.version": __version__}
    # Stable across restarts, unlike the SDK's random one, so that series carry on.
    ours["service.instance.id"] = socket.gethostname()
    found = resources.Resource.create(ours).merge(resources.OTELResourceDetector().detect())
    return Resource(attributes=[_attribute(k, str(v)) for k, v in found.attributes.items()])


def export_requests(
    families: Iterable[Family], resource: Resource, now: float
) -> Iterator[ExportMetricsServiceRequest]:
    """The points in their order, in as many requests as their size takes."""
    request, scope = _empty_request(resource)
    size = 0
    for family in families:
        metric = None
        for point in family.series():
            if size > _REQUEST_BYTES:
                yield request
                request, scope = _empty_request(resource)
                metric, size = None, 0
            metric = metric or scope.metrics.add(name=family.name, description=family.help)
            added = _add_point(metric, family, point)
            added.start_time_unix_nano = _nanoseconds(point.started)
            added.time_unix_nano = _nanoseconds(now)
            for key, value in point.labels.items():
                added.attributes.add(key=key).value.string_value = value
            size += added.ByteSize()
    yield request


def _empty_request(resource: Resource) -> tuple[ExportMetricsServiceRequest, otlp.ScopeMetrics]:
    request = ExportMetricsServiceRequest()
    scope = InstrumentationScope(name="ab-exporter", version=__version__)
    return request, request.resource_metrics.add(resource=resource).scope_metrics.add(scope=scope)


def _add_point(
    metric: otlp.Metric, family: Family, point: Point
) -> otlp.NumberDataPoint | otlp.HistogramDataPoint:
    match family.kind:
        case "gauge":
            return metric.gauge.data_points.add(as_double=point.value)
        case "counter":
            metric.sum.aggregation_temporality, metric.sum.is_monotonic = _CUMULATIVE, True
            return metric.sum.data_points.add(as_double=point.value)
        case "histogram":
            metric.histogram.aggregation_temporality = _CUMULATIVE
            return metric.histogram.data_points.add(
                count=sum(point.buckets),
                sum=point.value,
                bucket_counts=point.buckets,
                explicit_bounds=DURATION_BOUNDS,
            )


def _attribute(key: str, value: str) -> KeyValue:
    return KeyValue(key=key, value=AnyValue(string_value=value))


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e6) * 1000
