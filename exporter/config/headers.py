"""HTTP headers that users give us for another service. They hold secrets, so none is quoted."""

import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, unquote, urlsplit

from exporter.errors import UserError
from exporter.text import printable

_HEADER = re.compile(r"([\w.-]+)[ \t]*=[ \t]*([ -~]*)", re.ASCII)
_SHORTEST_SECRET = 4  # hiding a shorter word, such as a tenant's number, would garble a message
_LONGEST_QUOTE = 300


def parse_headers(text: str, source: str) -> dict[str, str]:
    """Reads `name=value`, percent-encoded, with commas or line breaks between them."""
    headers = {}
    for number, entry in enumerate(filter(str.strip, re.split(r"[,\n]", text)), 1):
        if not (header := _HEADER.fullmatch(unquote(entry).strip())):
            raise UserError(
                f"{source}: header {number} is not name=value, as in Authorization=Bearer%20abc"
            )
        headers[header[1].lower()] = header[2]
    return headers


def secrets_in(url: str) -> list[str]:
    parts = urlsplit(url)
    return [unquote(parts.password or ""), *(value for _, value in parse_qsl(parts.query))]


def without_secrets(message: str, secrets: Iterable[str]) -> str:
    """A server's message, fit for the log. Some servers quote the token that they refuse."""
    words = {word for secret in secrets for word in secret.split() if len(word) >= _SHORTEST_SECRET}
    for word in sorted(words, key=len, reverse=True):
        message = message.replace(word, "***")
    return printable(message.strip()[:_LONGEST_QUOTE])
