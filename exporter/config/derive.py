"""A custom metric's definition."""

import hashlib
from collections.abc import Callable
from functools import partial
from inspect import iscoroutinefunction
from types import CodeType
from typing import Any

from msgspec import Struct, json

from exporter.config.paths import Where, condition, getter
from exporter.config.validation import ConfigError, convert
from exporter.config.watchdog import watched
from exporter.core.metrics import Direction
from exporter.core.rules import Event, Rule


class Derive(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Adds `value`, or else 1, for each event of the type `event` that matches `where`."""

    event: str | list[str] | None = None
    where: Where = {}
    value: Any = None  # a path, or in Python a function of the event
    better: Direction | None = None

    def __post_init__(self) -> None:
        if not (self.value is None or isinstance(self.value, str) or callable(self.value)):
            raise ConfigError("must be a path such as data.usage.inputTokens", "value")
        if iscoroutinefunction(self.value):
            raise ConfigError("cannot be async, as the fold waits for it")
        if not self.event and not callable(self.value):
            raise ConfigError("needs `event`, the type of the events to count")
        self._measure()

    @classmethod
    def parse(cls, definition: object, name: str) -> "Derive":
        fields = {"value": definition} if callable(definition) else definition
        return convert(fields, cls, "derive", name)

    def rule(self, experiment: str, name: str, code: bytes) -> Rule:
        """`code` is the defining file, which stands for a function in the fingerprint."""
        events = [self.event] if isinstance(self.event, str) else self.event
        plain: dict[str, object] = {
            "event": sorted(events or ()),
            "where": self.where,
            "value": self.value,
        }
        if callable(self.value):
            plain["value"] = _instructions(getattr(self.value, "__code__", None))
        outline = _digest(
            json.encode({key: v for key, v in plain.items() if v or key == "event"}, order="sorted")
        )
        fingerprint = _digest(code) if callable(self.value) else outline
        wanted = frozenset(events) if events else None
        return Rule(
            experiment, name, fingerprint, outline, wanted, self._measure(), callable(self.value)
        )

    def _measure(self) -> Callable[[Event], object]:
        value = getter(self.value, Event, "value") if isinstance(self.value, str) else self.value
        if callable(self.value):
            value = partial(watched, self.value)
        amount: Callable[[Event], object] = value or (lambda _: 1)
        if not self.where:
            return amount
        matches = condition(self.where, Event, "where")
        return lambda event: amount(event) if matches(event) else None


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:12]


def _instructions(value: object) -> object:
    """A function's code or one of its constants, the same wherever in a file it stands."""
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, [_instructions(c) for c in value.co_consts]]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
