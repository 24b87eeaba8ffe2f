"""All that a source may say about a session."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from exporter.core.counts import Counts

MAX_NAME_LENGTH = 200
MAX_AGENTS = 100
MAX_TOKENS = 1e12
MAX_DOLLARS = 1e9


class SessionKey(NamedTuple):
    source: str
    agent: str  # empty when the root holds one agent
    id: str


class Started(Struct, gc=False):
    channel: str | None
    principal: str | None = None  # who enrolled the session


class Assigned(Struct, gc=False):
    experiment: str
    variant: str | None
    at: datetime
    whole_log: bool = False  # credit the arm with what came before, too


class Counted(Struct, gc=False):
    counts: Counts


class Settled(Struct, gc=False):
    """What has been counted so far is final. With a reason, a turn ended and is sampled."""

    reason: str | None
    at: datetime


Fact = Started | Assigned | Counted | Settled
