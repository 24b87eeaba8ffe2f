"""All that is kept of a trace. Times are in microseconds since 1970, and money in nano-dollars."""

from enum import IntEnum

from msgspec import Struct

from exporter.core.facts import TurnStatus


class Kind(IntEnum):
    PLAIN = 0  # such as an HTTP request. It only links its children to its parent
    AGENT = 1
    CHAIN = 2
    MODEL = 3
    TOOL = 4
    OTHER = 5  # another part of an agent's work, such as a step or a retrieval


class Call(Struct, array_like=True, gc=False):
    """One call of a model."""

    model: str
    tokens: tuple[int, int, int, int]  # input, output, cache read and cache write
    cost: int = 0
    answered_by: str = ""  # the model that the reply names, if that is another


class Flag(Struct, array_like=True, frozen=True, gc=False):
    """An evaluation of a feature flag that is a declared experiment."""

    experiment: str
    variant: str
    subject: int  # the `short_hash` of whom it was evaluated for
    bucket: int | None = None  # theirs, in case they are a user


class Span(Struct, array_like=True, omit_defaults=True, gc=False):
    id: str
    parent: str  # empty for a root, and where the parent is in another process
    arrived: int
    kind: Kind = Kind.PLAIN
    start: int = 0
    end: int = 0
    session: str = ""
    has_error: bool = False
    is_cancelled: bool = False
    has_answer: bool = False  # of a model
    call: Call | None = None
    tool: str = ""
    flags: tuple[Flag, ...] = ()
    bucket: int | None = None  # of the user that it names
    error: str = ""  # its type, never its message
    has_named_session: bool = False  # `session` is from the attribute that a setting names


class Turn(Struct, array_like=True, gc=False):
    """With no `status`, it holds what was done in a turn whose own span has not come."""

    id: str
    session: str
    start: int
    end: int
    status: TurnStatus | None
    missing_parent: str = ""  # the ancestor that it gave up waiting for
    open_since: int | None = None  # the `start` of the turn with no status that it proved to be
    last_seen: int = 0  # the latest time on any of its spans
    arms: dict[str, str] = {}
    calls: dict[str, Call | None] = {}  # by span id. None is a request that failed, so is free
    tools: dict[str, tuple[str, bool]] = {}  # by span id: the name, and if it gave an error
    bucket: int | None = None  # of the user that its spans name
    flag_bucket: int | None = None  # of the user that a flag was evaluated for
    error: str = ""  # the type of the first that failed it


class Change(Struct, array_like=True, gc=False):
    """A new turn, or one that late spans have added to. Nothing is ever taken away."""

    turn: Turn
    before: Turn | None = None
