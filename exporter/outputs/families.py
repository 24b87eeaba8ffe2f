"""Metrics in a form that Prometheus and OTLP both render, so they show the same numbers."""

from typing import Literal

from msgspec import Struct

Kind = Literal["counter", "gauge", "histogram"]


class Point(Struct, gc=False):
    labels: dict[str, str]
    value: float  # a histogram's sum
    started: float = 0  # when a counter was 0; only OTLP carries it
    buckets: tuple[int, ...] = ()  # one for each of DURATION_BOUNDS and one above; not cumulative


class Family(Struct):
    name: str  # as Prometheus shows it
    kind: Kind
    help: str
    points: list[Point] = []
