"""Says why there is nothing to show."""

from collections.abc import Mapping

from exporter.core.snapshot import Snapshot
from exporter.sources.listing import why_no_sessions
from exporter.sources.source import Source


def why_silent(
    sources: Mapping[str, Source], snapshot: Snapshot, found: set[str], has_read: bool
) -> str | None:
    """`found` names the sources that have sessions on disk."""
    if empty := [source for name, source in sources.items() if name not in found]:
        return "; ".join(map(why_no_sessions, empty))
    if snapshot.arms:
        return None
    if not has_read:
        return "there are session folders, but no event could be read from them"
    causes = "; ".join(source.why_unassigned() for source in sources.values())
    return f"no session is in an experiment: {causes}"
