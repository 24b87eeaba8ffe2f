"""Custom metrics: the rules in force, and what one event adds under them."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from exporter.core.counters import NANO
from exporter.core.counts import Counts
from exporter.core.problems import type_and_place

CUSTOM = "custom:"
MAX_VALUE = 1e18


class Event(Struct, frozen=True, rename="camel", gc=False):
    """What a `derive` rule is given."""

    type: str
    data: dict[str, Any]
    session_id: str
    turn_id: str | None = None
    index: int | None = None
    at: datetime | None = None


class Rule(Struct, frozen=True):
    """One custom metric, as the config has it now."""

    experiment: str
    name: str
    fingerprint: str  # of all the text that could change what it gives
    outline: str  # of the rule alone, without the rest of its file
    events: frozenset[str] | None  # None is every type
    measure: Callable[[Event], object]
    is_code: bool = False  # `measure` calls a user's function, which may hang
    id: int = 0  # this and the next are its `Revision`'s
    revision: int = 0


class Hung(BaseException):
    """Raised inside users' code that takes too long. No `except Exception` there can catch it."""

    rule: Rule  # set on its way out of `Rules.apply`


def rule_keys(rule_id: int) -> tuple[str, str]:
    """A counter cannot fall, so what a rule adds and what it takes away are counted apart."""
    return f"{CUSTOM}{rule_id}", f"{CUSTOM}{rule_id}:negative"


def sessions_key(rule_id: int) -> str:
    """Of the number of an arm's sessions that were read for a rule."""
    return f"{CUSTOM}{rule_id}:sessions"


def custom_totals(rules: Iterable[Rule], counts: Counts) -> dict[str, float]:
    keys = {rule.name: rule_keys(rule.id) for rule in rules}
    totals = {name: counts.get(up, 0) - counts.get(down, 0) for name, (up, down) in keys.items()}
    return {name: net / NANO if net % NANO else net // NANO for name, net in totals.items()}


class Rules:
    """Applies rules to the events of the types that they ask for."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        keyed = [(rule, rule_keys(rule.id)) for rule in rules]
        self._for_any = [(rule, keys) for rule, keys in keyed if rule.events is None]
        self._by_type = {
            kind: [
                (rule, keys) for rule, keys in keyed if rule.events is None or kind in rule.events
            ]
            for rule, _ in keyed
            for kind in rule.events or ()
        }

    def __bool__(self) -> bool:
        return bool(self._for_any or self._by_type)

    def want(self, event_type: str) -> bool:
        return event_type in self._by_type or bool(self._for_any)

    def apply(self, event: Event, counts: dict[str, int]) -> Iterator[str]:
        """Adds the event's values to `counts`, and yields a description of each failure."""
        for rule, keys in self._by_type.get(event.type, self._for_any):
            try:
                if (value := rule.measure(event)) is None:
                    continue
                amount = _in_nanos(value)
            except Hung as hung:
                hung.rule = rule
                raise
            except (Exception, SystemExit) as error:
                yield f"{rule.experiment}/{rule.name} raised {type_and_place(error)}"
                continue
            if amount is None:
                kind = type(value).__name__
                yield f"{rule.experiment}/{rule.name} gave a {kind} that is no number within ±1e18"
            elif amount:
                key = keys[amount < 0]
                counts[key] = counts.get(key, 0) + abs(amount)


def _in_nanos(value: Any) -> int | None:
    """Takes whatever converts to a float without being text, such as a Decimal or a NumPy type."""
    if not (hasattr(value, "__float__") and abs(float(value)) <= MAX_VALUE):
        return None
    return value * NANO if isinstance(value, int) else round(float(value) * NANO)
