"""A report for a terminal, and in Markdown. Names come from logs, so they must stay text."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable

from exporter.results.layout import Block, Heading, Sentence, Table
from exporter.results.text import printable

_WIDTH = 100
# What starts markup, a formula, a mention or a link. No paragraph begins with a name.
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$@]|:(?=//)|(?<=www)\.")


def terminal(blocks: Iterable[Block]) -> str:
    def show(block: Block) -> str:
        match block:
            case Heading(text):
                return f"{printable(text)}\n{'=' * min(_width(printable(text)), _WIDTH)}"
            case Sentence(text):
                return textwrap.fill(printable(text), _WIDTH, break_on_hyphens=False)
            case Table(rows, numeric):
                header, *body = _padded([list(map(printable, row)) for row in rows], numeric)
                rule = ["-" * _width(cell) for cell in header]
                return "\n".join("  ".join(row).rstrip() for row in (header, rule, *body))

    return "\n\n".join(map(show, blocks))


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
