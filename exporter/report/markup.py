"""A report for a terminal, and in Markdown. Names come from logs, so they must stay text."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain

from exporter.report.layout import Block, Heading, Sentence, Table
from exporter.text import printable

_PROSE = 100  # longer lines are hard to read, however wide the terminal
# What starts markup, a formula, a mention or a link. No paragraph begins with a name.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$@]|:(?=//)|(?<=www)\.")


def terminal(blocks: Iterable[Block], width: int) -> str:
    def show(block: Block) -> str:
        match block:
            case Heading(text):
                return f"{printable(text)}\n{'=' * min(_width(printable(text)), width)}"
            case Sentence(text):
                return textwrap.fill(printable(text), min(width, _PROSE), break_on_hyphens=False)
            case Table(rows, numeric):
                cells = [list(map(printable, row)) for row in rows]
                for lines in (_grid(cells, numeric), _stacked(cells, numeric)):
                    if max(map(_width, lines)) <= width:
                        return "\n".join(lines)
                return "\n".join(_records(cells))

    return "\n\n".join(map(show, blocks))


def _grid(rows: list[list[str]], numeric: range) -> list[str]:
    header, *body = _padded(rows, numeric)
    rule = ["-" * _width(cell) for cell in header]
    return ["  ".join(row).rstrip() for row in (header, rule, *body)]


def _stacked(rows: list[list[str]], numeric: range) -> list[str]:
    """Narrower: each row's first cell has a line of its own."""
    header, rule, *body = _grid([["", *row[1:]] for row in rows], numeric)
    pairs = zip((row[0] for row in rows[1:]), body, strict=True)
    return [header, rule, *chain.from_iterable(pairs)]


def _records(rows: list[list[str]]) -> Iterator[str]:
    """Narrowest: a line for each cell."""
    (_, *names), *body = rows
    for first, *cells in body:
        yield first
        yield from (f"  {name}: {cell}" for name, cell in zip(names, cells, strict=True))


def markdown(blocks: Iterable[Block]) -> str:
    def show(block: Block) -> str:
        match block:
            case Heading(text):
                return f"## {_escaped(text)}"
            case Sentence(text):
                return _escaped(text)
            case Table(rows, numeric):
                header, *body = ([_escaped(cell) for cell in row] for row in rows)
                rule = ["---:" if at in numeric else "---" for at in range(len(header))]
                return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))

    return "\n\n".join(map(show, blocks))


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def _padded(rows: list[list[str]], numeric: range) -> list[list[str]]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def pad(at: int, cell: str) -> str:
        space = " " * (widths[at] - _width(cell))
        return space + cell if at in numeric else cell + space

    return [[pad(at, cell) for at, cell in enumerate(row)] for row in rows]


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(bool(unicodedata.combining(character)) for character in text)
