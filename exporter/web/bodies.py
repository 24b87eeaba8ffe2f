"""Lets one route take large bodies. Waitress has a single limit, and reads each body whole."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any, NamedTuple

from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.utilities import Error, RequestEntityTooLarge

_AT_ONCE = 2  # so many bodies of the largest size may be in memory


class LargeBodies(NamedTuple):
    path: str
    limit: Callable[[], int | None]  # None for the usual one
    on_too_large: Callable[[int], None]


class _Busy(Error):
    code = 503
    reason = "Service Unavailable"


def channel_for(large: LargeBodies, sockets: dict[int, Any]) -> type[HTTPChannel]:
    class Parser(HTTPRequestParser):
        path: str
        limit: int | None = None

        def parse_header(self, header_plus: bytes) -> None:
            super().parse_header(header_plus)
            if self.path == large.path and (limit := large.limit()):
                self.limit, self.adj = limit, copy(self.adj)
                self.adj.max_request_body_size = limit + 1

        def received(self, data: bytes) -> int:
            consumed = super().received(data)
            if self.limit and isinstance(self.error, RequestEntityTooLarge):
                large.on_too_large(self.limit)
            elif self.limit and _held(sockets.values()) > _AT_ONCE * self.limit:
                self.error, self.completed = _Busy("too many large requests at once"), True
            if self.error:
                self.close()  # frees the body now, so that the other requests can finish
                self.body_bytes_received = 0
            return consumed

    class Channel(HTTPChannel):
        parser_class = Parser

    return Channel


def _held(sockets: Iterable[Any]) -> int:
    channels = (each for each in list(sockets) if isinstance(each, HTTPChannel))
    requests = (request for each in channels for request in (each.request, *each.requests))
    return sum(request.body_bytes_received for request in requests if request)
