"""Finding sessions and reading them into facts, with one package for each agent server."""

from exporter.config.settings import Settings
from exporter.sources.agent_sdk.source import AgentSdk
from exporter.sources.openhands.source import OpenHands
from exporter.sources.prices import Prices
from exporter.sources.source import Source


def sources_for(settings: Settings) -> dict[str, Source]:
    sources: list[Source] = []
    prices = Prices(settings.prices)
    if settings.state_root:
        sources.append(
            AgentSdk(settings.state_root, settings.max_line_bytes, settings.assignment, prices)
        )
    if settings.openhands_root:
        sources.append(OpenHands(settings.openhands_root, settings.max_line_bytes, prices))
    return {source.name: source for source in sources}
