"""Reads text as the number or boolean that a type asks for, in any of YAML's spellings."""

from contextlib import suppress
from typing import Any

from msgspec import inspect

_YES, _NO = ("true", "yes", "on"), ("false", "no", "off")


def boolean(text: str) -> bool | str:
    return text.lower() in _YES if text.lower() in _YES + _NO else text


def number(text: str) -> int | float | str:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def respelt(value: Any, kind: inspect.Type) -> Any:
    """msgspec takes only JSON's spellings, so not `.05`, `10_000` or `yes`."""
    match value, kind:
        case _, inspect.Metadata(type=inner) | inspect.UnionType(types=[inner, inspect.NoneType()]):
            return value if value is None else respelt(value, inner)
        case str(), inspect.BoolType():
            return boolean(value)
        case str(), inspect.IntType() | inspect.FloatType():
            return number(value)
        case None, inspect.DictType() | inspect.ListType():  # its entries are commented out
            return {} if isinstance(kind, inspect.DictType) else []
        case dict(), inspect.DictType(value_type=inner):
            return {key: respelt(item, inner) for key, item in value.items()}
        case dict(), inspect.StructType(fields=fields):
            known = (field for field in fields if field.encode_name in value)
            return value | {f.encode_name: respelt(value[f.encode_name], f.type) for f in known}
    return value
