"""All that a source or the journal may say about a session.

Durations are in microseconds, and money is in nano-dollars.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from exporter.core.counts import Counts
from exporter.core.users import Named, bucket_of

MAX_NAME_LENGTH = 200
MAX_AGENTS = 100
MAX_OPEN_TURNS = 1000
MAX_TOKENS = 1e12
MAX_DOLLARS = 1e9

TRACES = "traces"  # the name of the one source that has no files

TurnStatus = Literal["completed", "failed", "cancelled"]


class SessionKey(NamedTuple):
    source: str
    agent: str  # empty when the root holds one agent
    id: str


class Started(Struct, gc=False):
    channel: str | None
    principal: str | None = None  # who enrolled the session
    attributes: Mapping[str, object] | None = None


class InBucket(Struct, gc=False):
    """Whose session it is. The fact holds no id, so none can be stored."""

    bucket: int
    named: Named

    @classmethod
    def of(cls, name: str, named: Named = Named.user) -> "InBucket":
        return cls(bucket_of(name), named)


class Assigned(Struct, gc=False):
    experiment: str
    variant: str | None
    at: datetime
    whole_log: bool = False  # credit the arm with what came before, too


class Left(Struct, gc=False):
    """It is served something else than its arm, so its later turns do not count there."""

    experiment: str
    at: float
    after_turns: int | None = None  # None if it left just here, among its log's facts


class ChildOf(Struct, gc=False):
    """It works for another session, and counts in that one, unless it already has arms."""

    parent: str  # that session's id, under the same source and agent
    assigned: Assigned | None  # that session's arm, in case it is read later or never
    created: float = 0


class TurnStarted(Struct, gc=False):
    at: datetime


class ToolsUsed(Struct, gc=False):
    """Any number of tool calls. They are said together, as there are many."""

    calls: int
    results: Counts  # by the tool's name, errors included
    errors: Counts  # by the tool's name


class Used(Struct, gc=False):
    """What models were used for, in a turn that ends in any way."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cost: int


class Estimated(Struct, gc=False):
    """The cost of tokens for which none was recorded, by their model's prices."""

    cost: int


class SpentOn(Struct, gc=False):
    """The part of a cost, recorded or estimated, that went to one model."""

    model: str
    cost: int


class Unpriced(Struct, gc=False):
    """Some or all of a turn's cost was not recorded."""

    status: TurnStatus
    elapsed: int


class Unmetered(Struct, gc=False):
    """A turn's tokens were not recorded."""

    elapsed: int


class RecordedLate(Struct, gc=False):
    """A turn was `Unpriced` and `Unmetered`, and its model calls have come since."""

    elapsed: int
    has_tokens: bool
    has_cost: bool


class TurnEnded(Struct, gc=False):
    status: TurnStatus
    at: datetime
    elapsed: int | None  # None if it is not known
    started: datetime | None  # None if no `TurnStarted` was said for it
    is_resumed: bool = False  # it had ended before, and was sent back to work


class FailedWith(Struct, gc=False):
    """Why a turn failed. It is said at most once for a turn, and never for a cancelled one."""

    code: str
    turns: int = 1  # -1 takes it back, when the failure proves to be a cancellation


class TurnRanOn(Struct, gc=False):
    """The last turn, which failed, ran longer than its `TurnEnded` said."""

    elapsed: int


class TurnRevised(Struct, gc=False):
    """A turn that has ended proves to have failed, or its failure to be a cancellation."""

    was: TurnStatus
    status: TurnStatus
    elapsed: int


class Derived(Struct, gc=False):
    """What custom rules gave."""

    counts: Counts


class Scored(Struct, gc=False):
    """The session got an outcome. It replaces any earlier one of that name."""

    name: str
    value: int | None  # in billionths. None withdraws it
    is_sent: bool = False  # it came from outside the log, and wins over what the log says


class Checked(Struct, gc=False):
    """All that happened until this time has been said, so an open turn was still open then."""

    at: float


class Vanished(Struct, gc=False):
    """The session's log is gone, so the ends of its open turns cannot be read."""


class Returned(Struct, gc=False):
    """The log that had vanished is back."""


Fact = (
    Started
    | InBucket
    | Assigned
    | Left
    | ChildOf
    | TurnStarted
    | ToolsUsed
    | Used
    | Estimated
    | SpentOn
    | Unpriced
    | Unmetered
    | RecordedLate
    | TurnEnded
    | FailedWith
    | TurnRanOn
    | TurnRevised
    | Derived
    | Scored
    | Checked
    | Vanished
    | Returned
)
