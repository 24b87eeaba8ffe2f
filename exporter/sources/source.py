"""What an agent server's module provides."""

from collections.abc import Iterable
from typing import Protocol

from msgspec import Raw, Struct

from exporter.core.facts import Fact, SessionKey
from exporter.core.problems import Problems
from exporter.core.rules import Rules

END = 1 << 62  # a position that no session reaches
LIVE = END + 1  # the same, when another reading will follow, so this one may wait for a file

# A stamp stands for the state of a session's files: while it stays the same, nothing is new.
UNSURE = 0
MISSING = 1


class Reading(Struct, gc=False):
    facts: list[Fact]
    cursor: Raw
    position: int
    more: bool  # the budget ran out before the end
    stamp: int  # of what was read; UNSURE unless that is all there is
    modified: float
    bytes_read: int
    events_read: int


class Source(Protocol):
    """Methods raise `FileNotFoundError` for what is gone, and another `OSError` if unreadable."""

    name: str
    root: str

    def agent_folders(self, problems: Problems) -> dict[str, str]:
        """Each agent's folder of session folders."""

    def folder_name(self, session_id: str) -> str:
        """The name of the folder that a session has, given the id that its agent knows it by.

        Raises `ValueError` for an id that no session can have.
        """

    def folders(self, key: SessionKey) -> Iterable[str]:
        """The folders whose own entries change when the session does. The first is the top."""

    def probe(self, agent_folder: str, session_id: str) -> tuple[int, float]:
        """The session's stamp and modification time, found cheaply."""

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

    def why_empty(self) -> str:
        """The likely reason that the root shows no sessions."""

    def why_unassigned(self) -> str:
        """The likely reason that no session is in an experiment."""
