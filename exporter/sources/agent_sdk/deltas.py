"""Passes over text deltas, which are most of a log's bytes, a whole run at a time.

StringZilla counts a pattern several times faster than `bytes` does, and that is all the work.
"""

from io import BytesIO

from stringzilla import Str

DELTAS = ("message.appended", "reasoning.appended")
_HEADS = tuple(f'"type":"{kind}","data":{{'.encode() for kind in DELTAS)
_END_OF_HEAD = b'.appended","data":{'
_AFTER_A_RUN = b'.completed"'  # only a guess at where it ends


def without_deltas(block: memoryview) -> tuple[list[bytes], int]:
    """The lines, less those that are surely deltas, and how many those were.

    Any other delta is decoded, and then ignored.
    """
    text = Str(block)
    kept, kept_from, at, left_out = [], 0, 0, 0
    while (found := text.find(_END_OF_HEAD, at)) >= 0:
        start, at = text.rfind(b"\n", 0, found) + 1, found + len(_END_OF_HEAD)
        head = bytes(block[max(text.rfind(b'"type"', start, found), start) : at])
        # Searching ahead for any other head would be quadratic, as each line could have its own.
        if is_delta := head in _HEADS:
            guess = text.find(_AFTER_A_RUN, at)
            at = text.rfind(head, start, len(block) if guess < 0 else guess)
        at = text.find(b"\n", at) + 1 or len(block)
        if is_delta and (lines := _lines_with(head, text[start:at])):
            kept.append(block[kept_from:start])
            kept_from, left_out = at, left_out + lines
    kept.append(block[kept_from:])
    return BytesIO(b"".join(kept)).readlines(), left_out


def _lines_with(head: bytes, run: Str) -> int:
    """How many lines there are, if each brace starts a line, ends one or ends `head`; else 0.

    Then none is a tool's output that imitates a delta, or hides an event appended to its stump.
    """
    lines: int = run.count(head)
    is_whole = run.startswith(b"{") and run.endswith(b"}}\n")
    is_proven = (
        is_whole
        and run.count(b"{") == 2 * lines
        and run.count(b"}") == 2 * lines
        and run.count(b"}}\n{") == lines - 1
        and b"\0" not in run  # a hole that swallowed events must be reported
    )
    return lines if is_proven else 0
