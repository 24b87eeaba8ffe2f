"""Serves a WSGI app in the background."""

import logging
import resource
import socket
import threading
from typing import Any

from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import create_server

from exporter.errors import UserError
from exporter.web.bodies import LargeBodies, channel_for
from exporter.web.pools import Pools

MAX_BODY_BYTES = 64 << 10
_MAX_CONNECTIONS = 500


def serve_in_background(app: Any, host: str, port: int, large: LargeBodies | None = None) -> str:
    """Serves until the process ends, and returns the URL."""
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server(
            (host, port),
            family=socket.AF_INET6 if is_ipv6 else socket.AF_INET,
            dualstack_ipv6=host == "::",
        )
    except OSError as error:
        reason = (error.strerror or "").partition(" (")[0]
        raise UserError(
            f"cannot listen on {host}:{port}: {reason}; choose another address with --listen"
        ) from None
    logging.getLogger("waitress").setLevel(logging.ERROR)
    limit = _connection_limit()
    sockets: dict[int, Any] = {}
    # Waitress buffers both directions on one thread, so a slow client never holds a worker.
    server = create_server(
        app,
        map=sockets,
        sockets=[listener],
        clear_untrusted_proxy_headers=False,  # --dev looks for them, to distrust the caller
        ident="ab-exporter",
        _dispatcher=Pools(),
        connection_limit=limit,
        channel_timeout=30,
        cleanup_interval=10,
        max_request_header_size=MAX_BODY_BYTES,
        max_request_body_size=MAX_BODY_BYTES,
        outbuf_overflow=1 << 30,  # never to a temporary file: the root may be read-only
        inbuf_overflow=1 << 40,  # nor may a prompt reach the disk
        recv_bytes=256 << 10,
    )
    if large:
        server.channel_class = channel_for(large, sockets)  # type: ignore[union-attr]
    threading.Thread(target=_serve, args=(sockets, limit), name="http", daemon=True).start()
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if is_ipv6 else f"http://{host}:{port}"


def _connection_limit() -> int:
    """At most half of the descriptors, so that logs and the ledger can always be opened."""
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(descriptors // 2, _MAX_CONNECTIONS) if descriptors > 0 else _MAX_CONNECTIONS


def _serve(sockets: dict[int, Any], limit: int) -> None:
    while True:
        wasyncore.loop(timeout=1, use_poll=True, map=sockets, count=1)
        if len(sockets) >= limit:
            _make_room(sockets)


def _make_room(sockets: dict[int, Any]) -> None:
    """Closes the connections that have been quiet longest, as waitress would make new ones wait."""
    idle = [
        each for each in sockets.values() if isinstance(each, HTTPChannel) and not each.requests
    ]
    idle.sort(key=lambda connection: connection.last_activity)
    # Only the oldest tenth, which spares a new one whose request has yet to be read.
    for connection in idle[: len(idle) // 10]:
        connection.handle_close()
