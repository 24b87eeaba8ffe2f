"""What the sidecar publishes. One thread writes it, and the outputs read it."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable

from exporter.config.loader import Config
from exporter.core.problems import Dropped, Failed, Problems
from exporter.core.snapshot import Snapshot

Clock = Callable[[], float]

log = logging.getLogger("exporter")
_QUIET_SECONDS = 60
_STALLED_SECONDS = 60


class Status:
    def __init__(self, clock: Clock = time.time) -> None:
        self.clock = clock
        self.started = self.heartbeat = clock()
        self.config = Config()
        self.snapshot: Snapshot | None = None  # None until the first replay is complete
        self.is_ready = False
        self.error: str | None = None  # what keeps the fold from running
        self.is_config_valid = True
        self.notice: str | None = None  # why there is nothing to show
        self.sessions = 0
        self.unreadable_sessions = 0
        self.backlog_sessions = 0
        self.behind_since: float | None = None
        self.bytes_read = 0
        self.events_read = 0
        self.samples = 0
        self.delivered: dict[str, dict[str, int]] = {}  # by ledger id, as of its last closing
        self.on_sample_since: float | None = None  # when the oldest running call began
        self.otlp_exports = 0
        self.otlp_succeeded_at: float | None = None
        self.scraped = threading.Event()
        self.problems: Counter[Dropped | Failed] = Counter()
        self._logged: dict[Dropped | Failed, tuple[float, int]] = {}
        self._lock = threading.Lock()

    @property
    def is_healthy(self) -> bool:
        return self.age(self.heartbeat) < _STALLED_SECONDS

    @property
    def is_stuck(self) -> bool:
        return self.error is not None or not self.is_healthy

    @property
    def is_recounting(self) -> bool:
        snapshot = self.snapshot
        return snapshot is not None and snapshot.epoch < snapshot.plan.epoch

    def age(self, moment: float | None) -> float:
        return 0 if moment is None else max(self.clock() - moment, 0)

    def report(
        self, kind: Dropped | Failed, where: str, count: int = 1, *, always: bool = False
    ) -> None:
        """Counts a problem, and logs each kind once a minute or `always`. For any thread."""
        with self._lock:
            self.problems[kind] += count
            now, total = self.clock(), self.problems[kind]
            logged_at, logged = self._logged.get(kind, (float("-inf"), 0))
            if abs(now - logged_at) < _QUIET_SECONDS and not always:
                return
            self._logged[kind] = now, total
        others = f" (and {total - logged - 1:,} more)" if total - logged > 1 else ""
        level = logging.WARNING if isinstance(kind, Dropped) else logging.ERROR
        log.log(level, "%s: %s: %s%s", kind.name, kind.value, where, others)

    def report_all(self, problems: Problems) -> None:
        for kind, problem in problems.items():
            self.report(kind, problem.first, problem.count)
