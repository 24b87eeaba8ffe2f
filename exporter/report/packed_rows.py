"""Holds a report's session rows in little memory, until it is known whether they are needed."""

import zlib
from collections.abc import Iterator

from msgspec import json

from exporter.core.session import Session

_PAGE = 500
_decode = json.Decoder(list[tuple[str, Session]]).decode


class PackedRows:
    def __init__(self) -> None:
        self._pages: list[bytes] = []
        self._latest: list[tuple[str, Session]] = []

    def add(self, agent: str, session: Session) -> None:
        self._latest.append((agent, session))
        if len(self._latest) == _PAGE:
            self._pages.append(zlib.compress(json.encode(self._latest), level=1))
            self._latest = []

    def unpacked(self) -> Iterator[tuple[str, Session]]:
        for page in self._pages:
            yield from _decode(zlib.decompress(page))
        yield from self._latest
