"""What the event that ends a turn says of its tokens and cost."""

from datetime import datetime

from exporter.core.counters import NANO
from exporter.core.facts import Estimated, Fact, Used
from exporter.core.problems import Problems
from exporter.sources.agent_sdk.events import Cost, Data, Usage
from exporter.sources.prices import Prices, Tokens

_NO_USAGE = Usage()
_NO_COST = Cost()


def add_spending(
    facts: list[Fact], data: Data, at: datetime, prices: Prices, problems: Problems
) -> bool:
    """False if some of the cost is unknown."""
    tokens, cost = _tokens(data.usage or _NO_USAGE), data.cost or _NO_COST
    facts.append(Used(*tokens, round((cost.total_usd or 0) * NANO)))
    if calls := cost.unpriced_calls:
        estimates = [prices.estimate(call.model, _tokens(call), at, problems) for call in calls]
    elif cost.total_usd or (cost.total_usd == 0 and not any(tokens)):
        return not cost.is_partial
    else:  # a gateway writes a cost of 0 for a model that it cannot price
        estimates = [prices.estimate(cost.model, tokens, at, problems, is_one_call=False)]
    if estimated := sum(filter(None, estimates)):
        facts.append(Estimated(estimated))
    return None not in estimates


def _tokens(usage: Usage) -> Tokens:
    return (
        int(usage.input_tokens or 0),
        int(usage.output_tokens or 0),
        int(usage.cache_read_tokens or 0),
        int(usage.cache_write_tokens or 0),
    )
