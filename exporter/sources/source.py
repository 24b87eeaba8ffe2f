"""What an agent server's module provides."""

from collections.abc import Iterable, Mapping
from typing import Protocol, runtime_checkable

from msgspec import Raw, Struct

from exporter.core.facts import Fact, SessionKey
from exporter.core.problems import Problems
from exporter.core.rules import Rules

END = 1 << 62  # a position that no session reaches
LIVE = END + 1  # like END, but a later reading will follow, so this one may leave a file for it

# A stamp is a hash of the sizes and times of a session's files. While it is the same, nothing is
# new. Two values are special:
UNSURE = 0  # read the session again, whatever its files look like
MISSING = 1  # it has no log


class Reading(Struct, gc=False):
    facts: list[Fact]
    cursor: Raw
    position: int
    more: bool  # the budget ran out before the end
    stamp: int  # UNSURE unless the reading took in all that the files hold
    modified: float
    bytes_read: int
    events_read: int


class Source(Protocol):
    """Methods raise `FileNotFoundError` for what is gone, and another `OSError` if unreadable."""

    name: str

    def folder_name(self, session_id: str) -> str:
        """The name of the folder that a session has, given the id that its agent knows it by.

        Raises `ValueError` for an id that no session can have.
        """

    def place(self, key: SessionKey) -> str:
        """Where the session is, for a message."""

    def end(self, key: SessionKey) -> int:
        """The position that a reading would now reach."""

    def read(
        self,
        key: SessionKey,
        cursor: Raw,
        rules: Rules,
        until: int,
        budget: int,
        problems: Problems,
    ) -> Reading:
        """Reads on from `cursor` to the position `until`, or for about `budget` bytes."""


@runtime_checkable
class FolderSource(Source, Protocol):
    """A source whose sessions are folders under a root."""

    root: str
    probe_cost: int  # how many times as long `probe` takes as a look at one file

    def agent_folders(self, problems: Problems) -> dict[str, str]:
        """For each agent, the folder that holds its sessions' folders."""

    def folders(self, key: SessionKey) -> Iterable[str]:
        """The folders to watch for changes to the session. The first is the session's own."""

    def probe(self, agent_folder: str, session_id: str) -> tuple[int, float]:
        """The session's stamp and modification time, found cheaply."""

    def why_empty(self) -> str:
        """The likely reason that the root shows no sessions."""

    def why_unassigned(self) -> str:
        """The likely reason that no session is in an experiment."""


@runtime_checkable
class SourceOfAgents(FolderSource, Protocol):
    """One whose root can hold several agents, so that a log may be in it twice."""

    def excerpt(self, key: SessionKey, end: int) -> bytes:
        """Enough of what comes just before this position to tell the log from any other."""

    def renamed_from(self, key: SessionKey) -> str | None:
        """The other session id that the log ends under, if there is no log of that name now."""


@runtime_checkable
class StreamingSource(FolderSource, Protocol):
    """One whose logs grow many times a second while a turn runs."""

    def mid_turn_until(self, key: SessionKey, position: int) -> int | None:
        """The log's end, if it is past `position` and no turn seems to start or end in between."""


@runtime_checkable
class SourceWithChildren(Source, Protocol):
    """One that may say `ChildOf`."""

    def is_child(self, key: SessionKey) -> bool:
        """True if a first reading would say so."""


def with_folders(sources: Mapping[str, Source]) -> dict[str, FolderSource]:
    return {name: source for name, source in sources.items() if isinstance(source, FolderSource)}
