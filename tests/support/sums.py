"""Builds arms from session rows in one go, and compares arms."""

from exporter.core.bridge import Bridge
from exporter.core.buckets import ALL_DAYS
from exporter.core.session import Session


def rebuilt(plan, rows):
    """Each row is an agent and a session."""
    bridge = Bridge(plan)
    for agent, session in rows:
        bridge.add(agent, Session(), session, live=False)
    return {arm.key: arm for arm in bridge.deltas()}


def figures(arms):
    """Every total and sum that is not zero, by its place."""
    found = {}
    for key, arm in arms.items():
        for part in ("folded", "settled"):
            found |= {(key, part, name): n for name, n in getattr(arm, part).items() if n}
        for day, ratios in arm.days.items():
            found |= {(key, day, name): sums for name, sums in ratios.items() if any(sums)}
        # Which days have been merged depends on the order of events, so they are added up here.
        for day, rows in arm.buckets.rows.items() if arm.buckets else ():
            for bucket, row in rows.items():
                for name, n in row.items():
                    place = key, day == ALL_DAYS, bucket, name
                    found[place] = found.get(place, 0) + n
    return {place: figure for place, figure in found.items() if figure}
