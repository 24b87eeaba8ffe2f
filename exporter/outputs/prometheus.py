"""Renders a scrape."""

import gzip
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from prometheus_client.core import Metric
from prometheus_client.exposition import choose_encoder, gzip_accepted
from prometheus_client.utils import floatToGoString

from exporter.core.counters import DURATION_BOUNDS
from exporter.outputs.families import COLUMN_LABEL, Family, Kind

_BOUNDS = [floatToGoString(bound) for bound in (*DURATION_BOUNDS, float("inf"))]  # type: ignore[no-untyped-call]


class _Shape(NamedTuple):
    """A family without its values."""

    name: str
    kind: Kind
    help: str
    labels: tuple[tuple[tuple[str, str], ...], ...]
    column: int  # the length of its points' columns, if they have any


def render(families: Sequence[Family], accept: str, encodings: str) -> tuple[bytes, dict[str, str]]:
    """The body and the headers that answer these Accept and Accept-Encoding headers."""
    _, content_type = choose_encoder(accept)
    shapes, values = [], []
    for family in families:
        labels = tuple([tuple(point.labels.items()) for point in family.points])
        column = len(family.points[0].column) if family.points else 0
        shapes.append(_Shape(family.name, family.kind, family.help, labels, column))
        values += _values(family)
    body = _template(accept, tuple(shapes)) % tuple(map(float, values))
    if not gzip_accepted(encodings):
        return body, {"Content-Type": content_type}
    return gzip.compress(body, 1), {"Content-Type": content_type, "Content-Encoding": "gzip"}


@lru_cache(2)
def _template(accept: str, shapes: tuple[_Shape, ...]) -> bytes:
    """The scrape with a gap for each value. Encoding labels is slow, and they seldom change."""
    encode, _ = choose_encoder(accept)
    return encode(_Zeros(shapes)).replace(b"%", b"%%").replace(b" 0.0\n", b" %a\n")


def _values(family: Family) -> list[float]:
    """In the order of `_Zeros`."""
    values: list[float] = []
    for point in family.points:
        if family.kind == "histogram":
            values += (*accumulate(point.buckets), sum(point.buckets))
        values += point.column or (point.value,)
    return values


class _Zeros(NamedTuple):
    shapes: tuple[_Shape, ...]

    def collect(self) -> Iterator[Metric]:
        for shape in self.shapes:
            metric = Metric(stem := shape.name.removesuffix("_total"), shape.help, shape.kind)
            names = [f"{stem}_count", f"{stem}_sum"] if shape.kind == "histogram" else [shape.name]
            for labels in map(dict, shape.labels):
                for bound in _BOUNDS if shape.kind == "histogram" else ():
                    metric.add_sample(f"{stem}_bucket", labels | {"le": bound}, 0)
                for place in range(shape.column):
                    metric.add_sample(shape.name, labels | {COLUMN_LABEL: str(place)}, 0)
                for name in () if shape.column else names:
                    metric.add_sample(name, labels, 0)
            yield metric
