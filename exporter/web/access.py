"""Who is calling, and what they may see."""

import hmac
import ipaddress
import os
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from falcon import HTTPUnauthorized, Request
from msgspec import Struct

from exporter.config.settings import Settings
from exporter.config.validation import ConfigError, convert, convert_each
from exporter.config.yaml_file import parse_yaml
from exporter.core.problems import Failed
from exporter.errors import UserError
from exporter.problem_log import ProblemLog

_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP")


class Principal(Struct, frozen=True):
    name: str
    sees_all: bool


class _Entry(Struct, forbid_unknown_fields=True):
    token: str
    sees_all: bool = False


# The name of no entry can be empty, so none sees the sessions that these two enroll.
_OPERATOR = Principal("", sees_all=True)


class Access:
    def __init__(self, settings: Callable[[], Settings], problems: ProblemLog) -> None:
        self._settings = settings
        self._problems = problems
        self._content: bytes | None = None
        self._principals: dict[bytes, Principal] = {}

    def load_tokens(self) -> None:
        """Reads `tokens_file` again if it has changed."""
        if not (name := self._settings().tokens_file):
            self._content, self._principals = None, {}
            return
        try:
            content = Path(name).read_bytes()
        except OSError as error:
            raise UserError(f"cannot read the tokens at {name}: {error.strerror}") from None
        if content != self._content:
            self._principals = parse_yaml(Path(name), content, _parse_tokens, is_secret=True)
            self._content = content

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
        try:
            self.load_tokens()
        except UserError as error:
            self._problems.report(Failed.config, str(error))
        operator = os.fsencode(os.environ.get("AB_EXPORTER_TOKEN", "").strip())
        known = self._principals | {operator: _OPERATOR}
        return next((p for t, p in known.items() if t and hmac.compare_digest(t, token)), None)


def refusal(why: str) -> HTTPUnauthorized:
    return HTTPUnauthorized(description=why, challenges=["Bearer"])


def _parse_tokens(document: object) -> dict[bytes, Principal]:
    principals: dict[bytes, Principal] = {}
    for name, entry in convert_each(document, _parse_entry).items():
        token = entry.token.strip().encode()
        if not name or not token or token in principals:
            raise ConfigError("needs a name, and a token that no other principal has", name)
        principals[token] = Principal(name, entry.sees_all)
    return principals


def _parse_entry(entry: object, name: str) -> _Entry:
    return _Entry(entry) if isinstance(entry, str) else convert(entry, _Entry, name)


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
