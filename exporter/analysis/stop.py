"""An automatic stop, as it is stored, exported and followed by other replicas."""

from datetime import date, datetime

from msgspec import Struct


class Stop(Struct, frozen=True):
    at: datetime  # in UTC
    variant: str  # the one that was shown to be worse
    sessions: dict[str, int]  # of that variant and the control, at the time
    evidence: str  # the decision's text

    def holds_under(self, since: date | None) -> bool:
        """A later `since` leaves all of its evidence out, and so lifts it."""
        return since is None or since <= self.at.date()
