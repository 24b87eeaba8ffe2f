"""Some whole lines of a log."""

from io import BytesIO

from stringzilla import Str

from exporter.sources.agent_sdk.deltas import without_deltas
from exporter.sources.agent_sdk.lines import BLOCK


class Block:
    def __init__(self, offset: int, text: memoryview, skips_deltas: bool) -> None:
        self.deltas = 0  # how many were left out of `lines`
        if len(text) > BLOCK and isinstance(text.obj, bytes) and len(text.obj) == len(text):
            self.lines = BytesIO(text.obj).readlines()  # this does not copy a single huge line
        elif skips_deltas:
            self.lines, self.deltas = without_deltas(text)
        else:
            self.lines = list(BytesIO(text))
        self._offset = offset
        self._text = text
        self._starts: list[int] = []  # of the first lines; they are seldom needed

    def line(self, number: int) -> tuple[int, bytes]:
        """A line's offset in the file, and the line."""
        starts, lines = self._starts, self.lines
        while (known := len(starts)) <= number:
            start = starts[-1] + len(lines[known - 1]) if starts else 0
            starts.append(Str(self._text).find(lines[known], start) if self.deltas else start)
        return self._offset + starts[number], lines[number]
