"""Renders a scrape."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

from prometheus_client.core import Metric
from prometheus_client.exposition import choose_encoder, gzip_accepted
from prometheus_client.utils import floatToGoString

from exporter.core.counters import DURATION_BOUNDS
from exporter.outputs.families import COLUMN_LABEL, Family, Kind

_GZIP = 16 + zlib.MAX_WBITS
_BOUNDS = [floatToGoString(bound) for bound in (*DURATION_BOUNDS, float("inf"))]  # type: ignore[no-untyped-call]


class _Shape(NamedTuple):
    """A family without its values."""

    name: str
    kind: Kind
    help: str
    labels: list[dict[str, str]]
    column: int  # the length of its points' columns, if they have any


class _Collected(NamedTuple):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


class _Templates:
    """Each family's text with a gap for each value, as labels are slow to encode."""

    def __init__(self, accept: str) -> None:
        self._encode, self.content_type = choose_encoder(accept)
        self.ending = self._encode(_Collected([]))
        self._last: dict[str, tuple[_Shape, bytes]] = {}

    def of(self, family: Family) -> bytes:
        labels = [point.labels for point in family.points]
        column = len(family.points[0].column) if family.points else 0
        shape = _Shape(family.name, family.kind, family.help, labels, column)
        last = self._last.get(family.name)
        if last is None or last[0] != shape:
            last = self._last[family.name] = shape, self._made(shape)
        return last[1]

    def _made(self, shape: _Shape) -> bytes:
        text = self._encode(_Collected([_zeros(shape)])).removesuffix(self.ending)
        text = text.replace(b"%", b"%%").replace(b" 0.0\n", b" %d\n" if shape.column else b" %a\n")
        return _with_whole_columns(text, shape.column) if shape.column else text


_templates = lru_cache(2)(_Templates)


def render(families: Sequence[Family], accept: str, encodings: str) -> tuple[bytes, dict[str, str]]:
    """The body and the headers that answer these Accept and Accept-Encoding headers."""
    templates = _templates(accept)
    parts = chain((templates.of(f) % _values(f) for f in families), [templates.ending])
    headers = {"Content-Type": templates.content_type}
    if not gzip_accepted(encodings):
        return b"".join(parts), headers
    packer = zlib.compressobj(1, wbits=_GZIP)
    return b"".join([*map(packer.compress, parts), packer.flush()]), headers | {
        "Content-Encoding": "gzip"
    }


def _values(family: Family) -> tuple[float, ...]:
    """In the order of the template's gaps."""
    values: list[float] = []
    for point in family.points:
        if family.kind == "histogram":
            values += map(float, (*accumulate(point.buckets), sum(point.buckets)))
        values += point.column or (float(point.value),)
    return tuple(values)


def _zeros(shape: _Shape) -> Metric:
    """Of a column, it has only the first series."""
    metric = Metric(stem := shape.name.removesuffix("_total"), shape.help, shape.kind)
    names = [f"{stem}_count", f"{stem}_sum"] if shape.kind == "histogram" else [shape.name]
    for labels in shape.labels:
        for bound in _BOUNDS if shape.kind == "histogram" else ():
            metric.add_sample(f"{stem}_bucket", labels | {"le": bound}, 0)
        for name in names:
            metric.add_sample(name, labels | {COLUMN_LABEL: "0"} if shape.column else labels, 0)
    return metric


def _with_whole_columns(text: bytes, length: int) -> bytes:
    """Copies each series for the other places in its column, far faster than the encoder would."""
    marks = [f'{COLUMN_LABEL}="{place}"'.encode() for place in range(length)]
    lines = []
    for line in text.split(b"\n")[:-1]:
        # No label's value can hold the mark, as its quotes would be escaped.
        before, found, after = line.partition(marks[0])
        lines.append(before + (after + b"\n" + before).join(marks) + after if found else line)
    return b"\n".join([*lines, b""])
