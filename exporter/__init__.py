"""A/B tests for live AI agents that say whether a change should ship."""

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
from exporter.version import __version__ as __version__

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
