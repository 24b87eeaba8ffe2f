"""Sums that no arm keeps: those of a part of its sessions. The bridge builds them from rows."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Generic, TypeVar

from msgspec import structs

from exporter.core.bridge import Arm, Bridge
from exporter.core.plan import Plan
from exporter.core.session import Membership, Session
from exporter.core.snapshot import Snapshot

Label = TypeVar("Label", bound=Hashable)

_SUMMED_AT_ONCE = 10_000
_NO_SESSION = Session()


class Slices(Generic[Label]):
    """One experiment's arms, apart for each label that its sessions are given."""

    def __init__(self, plan: Plan, experiment: str, now: float) -> None:
        self._plan = plan
        self._experiment = experiment
        self._now = now
        self._bridges: defaultdict[Label, Bridge] = defaultdict(lambda: Bridge(plan))
        self._pending = 0
        self._summed: dict[Label, Snapshot] = {}

    def add(self, label: Label, agent: str, session: Session, membership: Membership) -> None:
        alone = structs.replace(session, arms={self._experiment: membership})
        self._bridges[label].add(agent, _NO_SESSION, alone, live=True)
        self._pending += 1
        if self._pending >= _SUMMED_AT_ONCE:
            self.sum_pending()

    def arms(self, agent: str) -> dict[Label, list[Arm]]:
        """For each label that the agent has a session with."""
        self.sum_pending()
        return {
            label: arms
            for label, snapshot in self._summed.items()
            if (arms := [arm for arm in snapshot.arms.values() if arm.key.agent == agent])
        }

    def sum_pending(self) -> None:
        for label, bridge in self._bridges.items():
            former = self._summed.get(label) or Snapshot(self._plan)
            self._summed[label] = former.plus(bridge.deltas(), self._now)
        self._bridges.clear()
        self._pending = 0
