"""Tokens and cost. They are not in the events, but in running totals beside them."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate, takewhile
from operator import add
from typing import Any
from zlib import crc32

from exporter.core.counters import NANO
from exporter.core.facts import MAX_DOLLARS, MAX_TOKENS
from exporter.sources.openhands.records import BaseState, Meter, Tokens

# Input, output, cache read and cache write tokens, the cost, and the calls that have no cost.
Spent = tuple[int, ...]
COST, UNPRICED = 4, 5
NOTHING: Spent = (0,) * 6


def mark(text: Any) -> int:
    """Stands for an id or a file's name in the cursor. 0 is none."""
    return crc32(text.encode()) if text and isinstance(text, str) else 0


class Usage:
    """One state of base_state.json. A `response` is the mark of a model's response id."""

    def __init__(self, state: BaseState | None) -> None:
        meters = state.stats.usage_to_metrics if state and state.stats else {}
        self._calls = {name: _Calls(meter) for name, meter in meters.items()}
        self.total = _sum(calls.total for calls in self._calls.values())
        self.is_sound = all(calls.is_sound for calls in self._calls.values())

    def __contains__(self, response: int) -> bool:
        return response in self._places

    def through(self, response: int) -> Spent:
        """The total, less what is known to have come after that response."""
        if not response:
            return NOTHING
        if response not in self._places:
            return self.total
        own, count = self._places[response]
        moment = own.times[count - 1] if own.times else None
        spent = _sum(
            calls.first(count if calls is own else calls.made_by(moment))
            for calls in self._calls.values()
        )
        # Another meter's calls with no cost have no time, so they may well be a later turn's.
        return (*spent[:UNPRICED], own.first(count)[UNPRICED])

    def is_priced(self, response: int) -> bool | None:
        """None while the response is not on record."""
        place = self._places.get(response)
        return place[0].total[COST] > 0 if place else None

    def has_tokens(self, response: int) -> bool:
        place = self._places.get(response)
        return place is not None and any(place[0].total[:COST])

    @property
    def unpriced_model(self) -> str | None:
        """The only model, if no cost is recorded at all."""
        return None if self.total[COST] else self.only_model

    @cached_property
    def only_model(self) -> str | None:
        """The one model that all the tokens went to."""
        names = [calls.meter.model_name for calls in self._calls.values() if any(calls.total)]
        is_one = names and isinstance(names[0], str) and names.count(names[0]) == len(names)
        return names[0] if is_one else None

    @property
    def first_response(self) -> int:
        """Of any one meter. 0 if no call is on record by its response."""
        return next(iter(self._places), 0)

    def inherited(self, forked_at: float, source: "Usage | None", last_copied: int) -> Spent:
        """What a fork was made with. Only priced calls have times, so others need more clues."""
        shares = []
        for name, calls in self._calls.items():
            if (count := calls.made_by(forked_at)) is None:
                if source and name in source._calls:
                    count = calls.shared_with(source._calls[name])
                else:
                    owner, count = self._places.get(last_copied, (None, 0))
                    count = count if owner is calls else 0
            copied = calls.first(count)
            shares.append((*copied[:COST], calls.cost_by(forked_at), copied[UNPRICED]))
        return _sum(shares)

    @cached_property
    def _places(self) -> dict[int, tuple["_Calls", int]]:
        """For each response, its meter and how many calls that had made by then."""
        places = {
            mark(tokens.response_id): (calls, count)
            for calls in self._calls.values()
            for count, tokens in enumerate(calls.meter.token_usages, 1)
        }
        places.pop(0, None)
        return places


class _Calls:
    """One meter's calls, in the order in which they were made."""

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.is_sound = True
        spent = self._totals(meter.accumulated_token_usage or Tokens(), meter.accumulated_cost)
        self.total = (*spent, self._unpriced_calls(spent[COST]))

    @cached_property
    def times(self) -> list[float]:
        """When each call was made, or nothing if some have no price, and so no time."""
        costs = self.meter.costs
        times = [cost.timestamp for cost in costs if type(cost.timestamp) in (int, float)]
        return times if len(times) == len(costs) == len(self.meter.token_usages) else []

    def made_by(self, moment: float | None) -> int | None:
        return bisect_right(self.times, moment) if moment is not None and self.times else None

    def cost_by(self, moment: float) -> int:
        dollars = sum(
            self._number(cost.cost, MAX_DOLLARS)
            for cost in self.meter.costs
            if type(cost.timestamp) in (int, float) and cost.timestamp <= moment
        )
        return round(dollars * NANO)

    def shared_with(self, other: "_Calls") -> int:
        pairs = zip(self.meter.token_usages, other.meter.token_usages, strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    def first(self, count: int | None) -> Spent:
        """The totals of so many calls, or of all. They never exceed the meter's own."""
        if count is None or 0 < count == len(self.meter.token_usages):
            return self.total
        return tuple(map(min, self._running[count], self.total))

    @cached_property
    def _running(self) -> list[Spent]:
        costs = self.meter.costs if self.times else None
        each = (
            self._totals(tokens, costs[index].cost if costs else 0)
            for index, tokens in enumerate(self.meter.token_usages)
        )
        sums = accumulate(each, lambda a, b: tuple(map(add, a, b)), initial=NOTHING[:UNPRICED])
        # Nothing says which calls had no cost, so they are taken to be evenly spread.
        share = self.total[UNPRICED] / max(len(self.meter.token_usages), 1)
        return [(*spent, round(share * count)) for count, spent in enumerate(sums)]

    def _unpriced_calls(self, cost: int) -> int:
        if cost and not self.meter.costs:  # only the total is kept
            return 0
        made = sum(bool(t.prompt_tokens or t.completion_tokens) for t in self.meter.token_usages)
        return max(made - sum(bool(entry.cost) for entry in self.meter.costs), 0)

    def _totals(self, tokens: Tokens, dollars: Any) -> Spent:
        return (
            int(self._number(tokens.prompt_tokens, MAX_TOKENS)),
            int(self._number(tokens.completion_tokens, MAX_TOKENS)),
            int(self._number(tokens.cache_read_tokens, MAX_TOKENS)),
            int(self._number(tokens.cache_write_tokens, MAX_TOKENS)),
            round(self._number(dollars, MAX_DOLLARS) * NANO),
        )

    def _number(self, value: Any, most: float) -> float:
        if type(value) in (int, float) and 0 <= value <= most:
            return float(value)
        self.is_sound &= value is None
        return 0


def _sum(totals: Iterable[Spent]) -> Spent:
    return tuple(map(sum, zip(NOTHING, *totals, strict=True)))
