"""Takes a protobuf message apart without parsing it.

The library parses a message whole, and makes up to 200 bytes of memory from 2 bytes of input.
"""

from collections.abc import Iterator
from typing import Any

_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type


class TooManyFields(Exception):
    pass


class Walker:
    """Steps over at most `limit` fields in all. Raises `ValueError` for what is not protobuf."""

    def __init__(self, limit: int) -> None:
        self._left = limit

    def children(self, message: memoryview, number: int) -> Iterator[memoryview]:
        """The messages in the field that has this number."""
        return (value for found, value in self._sized_fields(message) if found == number)

    def count(self, message: memoryview, descriptor: Any) -> None:
        """Counts its fields, at every depth, against the limit."""
        for number, value in self._sized_fields(message):
            if (field := descriptor.fields_by_number.get(number)) and field.message_type:
                self.count(value, field.message_type)

    def _sized_fields(self, message: memoryview) -> Iterator[tuple[int, memoryview]]:
        at, end = 0, len(message)
        while at < end:
            self._left -= 1
            if self._left < 0:
                raise TooManyFields
            tag, at = _varint(message, at)
            if (wire_type := tag & 7) == _SIZED:
                size, start = _varint(message, at)
                if (at := start + size) <= end:
                    yield tag >> 3, message[start:at]
            elif wire_type == _VARINT:
                _, at = _varint(message, at)
            elif wire_type in _FIXED_SIZES:
                at += _FIXED_SIZES[wire_type]
            else:
                raise ValueError("a field has no known type")
        if at > end:
            raise ValueError("a field is cut short")


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = shift = 0
    while at < len(message) and shift < 64:
        byte = message[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
        shift += 7
    raise ValueError("a number has no end")
