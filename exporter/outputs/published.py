"""What the sidecar shows to a scrape, an OTLP export or a request."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import Struct

from exporter.analysis.decision import Status
from exporter.config.loader import Config
from exporter.config.split_guard import is_set_aside
from exporter.core.bridge import ArmKey
from exporter.core.problems import Dropped, Failed
from exporter.core.snapshot import Snapshot

_STALLED_SECONDS = 60


@dataclass
class Health:
    """How the counting is going. Only the main thread writes it."""

    started: float
    heartbeat: float  # when the main thread last showed that it is running
    is_ready: bool = False
    error: str | None = None  # what keeps the fold from running
    is_config_valid: bool = True
    notice: str | None = None  # why there is nothing to show
    sessions: int = 0
    unreadable_sessions: int = 0
    unreadable_roots: int = 0
    backlog_sessions: int = 0
    behind_since: float | None = None
    bytes_read: int = 0
    events_read: int = 0
    samples: int = 0
    volume_bytes: int = 0
    volume_free_bytes: int = 0
    on_sample_since: float | None = None  # when the oldest running call began


class Published(Struct, frozen=True):
    """A copy, taken at `now`, that its reader has to itself."""

    now: float
    config: Config
    snapshot: Snapshot | None  # None until the first replay is complete
    health: Health
    problems: Counter[Dropped | Failed]
    fleet_decisions: Mapping[ArmKey, Status] = {}  # only for a scrape or an export

    @property
    def is_healthy(self) -> bool:
        return self.age(self.health.heartbeat) < _STALLED_SECONDS

    @property
    def is_stuck(self) -> bool:
        return self.health.error is not None or not self.is_healthy

    @property
    def is_recounting(self) -> bool:
        snapshot = self.snapshot
        return snapshot is not None and bool(snapshot.plan.recounted)

    @property
    def set_aside(self) -> int:
        """How many rules and splits have hung, and are not run."""
        splits = sum(is_set_aside(e.split) for e in self.config.declared.experiments.values())
        return splits + (len(self.snapshot.plan.set_aside) if self.snapshot else 0)

    @property
    def dropped(self) -> dict[Dropped, int]:
        """What the totals lack, as the ledger has tallied it. Other kinds count since the start."""
        stored = self.snapshot.dropped if self.snapshot else {}
        counts = {kind: stored.get(kind.name, self.problems[kind]) for kind in Dropped}
        return {kind: count for kind, count in counts.items() if count}

    def age(self, moment: float | None) -> float:
        return 0 if moment is None else max(self.now - moment, 0)
