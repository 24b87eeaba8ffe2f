"""Asks a Prometheus, or anything that has its query API."""

import base64
import re
import time
from http.client import HTTPException, InvalidURL
from urllib.error import HTTPError
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit
from urllib.request import Request, urlopen

from msgspec import DecodeError, Struct, json

from exporter.errors import UserError

_EXAMPLE = "such as http://prometheus:9090"


class QueryResult(Struct):
    metric: dict[str, str]
    value: tuple[float, str] = (0, "NaN")  # of an instant vector
    values: list[tuple[float, str]] = []  # of a range vector


class _Data(Struct):
    result: list[QueryResult]


class _Answer(Struct):
    data: _Data
    warnings: list[str] = []


class _Refusal(Struct):
    error: str


class Prometheus:
    """`timeout` is for all queries together. A user and password in the URL are never shown."""

    def __init__(self, url: str, timeout: float) -> None:
        try:
            parts = urlsplit(url)
            # An @ further on means that a password held a / or a ?, and was cut there.
            is_whole = "@" not in parts.path + parts.query + parts.fragment and parts.port != 0
            if not (parts.scheme in ("http", "https") and parts.hostname and is_whole):
                raise ValueError
        except ValueError:
            raise UserError(
                f"prometheus: must be an http or https URL, {_EXAMPLE}, with any password in it "
                "percent-encoded"
            ) from None
        login, _, host = parts.netloc.rpartition("@")
        self.name = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
        self._login = base64.b64encode(unquote(login).encode()).decode()
        self._parameters = parts.query
        self.selector = _selector(parts.fragment)
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout

    def query(self, expression: str, at: float | None = None) -> list[QueryResult]:
        asked = urlencode({"query": expression} | ({} if at is None else {"time": f"{at:.3f}"}))
        request = Request(f"{self.name}/api/v1/query?{asked}&{self._parameters}")
        if self._login:
            request.add_unredirected_header("Authorization", f"Basic {self._login}")
        try:
            with urlopen(request, timeout=max(self._deadline - time.monotonic(), 1e-3)) as response:
                answer = json.decode(response.read(), type=_Answer)
        except (OSError, HTTPException, ValueError) as error:
            raise UserError(f"cannot query {self.name}: {self._explain(error)}") from None
        if answer.warnings:
            raise UserError(f"{self.name} gave only part of an answer: {answer.warnings[0]}")
        return answer.data.result

    def _explain(self, error: Exception) -> str:
        cause = getattr(error, "reason", error)
        if isinstance(error, HTTPError):
            with error:
                return f"it answered {error.code}; {_advice(error)}"
        if isinstance(cause, TimeoutError):
            return f"no answer within {self._timeout:g} s; check that it is up and not overloaded"
        if isinstance(cause, OSError):
            return f"{cause.strerror or cause}; check the URL, and that Prometheus is up"
        if isinstance(error, InvalidURL | UnicodeError):
            return "the URL holds a space or another character that must be percent-encoded"
        return f"the answer is not Prometheus's; give its base URL, {_EXAMPLE}"


def _selector(fragment: str) -> str:
    """`#namespace=prod&job=agent` picks one fleet of those that a Prometheus holds."""
    labels = parse_qsl(fragment, keep_blank_values=True)
    if not all(value and re.fullmatch(r"[a-zA-Z_]\w*", name, re.ASCII) for name, value in labels):
        raise UserError("prometheus: a # must be followed by labels, such as #namespace=prod&job=a")
    matchers = ",".join(f"{name}={json.encode(value).decode()}" for name, value in labels)
    return matchers and f"{{{matchers}}}"


def _advice(error: HTTPError) -> str:
    if error.code in (401, 403):
        return "put a user and password that may query in the URL"
    try:
        return json.decode(error.read(), type=_Refusal).error
    except (DecodeError, OSError, HTTPException):
        return f"check that it is up and that this is its base URL, {_EXAMPLE}"
