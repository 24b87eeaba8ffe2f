"""The tokens file: each principal's name and token."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from exporter.config.validation import ConfigError, convert, convert_each
from exporter.config.yaml_file import parse_yaml
from exporter.errors import UserError

_ENTRY_START = re.compile(rb"^(?=[^\s#])", re.MULTILINE)


class Principal(Struct, frozen=True):
    name: str
    sees_all: bool


Principals = dict[bytes, Principal]  # by token


class _Entry(Struct, forbid_unknown_fields=True):
    token: str
    sees_all: bool = False


def check_tokens(name: str | None) -> None:
    if name:
        parse_tokens(Path(name), read_tokens(Path(name)))


def read_tokens(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read the tokens at {path}: {error.strerror}") from None


def parse_tokens(path: Path, content: bytes) -> Principals:
    return parse_yaml(path, content, _principals, is_secret=True)


def still_held(principals: Principals, content: bytes) -> Principals:
    """Those of `principals` whose entries an invalid file holds unchanged.

    A typo in one entry must neither keep a revoked token alive nor lock the agent out.
    """
    found: list[tuple[bytes, Principal]] = []
    for entry in _ENTRY_START.split(content):
        with suppress(UserError):
            found += parse_tokens(Path(), entry).items()
    return dict(principals.items() & found)


def _principals(document: object) -> Principals:
    principals: Principals = {}
    for name, entry in convert_each(document, _entry).items():
        token = entry.token.strip().encode()
        if not name or not token or token in principals:
            raise ConfigError("needs a name, and a token that no other principal has", name)
        principals[token] = Principal(name, entry.sees_all)
    return principals


def _entry(entry: object, name: str) -> _Entry:
    try:
        return _Entry(entry) if isinstance(entry, str) else convert(entry, _Entry)
    except ConfigError:  # its message may quote a key, and a typo can make the token part of one
        raise ConfigError("must be a token, or `{token: …, sees_all: true}`", name) from None
