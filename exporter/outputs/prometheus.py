"""Renders a scrape."""

import gzip
from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client.core import Metric, Sample
from prometheus_client.exposition import choose_encoder, gzip_accepted
from prometheus_client.utils import floatToGoString

from exporter.core.metrics import DURATION_BOUNDS
from exporter.outputs.families import Family

_BOUNDS = [floatToGoString(bound) for bound in (*DURATION_BOUNDS, float("inf"))]  # type: ignore[no-untyped-call]


def render(families: Iterable[Family], accept: str, encodings: str) -> tuple[bytes, dict[str, str]]:
    """The body and the headers that answer these Accept and Accept-Encoding headers."""
    encode, content_type = choose_encoder(accept)
    body = encode(_Collector(families, with_created="openmetrics" in content_type))
    if not gzip_accepted(encodings):
        return body, {"Content-Type": content_type}
    return gzip.compress(body, 1), {"Content-Type": content_type, "Content-Encoding": "gzip"}


class _Collector:
    def __init__(self, families: Iterable[Family], with_created: bool) -> None:
        self._families = families
        self._with_created = with_created  # the classic format would take each for a new gauge

    def collect(self) -> Iterator[Metric]:
        for family in self._families:
            metric = Metric(family.name.removesuffix("_total"), family.help, family.kind)
            metric.samples = list(self._samples(family, metric.name))
            yield metric

    def _samples(self, family: Family, stem: str) -> Iterator[Sample]:
        for point in family.points:
            if family.kind == "histogram":
                for bound, count in zip(_BOUNDS, accumulate(point.buckets), strict=True):
                    yield Sample(f"{stem}_bucket", point.labels | {"le": bound}, count)
                yield Sample(f"{stem}_count", point.labels, sum(point.buckets))
                yield Sample(f"{stem}_sum", point.labels, point.value)
            else:
                yield Sample(family.name, point.labels, point.value)
            if self._with_created and family.kind != "gauge":
                yield Sample(f"{stem}_created", point.labels, point.started)
