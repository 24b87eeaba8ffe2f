"""Estimates what a model's tokens cost, where no cost was recorded."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from exporter.config.settings import Price
from exporter.core.facts import MAX_NAME_LENGTH
from exporter.core.problems import Dropped, Problems

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

Tokens = tuple[int, int, int, int]  # input, output, cache read and cache write
# The library converts between time zones, which fails at the ends of the calendar.
_EARLIEST, _LATEST = datetime(2000, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
# Names that say who hosts the model, though the library finds them only when it is told.
_HOSTS = {
    "openai": re.compile(r"((?:text-embedding-(?:3|ada)|chatgpt)-.+)"),
    "google": re.compile(r"models/(gemini-.+)"),
    "aws": re.compile(r"((?:[a-z-]+\.){1,2}[\w-]+-v\d+:\d+)"),
}


class Prices:
    """`own` are the user's, which win over the library's."""

    def __init__(self, own: Mapping[str, Price]) -> None:
        self._own = own

    def estimate(
        self,
        model: str | None,
        tokens: Tokens,
        at: datetime,
        problems: Problems,
        *,
        is_one_call: bool = True,
        answered_by: str = "",
    ) -> int | None:
        """In nano-dollars, or None if it cannot be known.

        A long prompt can have higher rates. Many calls' tokens together do not make one.
        `answered_by` wins over `model`, which may be a deployment or a router's alias.
        """
        if not model or not any(tokens):
            return None
        fresh, output, read, written = tokens
        # Input usually includes the cached tokens. Where it is smaller than they are, it cannot.
        if fresh >= read + written:
            fresh -= read + written
        names = (answered_by, model) if answered_by else (model,)
        price = self._price(names, at, fresh + read + written if is_one_call else 0)
        if price is None:
            problems.add(Dropped.unknown_model, repr(model[:MAX_NAME_LENGTH]))
            return None
        micro_dollars = (
            fresh * price.input
            + output * price.output
            + read * (price.input if price.cache_read is None else price.cache_read)
            + written * (price.input if price.cache_write is None else price.cache_write)
        )
        return round(micro_dollars * 1000)

    def _price(self, names: tuple[str, ...], at: datetime, prompt: int) -> Price | None:
        for name in names:
            if price := self._own.get(name) or self._own.get(name.partition("/")[2]):
                return price
        return next(filter(None, (_listed(name, at, prompt) for name in names)), None)


def _listed(model: str, at: datetime, prompt: int) -> Price | None:
    """The library's own sum takes most of a millisecond, so only its rates are used."""
    if not (found := _look_up(model[:MAX_NAME_LENGTH])):
        return None
    rates = vars(found.get_prices(max(min(at, _LATEST), _EARLIEST)))
    input, output, read, written = (
        _rate(rates.get(f"{kind}_mtok"), prompt)
        for kind in ("input", "output", "cache_read", "cache_write")
    )
    # The library lists no rate both for what is free and for what it does not know.
    is_by_token = (input or output) and not rates.get("requests_kcount")
    return Price(input or 0, output or 0, read, written) if is_by_token else None


def _rate(rate: Any, prompt: int) -> float | None:
    if tiers := getattr(rate, "tiers", None):
        rate = next((tier.price for tier in reversed(tiers) if prompt > tier.start), rate.base)
    return None if rate is None else float(getattr(rate, "base", rate))


@lru_cache(1000)
def _look_up(model: str) -> "ModelInfo | None":
    from genai_prices import Usage, calc_price  # slow to import, and large

    provider, _, name = model.partition("/")
    for host, pattern in _HOSTS.items():
        if match := pattern.fullmatch(model):
            provider, name = host, match[1]
    if name:
        with suppress(LookupError):
            return calc_price(Usage(), name, provider_id=provider).model
    with suppress(LookupError):  # gateways put `openai/` before any model
        return calc_price(Usage(), model.removeprefix("openai/")).model
    return None
