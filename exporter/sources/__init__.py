"""Finding sessions and reading them into facts, with one package for each kind of input."""

from exporter.config.settings import Settings
from exporter.sources.agent_sdk.source import AgentSdk
from exporter.sources.openhands.source import OpenHands
from exporter.sources.prices import Prices
from exporter.sources.source import Source
from exporter.sources.traces.source import Traces, TurnLog


def sources_for(settings: Settings, turns: TurnLog | None = None) -> dict[str, Source]:
    """`turns` is where the turns from traces are kept."""
    sources: list[Source] = []
    prices = Prices(settings.prices)
    if settings.state_root:
        sources.append(
            AgentSdk(settings.state_root, settings.max_line_bytes, settings.assignment, prices)
        )
    if settings.openhands_root:
        sources.append(OpenHands(settings.openhands_root, settings.max_line_bytes, prices))
    if settings.traces and turns:
        sources.append(Traces(turns, prices))
    return {source.name: source for source in sources}
