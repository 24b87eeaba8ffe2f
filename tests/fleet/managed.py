"""Stands in for a managed Prometheus: a proxy that puts its limits in front of a real one."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.support.process import fetch

TOKEN, TENANT = "SECRET-token", "team-a"
SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "y": 31_536_000}


def managed(upstream, cleanup):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if why := _refusal(self.path, self.headers):
                status, body = 422, json.dumps({"error": why}).encode()
            else:
                status, body, _ = fetch(upstream + self.path)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    cleanup.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


def _refusal(path, headers):
    (query,) = parse_qs(urlsplit(path).query)["query"]
    ranges = (int(n) * SECONDS[unit] for n, unit in re.findall(r"\[(\d+)([a-z]+)\]", query))
    if (headers["Authorization"], headers["X-Scope-OrgID"]) != (f"Bearer {TOKEN}", TENANT):
        return f"no tenant for {headers['Authorization']}"
    if max(ranges, default=0) > 32 * SECONDS["d"]:
        return "the range is over 32 days"
    if "__name__" in query or re.search(r"(?<!\w)\{", query):
        return "each selector must name one metric"
    return "the URL is too long" if len(path) > 4096 else None
