"""The OTEL_* variables. As their specification asks, a bad choice or number gets its default."""

import os
from contextlib import suppress
from typing import NamedTuple

from exporter.config.headers import parse_headers, secrets_in
from exporter.problem_log import log

_LONGEST_MILLISECONDS = 86_400_000
_OTHER_EXPORTERS = {"none", "prometheus", "console", "logging"}


class Destination(NamedTuple):
    endpoint: str
    protocol: str
    headers: dict[str, str]
    compression: str
    timeout: float  # in seconds, for each request
    is_insecure: bool  # for a gRPC endpoint that has no scheme
    certificate: str | None
    client_certificate: str | None
    client_key: str | None

    def secrets(self) -> list[str]:
        """The key's path is among them, in case the key itself was given in its place."""
        return [*self.headers.values(), *secrets_in(self.endpoint), self.client_key or ""]


def is_otlp_wanted() -> bool:
    if not _text(_name("ENDPOINT")) or _choice("OTEL_SDK_DISABLED", "false", "true") == "true":
        return False
    if "otlp" in (exporters := _text("OTEL_METRICS_EXPORTER").lower() or "otlp"):
        return True
    if set(exporters.replace(",", " ").split()) <= _OTHER_EXPORTERS:
        return False
    log.warning("OTEL_METRICS_EXPORTER names an unknown exporter; using otlp")
    return True


def interval() -> float:
    return _seconds("OTEL_METRIC_EXPORT_INTERVAL", 60)


def destination() -> Destination:
    """Raises UserError for invalid headers, without which metrics could reach the wrong tenant."""
    if _text(_name("TEMPORALITY_PREFERENCE")).lower() not in ("", "cumulative"):
        log.warning(
            "OTLP is always cumulative, so that a restart cannot count history again; for "
            "deltas, use the OpenTelemetry Collector's cumulativetodelta processor"
        )
    protocol = _choice(_name("PROTOCOL"), "http/protobuf", "http/json", "grpc")
    endpoint = _text(_name("ENDPOINT"))
    if protocol != "grpc" and "METRICS" not in _name("ENDPOINT"):
        base, mark, query = endpoint.partition("?")
        endpoint = f"{base.removesuffix('/')}/v1/metrics{mark}{query}"
    return Destination(
        endpoint,
        protocol,
        parse_headers(_text(_name("HEADERS")), _name("HEADERS")),
        _choice(_name("COMPRESSION"), "none", "gzip", "deflate"),
        _seconds(_name("TIMEOUT"), 10),
        _choice(_name("INSECURE"), "false", "true") == "true",
        _text(_name("CERTIFICATE")) or None,
        _text(_name("CLIENT_CERTIFICATE")) or None,
        _text(_name("CLIENT_KEY")) or None,
    )


def _name(setting: str) -> str:
    """The variable for metrics wins over the one for all signals."""
    for_metrics = f"OTEL_EXPORTER_OTLP_METRICS_{setting}"
    return for_metrics if _text(for_metrics) else f"OTEL_EXPORTER_OTLP_{setting}"


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()


def _choice(name: str, default: str, *others: str) -> str:
    if (value := _text(name).lower() or default) in (default, *others):
        return value
    log.warning("%s must be %s or %s; using %s", name, ", ".join(others), default, default)
    return default


def _seconds(name: str, default: int) -> float:
    with suppress(ValueError):
        if (milliseconds := float(_text(name) or default * 1000)) > 0:
            return min(milliseconds, _LONGEST_MILLISECONDS) / 1000
    log.warning("%s must be a number of milliseconds above 0; using %d", name, default * 1000)
    return default
