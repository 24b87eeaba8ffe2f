"""The page at `/`, and its files."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path

from falcon import HTTP_304, HTTPNotFound, Request, Response

_FOLDER = Path(__file__).parent / "static"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_INDEX = "index.html"


class PageRoutes:
    def on_get(self, request: Request, response: Response) -> None:
        self.on_get_file(request, response, _INDEX)

    def on_get_file(self, request: Request, response: Response, name: str) -> None:
        if (content := _files().get(name)) is None:
            raise HTTPNotFound
        # Asked for again each time, so that an upgrade never mixes old modules with new.
        response.cache_control = ["no-cache"]
        response.etag = tag = hashlib.sha256(content).hexdigest()[:16]
        response.set_header("Content-Security-Policy", _policy())
        response.set_header("X-Content-Type-Options", "nosniff")
        if tag in (request.if_none_match or ()):
            response.status = HTTP_304
        else:
            response.content_type = f"{_TYPES[Path(name).suffix]}; charset=utf-8"
            response.data = content

    on_head = on_get


@cache
def _files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in _FOLDER.iterdir() if path.suffix in _TYPES}


@cache
def _policy() -> str:
    """Only our own files, no markup made from strings, and no form that could send a token."""
    (inline,) = re.findall(rb"<script>(.*?)</script>", _files()[_INDEX], re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(inline).digest()).decode()
    return (
        f"default-src 'none'; script-src 'self' 'sha256-{digest}'; style-src 'self'; "
        "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'self'; require-trusted-types-for 'script'"
    )
