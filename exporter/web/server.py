"""Serves a WSGI app in the background."""

import logging
import socket
import threading
from typing import Any

from waitress.server import create_server

from exporter.errors import UserError

MAX_BODY_BYTES = 64 << 10


def serve_in_background(app: Any, host: str, port: int) -> str:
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
    # Waitress buffers both directions on one thread, so a slow client never holds a worker.
    server = create_server(
        app,
        sockets=[listener],
        clear_untrusted_proxy_headers=False,  # --dev looks for them, to distrust the caller
        ident="ab-exporter",
        threads=4,
        connection_limit=1000,
        asyncore_use_poll=True,
        channel_timeout=30,
        cleanup_interval=10,
        max_request_header_size=MAX_BODY_BYTES,
        max_request_body_size=MAX_BODY_BYTES,
        outbuf_overflow=1 << 30,  # never to a temporary file: the root may be read-only
    )
    threading.Thread(target=server.run, name="http", daemon=True).start()
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if is_ipv6 else f"http://{host}:{port}"
