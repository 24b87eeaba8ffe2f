"""Holds a report's session rows in little memory, until it is known whether they are needed."""

from collections.abc import Iterator
from gzip import GzipFile
from io import BufferedWriter, BytesIO

from msgspec import json

from exporter.core.session import Session

_decode = json.Decoder(tuple[str, Session]).decode


class PackedRows:
    def __init__(self) -> None:
        self._bytes = BytesIO()
        self._lines = BufferedWriter(GzipFile(fileobj=self._bytes, mode="wb", compresslevel=1))

    def add(self, agent: str, session: Session) -> None:
        self._lines.write(json.encode((agent, session)) + b"\n")

    def unpacked(self) -> Iterator[tuple[str, Session]]:
        """No row can be added after this."""
        self._lines.close()
        return map(_decode, GzipFile(fileobj=BytesIO(self._bytes.getvalue())))
