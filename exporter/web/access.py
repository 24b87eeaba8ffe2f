"""Who is calling, and what they may see."""

import hmac
import ipaddress
import os
import threading
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from falcon import HTTPUnauthorized, Request

from exporter.config.settings import Settings
from exporter.config.tokens import Principal, Principals, parse_tokens, read_tokens, still_held
from exporter.core.problems import Failed
from exporter.errors import UserError
from exporter.problem_log import ProblemLog

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")
# An entry's name cannot be empty, so no entry sees the sessions that the operator enrolls.
_OPERATOR = Principal("", sees_all=True)


class Access:
    """Any thread may use it. The tokens file is read at each use, so a change applies at once."""

    def __init__(self, settings: Callable[[], Settings], problems: ProblemLog) -> None:
        self._settings = settings
        self._problems = problems
        self._lock = threading.Lock()
        self._content: bytes | None = None
        self._principals: Principals = {}
        self._last_valid: Principals = {}
        self._fault: str | None = None

    def has_valid_tokens(self) -> bool:
        self.refresh()
        return self._fault is None

    def caller(self, request: Request) -> Principal | None:
        """None for an anonymous caller. A wrong token is refused, not taken for none."""
        scheme, _, bearer = (request.auth or "").partition(" ")
        token = bearer if scheme.lower() == "bearer" else request.get_header("X-API-Key")
        if token and (principal := self._holder(token.strip().encode("latin-1"))):
            return principal
        if self._settings().dev and _is_local(request):
            return _OPERATOR
        if token:
            raise refusal("the token is not known")
        return None

    def require(self, request: Request) -> Principal:
        if principal := self.caller(request):
            return principal
        raise refusal("this needs a bearer token: AB_EXPORTER_TOKEN, or one from tokens_file")

    def _holder(self, token: bytes) -> Principal | None:
        self.refresh()
        operator = os.fsencode(os.environ.get("AB_EXPORTER_TOKEN", "").strip())
        known = self._principals | {operator: _OPERATOR}
        return next((p for t, p in known.items() if t and hmac.compare_digest(t, token)), None)

    def refresh(self) -> None:
        with self._lock:
            name, content = self._settings().tokens_file, None
            try:
                content = read_tokens(Path(name)) if name else b""
                if content != self._content:
                    self._principals = self._last_valid = parse_tokens(Path(name or ""), content)
                    self._fault = None
            except UserError as error:
                self._principals = still_held(self._last_valid, content or b"")
                if str(error) != self._fault:
                    self._problems.report(Failed.tokens, str(error), always=True)
                self._fault = str(error)
            self._content = content


def refusal(why: str) -> HTTPUnauthorized:
    return HTTPUnauthorized(description=why, challenges=["Bearer"])


def _is_local(request: Request) -> bool:
    """A program on this machine: not a proxy, a rebound DNS name or another site's script."""
    host = request.get_header("Host") or ""
    origin = request.get_header("Origin")
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return (
            _is_loopback(request.remote_addr)
            and (name == "localhost" or _is_loopback(name))
            and (origin is None or urlsplit(origin).netloc == host)
            and not any(request.get_header(header) for header in _PROXY_HEADERS)
        )
    except ValueError:
        return False


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
