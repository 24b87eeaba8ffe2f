"""Custom metrics: the rules in force, and what one event adds under them."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from exporter.core.counts import Counts
from exporter.core.metrics import NANO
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
    """One revision of one custom metric."""

    experiment: str
    name: str
    revision: int
    fingerprint: str
    serial: int  # rises with each new rule, so one number says which rules a session has had
    events: frozenset[str] | None  # None is every type
    measure: Callable[[Event], object]

    # A counter cannot fall, so what a rule adds and what it takes away are counted apart.
    @property
    def positive(self) -> str:
        return f"{CUSTOM}{self.serial}"

    @property
    def negative(self) -> str:
        return f"{CUSTOM}{self.serial}:negative"

    @property
    def sessions(self) -> str:
        """The key of the number of sessions that were read under this rule."""
        return f"{CUSTOM}{self.serial}:sessions"

    def net(self, counts: Counts) -> int:
        return counts.get(self.positive, 0) - counts.get(self.negative, 0)


def custom_totals(rules: Iterable[Rule], counts: Counts) -> dict[str, float]:
    totals = {rule.name: rule.net(counts) for rule in rules}
    return {name: net / NANO if net % NANO else net // NANO for name, net in totals.items()}


class Rules:
    """Applies rules to the events of the types that they ask for."""

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        keyed = [(rule, rule.positive) for rule in rules]
        self._for_any = [(rule, key) for rule, key in keyed if rule.events is None]
        self._by_type = {
            kind: [(rule, key) for rule, key in keyed if rule.events is None or kind in rule.events]
            for rule, _ in keyed
            for kind in rule.events or ()
        }

    def __bool__(self) -> bool:
        return bool(self._for_any or self._by_type)

    def want(self, event_type: str) -> bool:
        return event_type in self._by_type or bool(self._for_any)

    def apply(self, event: Event, counts: dict[str, int]) -> Iterator[str]:
        """Adds the event's values to `counts`, and yields a description of each failure."""
        for rule, key in self._by_type.get(event.type, self._for_any):
            try:
                if (value := rule.measure(event)) is None:
                    continue
                amount = _in_nanos(value)
            except (Exception, SystemExit) as error:
                yield f"{rule.experiment}/{rule.name} raised {type_and_place(error)}"
                continue
            if amount is None:
                kind = type(value).__name__
                yield f"{rule.experiment}/{rule.name} gave a {kind} that is no number within ±1e18"
            elif amount:
                key = key if amount > 0 else rule.negative
                counts[key] = counts.get(key, 0) + abs(amount)


def _in_nanos(value: Any) -> int | None:
    """Takes whatever converts to a float without being text, such as a Decimal or a NumPy type."""
    if not (hasattr(value, "__float__") and abs(float(value)) <= MAX_VALUE):
        return None
    return value * NANO if isinstance(value, int) else round(float(value) * NANO)
