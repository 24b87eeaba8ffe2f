"""Checks values against a type, and says where they are wrong."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, cast

import msgspec
from msgspec.inspect import type_info

from exporter.config.spelling import respelt
from exporter.errors import UserError

T = TypeVar("T")


class ConfigError(UserError):
    def __init__(self, problem: str, *place: str) -> None:
        super().__init__(f"{'.'.join(place)}: {problem}" if place else problem)
        self.problem = problem
        self.place = place


def convert(value: object, kind: type[T] | Any, *place: str) -> T:
    """`value` as a `kind`. Text may stand for a number, a date or a boolean."""
    try:
        return cast(T, msgspec.convert(respelt(value, type_info(kind)), kind, strict=False))
    except ConfigError as error:
        raise ConfigError(error.problem, *place, *error.place) from None
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at ")
        steps = re.findall(r"\.(\w+)", path)
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            known = () if steps else getattr(kind, "__struct_fields__", ())
            problem = f"unknown setting{suggestion(unknown[1], known)}"
            steps.append(unknown[1])
        problem = problem.replace("Object missing required field", "needs")
        problem = problem.replace("Invalid RFC3339 encoded date", "must be a day, as 2026-03-02")
        raise ConfigError(problem[0].lower() + problem[1:], *place, *steps) from None


def convert_each(values: object, one: Callable[[Any, str], T], *place: str) -> dict[str, T]:
    """Converts a mapping's values one by one, so that an error can name the key."""
    mapping: Mapping[str, Any] = convert({} if values is None else values, dict[str, Any], *place)
    return {key: one(value, key) for key, value in mapping.items()}


def suggestion(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches  # only a mistake needs it

    close = get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
