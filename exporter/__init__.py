"""A/B tests for live AI agents that say whether a change should ship."""

from importlib import import_module
from typing import TYPE_CHECKING

from exporter.version import __version__ as __version__

if TYPE_CHECKING:
    from exporter.client.recorder import RecordedSession, Recorder, Turn
    from exporter.config.experiment import Experiment, Variant, define_ab
    from exporter.config.splits import (
        Split,
        SplitContext,
        split_always,
        split_by_random,
        split_by_session_hash,
        split_by_user_hash,
        split_if,
        split_none,
    )
    from exporter.core.bridge import Sample
    from exporter.core.counters import Metrics
    from exporter.core.rules import Event
    from exporter.errors import UserError

__all__ = [
    "Event",
    "Experiment",
    "Metrics",
    "RecordedSession",
    "Recorder",
    "Sample",
    "Split",
    "SplitContext",
    "Turn",
    "UserError",
    "Variant",
    "define_ab",
    "split_always",
    "split_by_random",
    "split_by_session_hash",
    "split_by_user_hash",
    "split_if",
    "split_none",
]

# Each is imported only if those before it lack the name, so the quickest come first.
_MODULES = (
    "errors",
    "core.counters",
    "core.rules",
    "core.bridge",
    "config.splits",
    "config.experiment",
    "client.recorder",
)

if not TYPE_CHECKING:  # or a type checker would take any misspelt name to exist

    def __getattr__(name: str) -> object:
        """Loads a public name on first use, so that a program pays only for what it needs."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = (import_module(f"{__name__}.{module}") for module in _MODULES)
        return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return [*globals(), *__all__]
