"""Dotted paths such as `data.usage.inputTokens`, and conditions on what they lead to."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from exporter.config.spelling import boolean, number
from exporter.config.validation import ConfigError

Scalar = str | bool | int | float | None
Where = dict[str, Scalar | list[Scalar]]


def getter(path: str, kind: type[Struct], *place: str) -> Callable[[Any], Any]:
    """A function that follows `path` from a `kind`, and gives None where it leads nowhere."""
    fields = dict(zip(kind.__struct_encode_fields__, kind.__struct_fields__, strict=True))
    first, *steps = path.split(".")
    if first not in fields:
        raise ConfigError(f"{path!r} must start with one of: {', '.join(fields)}", *place)
    attribute = fields[first]

    def follow(subject: Any) -> Any:
        value = getattr(subject, attribute)
        for step in steps:
            value = value.get(step) if isinstance(value, dict) else None
        return value

    return follow


def condition(where: Mapping[str, Any], kind: type[Struct], *place: str) -> Callable[[Any], bool]:
    """True when each path leads to its value, or to one of its list of values."""
    tests = [(getter(path, kind, *place, path), _readings(want)) for path, want in where.items()]
    return lambda subject: all(follow(subject) in wanted for follow, wanted in tests)


def _readings(wanted: Any) -> list[Any]:
    """YAML values arrive as text, so `404` matches the string and the number alike."""
    readings = list(wanted) if isinstance(wanted, list) else [wanted]
    texts = [value for value in readings if isinstance(value, str)]
    return [*readings, *({*map(number, texts), *map(boolean, texts)} - {*texts})]
