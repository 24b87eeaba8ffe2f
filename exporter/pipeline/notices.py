"""Says why there is nothing to show."""

from collections import Counter
from collections.abc import Mapping

from exporter.core.snapshot import Snapshot
from exporter.sources.listing import why_no_sessions
from exporter.sources.source import FolderSource

_MANY_SESSIONS = 3  # fewer may well be waiting for their first turn


def why_silent(
    sources: Mapping[str, FolderSource], snapshot: Snapshot, found: set[str], has_read: bool
) -> str | None:
    """`found` names the sources that have sessions on disk."""
    if not sources:
        return None
    if empty := [source for name, source in sources.items() if name not in found]:
        return "; ".join(map(why_no_sessions, empty))
    if snapshot.arms:
        return _why_no_turns(snapshot)
    if not has_read:
        return "there are session folders, but no event could be read from them"
    causes = "; ".join(source.why_unassigned() for source in sources.values())
    return f"no session is in an experiment: {causes}"


def _why_no_turns(snapshot: Snapshot) -> str | None:
    sessions = Counter[str]()
    for key, arm in snapshot.arms.items():
        if arm.settled.get("turns") or arm.settled.get("openTurns"):
            return None
        if key.variant is not None:
            sessions[key.experiment] += arm.settled.get("sessions", 0)
    if max(sessions.values(), default=0) < _MANY_SESSIONS:
        return None
    return (
        "no session has begun a turn since it was assigned. An arm counts only what follows its "
        "assignment, so if the agent logs the assignment after the turn, log it before"
    )
