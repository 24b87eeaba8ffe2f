"""Counts and logs what goes wrong, without flooding the log."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable

from exporter.core.problems import Dropped, Failed, Problems

Clock = Callable[[], float]

log = logging.getLogger("exporter")
_QUIET_SECONDS = 60


class ProblemLog:
    """Any thread may use it."""

    def __init__(self, clock: Clock = time.time) -> None:
        self._clock = clock
        self._counts: Counter[Dropped | Failed] = Counter()
        self._logged: dict[Dropped | Failed, tuple[float, int]] = {}  # when, and the count then
        self._lock = threading.Lock()

    def counts(self) -> Counter[Dropped | Failed]:
        with self._lock:
            return self._counts.copy()

    def report(
        self, kind: Dropped | Failed, where: str, count: int = 1, *, always: bool = False
    ) -> None:
        """Counts a problem. Each kind is logged once a minute, unless `always` is set."""
        with self._lock:
            self._counts[kind] += count
            now, total = self._clock(), self._counts[kind]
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
