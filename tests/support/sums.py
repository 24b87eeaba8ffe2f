"""Builds arms from session rows in one go, and compares arms."""

from exporter.core.bridge import Bridge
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
    return found
