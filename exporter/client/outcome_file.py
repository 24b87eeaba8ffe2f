"""Reads outcomes from JSON lines, or from a CSV as a spreadsheet saves it."""

import csv
import re
from collections.abc import Iterator
from io import StringIO
from json import detect_encoding

from msgspec import DecodeError, json

from exporter.client.event_log import log
from exporter.core.outcomes import Outcome
from exporter.errors import UserError

_DELIMITERS = ",;\t|"
_HEADER_LINES = 20  # a title or notes may come first
_ID, _AGENT, _SOURCE = "sessionid", "agent", "source"
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
# A spreadsheet writes its booleans in its user's language.
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), 1),
    **dict.fromkeys(("false", "no", "falsch", "faux", "falso", "onwaar"), 0),
}
_NUMBER = re.compile(r"([-+]?(?=[.,]?\d)\d*(?:([.,])\d*)?(?:e[-+]?\d+)?)\s*(%?)")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

Rows = list[tuple[int, list[str]]]  # with the number of each one's line


class _BadLine(Exception):
    def __init__(self, line: int, why: object) -> None:
        super().__init__(f"line {line}: {why}")


def read_outcomes(content: bytes, name: str) -> list[Outcome]:
    """In the file's order, so a later value wins. `name` is what errors call the file."""
    try:
        text = content.decode(detect_encoding(content))
        is_json = text.lstrip().startswith(("{", "["))
        return list(_from_json(text) if is_json else _from_csv(text))
    except UnicodeError:
        raise UserError(f"{name} is not UTF-8 text; save it as CSV UTF-8") from None
    except _BadLine as error:
        raise UserError(f"{name}, {error}") from None


def _from_json(text: str) -> Iterator[Outcome]:
    decode = json.Decoder(Outcome).decode
    for number, line in enumerate(StringIO(text, newline=None), 1):
        try:
            if line.strip():
                yield decode(line)
        except (DecodeError, RecursionError) as error:
            form = '{"sessionId": …, "name": …, "value": …}'
            raise _BadLine(number, f"{error}; each line must be {form}") from None


def _from_csv(text: str) -> Iterator[Outcome]:
    delimiter, ((header_line, header), *rows) = _table(text)
    columns = [_plain(title) for title in header]
    is_long = {"name", "value"} <= set(columns)  # a row for each outcome, as in the JSON
    roles = (_ID, _AGENT, _SOURCE, *(("name",) if is_long else ()))
    places = {role: columns.index(role) for role in roles if role in columns}
    scored = [place for place in range(len(header)) if place not in places.values()]
    if is_long:
        scored = [columns.index("value")]
    titles = [role if role in roles else title for role, title in zip(columns, header, strict=True)]
    if twice := [title for title in titles if title and titles.count(title) > 1]:
        raise _BadLine(header_line, f"two columns are called {twice[0]!r}")
    cells = {p: {row[p].lower() for _, row in rows if p < len(row)} - _NO_VALUE for p in scored}
    texts = [p for p in scored if cells[p] and not any(map(_is_value, cells[p]))]
    if not (scored := [place for place in scored if place not in texts]):
        raise _BadLine(header_line, "there is no column of numbers, or of TRUE and FALSE")
    for place in texts:
        log.warning("left out the column %r, which has no plain numbers", header[place])
    mark = _decimal_mark(set[str]().union(*(cells[place] for place in scored)), delimiter)
    values: dict[str, float] = {}  # most cells repeat

    for line, row in rows:
        if any(row[len(header) :]):
            raise _BadLine(line, "it has more cells than the header; is a comma not in quotes?")
        row += [""] * (len(header) - len(row))
        given = {role: row[place] or None for role, place in places.items()}
        for place in scored:
            if (cell := row[place].lower()) in _NO_VALUE:
                continue
            try:
                if not (session_id := given[_ID]):
                    raise ValueError("it has a value but no sessionId")
                if cell not in values:
                    values[cell] = _number(cell, mark)
                name = (given["name"] or "") if is_long else header[place]
                yield Outcome(session_id, name, values[cell], given.get(_AGENT), given.get(_SOURCE))
            except ValueError as error:
                raise _BadLine(line, f"column {header[place] or place + 1!r}: {error}") from None


def _table(text: str) -> tuple[str, Rows]:
    """The delimiter and the rows from the header on. The header is the row that has sessionId."""
    lines = StringIO(text, newline="").readlines()
    for skipped, line in enumerate(lines[:_HEADER_LINES]):
        for delimiter in _DELIMITERS:
            if _ID in map(_plain, line.split(delimiter)):
                reader = csv.reader(
                    lines[skipped:], delimiter=delimiter, skipinitialspace=True, strict=True
                )
                try:
                    rows = [(skipped + reader.line_num, [c.strip() for c in row]) for row in reader]
                except csv.Error as error:
                    why = f"{error}; is a quote not closed?"
                    raise _BadLine(skipped + reader.line_num, why) from None
                if _ID in map(_plain, rows[0][1]):
                    return delimiter, rows
    raise _BadLine(1, "no column is called sessionId; the header must be like sessionId,rating")


def _plain(title: str) -> str:
    return re.sub(r'[\s_"-]', "", title).lower()


def _is_value(cell: str) -> bool:
    return cell in _BOOLEANS or _NUMBER.fullmatch(cell.lstrip("\N{MINUS SIGN}")) is not None


def _decimal_mark(cells: set[str], delimiter: str) -> str | None:
    """As the numbers show it that cannot be thousands, or else the delimiter. None if both."""
    numbers = (
        _NUMBER.fullmatch(c) for c in cells if not _MAYBE_THOUSANDS.fullmatch(c.rstrip("% "))
    )
    marks = {number[2] for number in numbers if number and number[2]}
    if len(marks) > 1:
        return None
    return marks.pop() if marks else "," if delimiter == ";" else "."


def _number(cell: str, decimal_mark: str | None) -> float:
    if cell in _BOOLEANS:
        return _BOOLEANS[cell]
    if not (match := _NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-"))):
        raise ValueError(
            f"{cell[:40]!r} is not a plain number, TRUE or FALSE; remove any unit or thousands "
            "separator"
        )
    digits, mark, percent = match.groups()
    if mark != decimal_mark and _MAYBE_THOUSANDS.fullmatch(digits):
        raise ValueError(
            f"in {cell!r}, the {mark!r} could mark thousands or decimals; write "
            f"{digits.replace(mark, '')} or {digits}0"
        )
    return float(digits.replace(",", ".")) / (100 if percent else 1)
