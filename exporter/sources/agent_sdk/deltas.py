"""Tells text deltas, which are most of a log's bytes, from other lines without decoding them."""

DELTAS = ("message.appended", "reasoning.appended")
_HEADS = tuple(f'"type":"{kind}","data":{{'.encode() for kind in DELTAS)
_HEAD_LENGTH = max(map(len, _HEADS))
_OPENING, _CLOSING = b"{}"


def without_deltas(lines: list[bytes]) -> list[bytes]:
    """Leaves out the lines that are surely deltas. Any other delta is decoded, and then ignored.

    With no opening brace but its first and its data's, such a line can neither be a tool's output
    that imitates a delta nor hide an event appended to its stump.
    """
    if b".appended" not in b"".join(lines[::16]):
        return lines  # too few to be worth looking for
    kept = []
    head, envelope, at_head, data = b"", slice(0), slice(1), slice(0)
    for line in lines:
        # Deltas come in runs, in which the head stays in one place.
        if line[at_head] != head:
            end = line.find(_OPENING, 1) + 1
            if not line.endswith(_HEADS, 0, end):
                kept.append(line)
                continue
            envelope, at_head = slice(1, end - 1), slice(max(end - _HEAD_LENGTH, 0), end)
            head, data = line[at_head], slice(end, None)
        if _OPENING in line[data] or _OPENING in line[envelope] or line[-2] != _CLOSING:
            kept.append(line)
    return kept
