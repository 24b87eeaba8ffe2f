"""What a session adds to an arm. It is worked out once, however many arms the session is in."""

from collections.abc import Iterable, Sequence
from itertools import islice
from operator import mul

from msgspec import Struct

from exporter.core.counts import Counts
from exporter.core.sums import Terms


class Part(Struct, gc=False):
    """What one session adds, or with a sign of -1, no longer adds."""

    sign: int
    counts: Counts = {}  # what ratios are worked out from
    bucket: int | None = None
    has_user: bool = False
    rules: tuple[int, ...] = ()
    outcomes: Counts = {}
    unknown: tuple[str, ...] = ()
    row: tuple[int, ...] = ()  # the value of each term, with the sign. See `fill_rows`


def fill_rows(parts: Sequence[Part], terms: Terms) -> None:
    columns: Iterable[Iterable[int]] = terms.columns([part.counts for part in parts])
    if -1 in (signs := [part.sign for part in parts]):
        columns = [map(mul, column, signs) for column in columns]
    for part, row in zip(parts, zip(*columns, strict=True), strict=True):
        part.row = row


def total_of(parts: Sequence[Part], width: int | None = None) -> Sequence[int]:
    """The sum of their rows, or of the first `width` terms in them."""
    if len(parts) == 1:
        return parts[0].row
    return list(map(sum, islice(zip(*[part.row for part in parts], strict=True), width)))
