"""What the event that ends a turn says of its tokens and cost."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from msgspec import Struct

from exporter.core.counters import NANO
from exporter.core.facts import Estimated, Fact, SpentOn, Used
from exporter.core.problems import Problems
from exporter.sources.agent_sdk.events import Cost, Data, Usage
from exporter.sources.prices import Prices, Tokens

_NO_USAGE = Usage()
_NO_COST = Cost()


class Known(Struct, gc=False):
    tokens: bool
    cost: bool  # all of it


def add_spending(
    facts: list[Fact],
    data: Data,
    at: datetime,
    prices: Prices,
    problems: Problems,
    *,
    has_unread_usage: bool,
) -> Known:
    tokens, cost = _tokens(data.usage or _NO_USAGE), data.cost or _NO_COST
    recorded = round((cost.total_usd or 0) * NANO)
    facts.append(Used(*tokens, recorded))
    if cost.by_model:
        facts += _parts(recorded, cost.by_model)
    elif cost.model and recorded:
        facts.append(SpentOn(cost.model, recorded))
    has_tokens = any(tokens)
    is_free = cost.total_usd == 0 and not (has_tokens or has_unread_usage)  # no model was called
    if calls := cost.unpriced_calls:
        estimates = [prices.estimate(call.model, _tokens(call), at, problems) for call in calls]
    elif cost.total_usd or is_free:
        return Known(has_tokens or is_free, not cost.is_partial)
    else:  # a gateway writes a cost of 0 for a model that it cannot price
        estimates = [prices.estimate(cost.model, tokens, at, problems, is_one_call=False)]
    if estimated := sum(filter(None, estimates)):
        facts.append(Estimated(estimated))
        models = [call.model for call in calls] or [cost.model]
        facts += (SpentOn(m, part) for m, part in zip(models, estimates, strict=True) if m and part)
    return Known(has_tokens, None not in estimates)


def _parts(total: int, by_model: Mapping[str, float]) -> Iterator[SpentOn]:
    """They never exceed the total, and rounding leaves none of it over."""
    for model, dollars in by_model.items():
        part = round(dollars * NANO)
        part = total if part + len(by_model) >= total else part
        total -= part
        yield SpentOn(model, part)


def _tokens(usage: Usage) -> Tokens:
    return (
        int(usage.input_tokens or 0),
        int(usage.output_tokens or 0),
        int(usage.cache_read_tokens or 0),
        int(usage.cache_write_tokens or 0),
    )
