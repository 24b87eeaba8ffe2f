"""Finds a line in a log, in little memory."""

import os
from datetime import datetime

from exporter.sources.agent_sdk.events import salvage

_CHUNK = 1 << 16
_HEAD = 1 << 10  # so much of a line is searched for, and the rest is then compared


def holds(file: int, offset: int, line: bytes) -> bool:
    """True if the file has this line here, with or without a newline."""
    text = memoryview(line)[: len(line) - line.endswith(b"\n")]
    return offset >= 0 and all(
        os.pread(file, len(part := text[start : start + _CHUNK]), offset + start) == part
        for start in range(0, len(text), _CHUNK)
    )


def find_before(file: int, end: int, line: bytes, at: datetime | None) -> int | None:
    """Where the line last starts before `end`. The search stops at events older than `at`."""
    head = line[:_HEAD].removesuffix(b"\n")
    while end > 0:
        start = max(end - _CHUNK, 0)
        chunk = os.pread(file, end - start + len(head) - 1, start)
        found = len(chunk)
        while (found := chunk.rfind(head, 0, found + len(head) - 1)) >= 0:
            if holds(file, start + found, line):
                return start + found
        whole_lines = chunk.split(b"\n", 2)[1:-1]
        first = salvage(whole_lines[0]) if whole_lines else None
        if at and first and first.envelope.at and first.envelope.at < at:
            break
        end = start
    return None


def lines_before(file: int, end: int) -> list[bytes]:
    """The last few. The first of them may be cut."""
    return os.pread(file, min(end, _CHUNK), max(end - _CHUNK, 0)).splitlines()
