"""The headers that a managed Prometheus asks for. No secret is a setting, so `info` has none."""

import os
import re
from pathlib import Path

from exporter.config.headers import parse_headers
from exporter.config.settings import Settings, variable_for
from exporter.errors import UserError


def prometheus_headers(settings: Settings) -> dict[str, str]:
    """Reads the files anew, so that a rotated token is used at once."""
    headers = parse_headers(*_secret("prometheus_headers", settings.prometheus_headers_file))
    token, source = _secret("prometheus_token", settings.prometheus_token_file)
    if token:
        if not (match := re.fullmatch(r"(?:Bearer +)?([!-~]+)", token)):
            raise UserError(f"{source} must hold one token, with no space or line break in it")
        headers["authorization"] = f"Bearer {match[1]}"
    return headers


def _secret(name: str, file: str | None) -> tuple[str, str]:
    """The text of the file if one is set, or else of the variable, and which of them it was."""
    if not file:
        return os.environ.get(variable_for(name), "").strip(), variable_for(name)
    # The path is not quoted, in case the secret itself was given in its place.
    source = f"{name}_file"
    try:
        text = Path(file).read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise UserError(f"cannot read {source}: {error.strerror}") from None
    if not text:
        raise UserError(f"{source} is empty")
    return text, source
