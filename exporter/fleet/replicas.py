"""Which replicas a fleet has had, and what each last reported."""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from typing import NamedTuple

from exporter.analysis.periods import date_of
from exporter.analysis.summary import Summary
from exporter.core.bridge import DAY
from exporter.core.snapshot import MAX_DAYS
from exporter.errors import UserError
from exporter.fleet.prometheus_api import Prometheus, QueryResult
from exporter.fleet.scrape import Replica, Unreadable, read_replica
from exporter.outputs.analysis_metrics import HEARTBEAT
from exporter.outputs.arm_metrics import LIVE

_PLACES = ("cluster", "namespace", "job")  # a pod's name is unique only within these
_QUERIES_AT_ONCE = 4
_SEARCH_SECONDS = 3600


class Reports(NamedTuple):
    summaries: dict[Replica, list[Summary]]  # the latest seen first
    unreadable: list[str]
    forgotten_before: date | None  # set if sidecars ran before the oldest that Prometheus holds


class Replicas:
    """Weeks of scrapes are slow to search, and a stopped replica never changes: both are kept."""

    def __init__(self, url: str, clock: Callable[[], float] = time.time) -> None:
        self.url = url
        self._clock = clock
        self._searched = float("-inf")
        self._old_beats: list[QueryResult] = []
        self._forgotten_before: date | None = None
        self._summaries: dict[Replica, list[Summary]] = {}

    def reports(self, timeout: float) -> Reports:
        prometheus = Prometheus(self.url, timeout)
        replicas = newest_ledgers(self._beats(prometheus))
        if not replicas:
            raise UserError(
                f"{prometheus.name} has no {HEARTBEAT}{prometheus.selector} series; check that it "
                "scrapes the sidecars, and that they are ready"
            )
        # Filled as it goes, so that a fleet too large for one timeout is read over several.
        self._summaries = known = {r: self._summaries[r] for r in replicas if r in self._summaries}

        def read(replica: Replica) -> str | None:
            try:
                known[replica] = read_replica(prometheus, replica)
            except Unreadable as error:
                return f"replica {replica.name!r} cannot be read: {error}"
            return None

        with ThreadPoolExecutor(_QUERIES_AT_ONCE) as pool:
            unreadable = list(filter(None, pool.map(read, [r for r in replicas if r not in known])))
        if not known:
            raise UserError(f"in {prometheus.name}, {unreadable[0]}")
        summaries = {replica: known[replica] for replica in replicas if replica in known}
        return Reports(summaries, unreadable, self._forgotten_before)

    def _beats(self, prometheus: Prometheus) -> list[QueryResult]:
        beats = HEARTBEAT + prometheus.selector
        if abs(self._clock() - self._searched) < _SEARCH_SECONDS:
            recent = prometheus.query(f"last_over_time({beats}[{2 * _SEARCH_SECONDS}s])")
            return self._old_beats + recent
        self._old_beats = prometheus.query(f"last_over_time({beats}[{MAX_DAYS}d])")
        if self._old_beats:
            first = prometheus.query(f"min by (created) (min_over_time({beats}[{MAX_DAYS}d]))")
            self._forgotten_before, self._searched = _forgotten_before(first), self._clock()
        return self._old_beats


def newest_ledgers(beats: Iterable[QueryResult]) -> list[Replica]:
    """Each replica with its newest ledger, the latest seen first."""
    replicas, known = [], set[object]()
    for beat in sorted(beats, key=lambda beat: float(beat.value[1]), reverse=True):
        name, ledger = beat.metric.get("sidecar", ""), beat.metric.get("ledger", "")
        # A ledger can also outlive a hostname, so either one marks a replica as known.
        marks = {(name, *map(beat.metric.get, _PLACES)), ledger.removesuffix(LIVE)}
        if not marks & known:
            replicas.append(Replica(float(beat.value[1]), name, ledger))
        known |= marks
    return replicas


def _forgotten_before(first_beats: list[QueryResult]) -> date | None:
    day = min((int(float(beat.value[1]) // DAY) for beat in first_beats), default=0)
    created = filter(None, (beat.metric.get("created") for beat in first_beats))
    # A day's grace, for a first replay that ran past midnight.
    return date_of(day) if any(when < str(date_of(day - 1)) for when in created) else None
