"""Asks a Prometheus, or anything that has its query API."""

import base64
import re
import time
from collections.abc import Mapping
from http.client import HTTPException, InvalidURL
from urllib.error import HTTPError
from urllib.parse import parse_qsl, unquote_to_bytes, urlencode, urlsplit
from urllib.request import Request, urlopen

from msgspec import DecodeError, Struct, json

from exporter.config.headers import secrets_in, without_secrets
from exporter.errors import UserError

_EXAMPLE = "such as http://prometheus:9090"
_CREDENTIALS = (
    "the token (prometheus_token_file or AB_EXPORTER_PROMETHEUS_TOKEN), any tenant header, or the "
    "user and password in the URL"
)


class QueryResult(Struct):
    metric: dict[str, str]
    value: tuple[float, str] = (0, "NaN")  # of an instant vector
    values: list[tuple[float, str]] = []  # of a range vector


class _Data(Struct):
    result: list[QueryResult]


class _Answer(Struct, rename="camel"):
    data: _Data
    warnings: list[str] = []  # how Thanos says that a store is missing
    is_partial: bool = False  # and how a VictoriaMetrics cluster does


class _Refusal(Struct):
    error: str


class Prometheus:
    """`timeout` is for all queries together. No header, password or parameter is ever shown."""

    def __init__(self, url: str, timeout: float, headers: Mapping[str, str] | None = None) -> None:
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
        basic = {"authorization": f"Basic {base64.b64encode(unquote_to_bytes(login)).decode()}"}
        self._headers = {**(basic if login else {}), **(headers or {})}
        self._secrets = [*self._headers.values(), *secrets_in(url)]
        self._parameters = parts.query
        self.selector = _selector(parts.fragment)
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout

    def query(self, expression: str, at: float | None = None) -> list[QueryResult]:
        asked = urlencode({"query": expression} | ({} if at is None else {"time": f"{at:.3f}"}))
        request = Request(f"{self.name}/api/v1/query?{asked}&{self._parameters}")
        for name, value in self._headers.items():
            request.add_unredirected_header(name, value)
        try:
            with urlopen(request, timeout=max(self._deadline - time.monotonic(), 1e-3)) as response:
                answer = json.decode(response.read(), type=_Answer)
        except (OSError, HTTPException, ValueError) as error:
            raise UserError(f"cannot query {self.name}: {self._explain(error)}") from None
        if answer.warnings or answer.is_partial:
            why = answer.warnings[0] if answer.warnings else "some of its storage is unavailable"
            why = without_secrets(why, self._secrets)
            raise UserError(f"{self.name} gave only part of an answer: {why}")
        return answer.data.result

    def _explain(self, error: Exception) -> str:
        cause = getattr(error, "reason", error)
        if isinstance(error, HTTPError):
            with error:
                return f"it answered {error.code}; {self._advice(error)}"
        if isinstance(cause, TimeoutError):
            return f"no answer within {self._timeout:g} s; check that it is up and not overloaded"
        if isinstance(cause, OSError):
            return f"{cause.strerror or cause}; check the URL, and that Prometheus is up"
        if isinstance(error, InvalidURL | UnicodeError):
            return "the URL holds a space or another character that must be percent-encoded"
        return f"the answer is not Prometheus's; give its base URL, {_EXAMPLE}"

    def _advice(self, error: HTTPError) -> str:
        if error.code in (401, 403):
            return f"check {_CREDENTIALS}"
        try:
            return without_secrets(json.decode(error.read(), type=_Refusal).error, self._secrets)
        except (DecodeError, OSError, HTTPException):
            if error.code == 400:  # as vmauth answers an unknown token
                return f"check its base URL, and {_CREDENTIALS}"
            return f"check that it is up and that this is its base URL, {_EXAMPLE}"


def _selector(fragment: str) -> str:
    """`#namespace=prod&job=agent` picks one fleet of those that a Prometheus holds."""
    labels = parse_qsl(fragment, keep_blank_values=True)
    if not all(
        value and re.fullmatch(r"[a-zA-Z_][\w.]*", name, re.ASCII) for name, value in labels
    ):
        raise UserError("prometheus: a # must be followed by labels, such as #namespace=prod&job=a")
    matchers = ",".join(f"{name}={json.encode(value).decode()}" for name, value in labels)
    return matchers and f"{{{matchers}}}"
