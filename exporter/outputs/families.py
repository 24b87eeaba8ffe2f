"""Metrics in a form that Prometheus and OTLP both render, so they show the same numbers."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

COLUMN_LABEL = "bucket"
Kind = Literal["counter", "gauge", "histogram"]


class Point(Struct, gc=False):
    labels: dict[str, str]
    value: float  # a histogram's sum
    started: float = 0  # when a counter was 0; only OTLP carries it
    buckets: tuple[int, ...] = ()  # one for each of DURATION_BOUNDS and one above; not cumulative
    # In place of `value`, it stands for one series for each of these, with its place as a label.
    column: Sequence[int] = ()


class Family(Struct):
    name: str  # as Prometheus shows it
    kind: Kind
    help: str
    points: list[Point] = []

    def series(self) -> Iterator[Point]:
        """Its points, with each column spelt out."""
        for point in self.points:
            if not point.column:
                yield point
            for place, value in enumerate(point.column):
                yield Point(point.labels | {COLUMN_LABEL: str(place)}, value)
