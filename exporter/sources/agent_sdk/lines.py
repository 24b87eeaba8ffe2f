"""Takes new lines from a log, and notices when the log was rewritten."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from io import BytesIO
from zlib import crc32

from msgspec import Struct

BLOCK = 1 << 18
_LEAST_CHECKED = 1 << 10  # so that a blank last line is never all that vouches for a file
_HUGE = 4 << 20
_HOLE_SECONDS = 60

# Having freed this much at once, glibc keeps a block's memory instead of faulting it in each time.
bytes(4 * BLOCK)


class Bookmark(Struct, array_like=True, gc=False):
    """An offset, and a hash of the bytes just before it: the last line read, up to a block."""

    offset: int = 0
    checked: int = 0
    checksum: int = 0
    in_long_line: bool = False
    hole_since: float = 0  # when NULs came to be in the next line


class Rewritten:
    """The file no longer holds what was read, so the lines that follow start from its top."""


class TooLong:
    """A line is over the limit, and is being passed over."""


class LineReader:
    """Moves `bookmark` past each block of lines as it is taken.

    NFS shows NULs where bytes have yet to arrive. With `can_wait`, it stops at them for a while.
    """

    def __init__(self, file: int, bookmark: Bookmark, max_line: int, can_wait: bool) -> None:
        self.bookmark = bookmark
        self.bytes_read = 0
        self.is_done = False
        self.ends_in_hole = False
        self._file = file
        self._max_line = max_line
        self._can_wait = can_wait

    def blocks(
        self, end: int, budget: int, is_whole: Callable[[bytes], bool]
    ) -> Iterator[tuple[int, memoryview | TooLong | Rewritten]]:
        """Yields offsets and what is there. A last line with no newline comes if `is_whole`."""
        while self.bytes_read < budget and not self.is_done:
            offset, checked = self.bookmark.offset, self.bookmark.checked
            wanted = max(min(BLOCK, end - offset), 0)
            # One read both proves the old bytes and brings the new, so no rewrite fits between.
            data = os.pread(self._file, checked + wanted, offset - checked)
            if len(data) < checked or crc32(data[:checked]) != self.bookmark.checksum:
                self.bookmark = Bookmark()
                yield offset, Rewritten()
                continue
            self.is_done = len(data) - checked < BLOCK
            if self.bookmark.in_long_line:
                newline = data.find(b"\n", checked)
                self._advance(data, checked, newline + 1 or len(data), 0, in_long_line=newline < 0)
                self.is_done &= newline < 0
                continue
            if not self.is_done and data.find(b"\n", checked) < 0:
                length = self._length_of_line(offset, end)
                if length > self._max_line:
                    self._advance(data, checked, len(data), 0, in_long_line=True)
                    yield offset, TooLong()
                    continue
                with _one_process_at_a_time() if length > _HUGE else nullcontext():
                    yield from self._long_line(min(length + 1, end - offset), is_whole)
                continue
            # The line that uses up the budget is the last, as a rule may be slow on each.
            cut = data.find(b"\n", checked + budget - self.bytes_read - 1) + 1
            if 0 < cut < len(data):
                data, self.is_done = data[:cut], False
            yield from self._lines(data, checked, is_whole)

    def _long_line(
        self, length: int, is_whole: Callable[[bytes], bool]
    ) -> Iterator[tuple[int, memoryview | TooLong]]:
        line = os.pread(self._file, length, self.bookmark.offset)
        self.is_done = not line.endswith(b"\n")
        yield from self._lines(line, 0, is_whole)

    def _lines(
        self, data: bytes, start: int, is_whole: Callable[[bytes], bool]
    ) -> Iterator[tuple[int, memoryview | TooLong]]:
        """The bytes before `start` were read before."""
        offset = self.bookmark.offset
        end = max(data.rfind(b"\n") + 1, start)
        if end < len(data) and self.is_done:
            if is_whole(data[end:]):
                end = len(data)
            self.ends_in_hole = data.endswith(b"\0")
        if self._can_wait and (hole := data.find(b"\0", start, end)) >= 0:
            if before := data.rfind(b"\n", start, hole) + 1:
                end, self.is_done = before, False
            elif self._is_hole_new():
                self.is_done = self.ends_in_hole = True
                return
        if end == start:
            return
        self._advance(data, start, end, end - max(data.rfind(b"\n", 0, end - 1) + 1, start))
        block = memoryview(data)[start:end]
        if len(block) <= self._max_line:
            with block:  # or the caller's variable would keep a huge line in memory
                yield offset, block
            return
        for line in BytesIO(block):
            is_too_long = len(line) - line.endswith(b"\n") > self._max_line
            yield offset, TooLong() if is_too_long else memoryview(line)
            offset += len(line)

    def _is_hole_new(self) -> bool:
        bookmark = self.bookmark
        bookmark.hole_since = bookmark.hole_since or min(os.fstat(self._file).st_mtime, time.time())
        return abs(time.time() - bookmark.hole_since) < _HOLE_SECONDS

    def _advance(
        self, data: bytes, start: int, taken: int, last_line: int, in_long_line: bool = False
    ) -> None:
        new = taken - start
        checked = min(taken, max(last_line, _LEAST_CHECKED), BLOCK)
        checksum = crc32(memoryview(data)[taken - checked : taken])
        self.bookmark = Bookmark(self.bookmark.offset + new, checked, checksum, in_long_line)
        self.bytes_read += new

    def _length_of_line(self, start: int, end: int) -> int:
        """Without its newline, and no further than just past the limit."""
        at, end = start, min(end, start + self._max_line + 1)
        while block := os.pread(self._file, min(BLOCK, end - at), at):
            if (newline := block.find(b"\n")) >= 0:
                return at + newline - start
            at += len(block)
        return at - start


@contextmanager
def _one_process_at_a_time() -> Iterator[None]:
    """Keeps a replay's workers from each holding a huge line at once.

    The lock is on this module's file, which they can all open, and it ends if its holder is killed.
    """
    with open(__file__, "rb") as file:
        with suppress(OSError):  # some file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            with suppress(OSError):  # closing would leave it locked by a child forked meanwhile
                fcntl.flock(file, fcntl.LOCK_UN)
