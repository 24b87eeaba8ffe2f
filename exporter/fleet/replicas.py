"""Which replicas a fleet has had, and what each last reported."""

import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from datetime import date
from typing import NamedTuple

from exporter.analysis.periods import date_of
from exporter.core.bridge import DAY
from exporter.core.snapshot import MAX_DAYS
from exporter.errors import UserError
from exporter.fleet.labels import matcher, our_name, our_value
from exporter.fleet.prometheus_api import Prometheus, QueryResult
from exporter.fleet.scrape import Replica, Scrape, Unreadable, read_replica
from exporter.outputs.analysis_metrics import HEARTBEAT
from exporter.outputs.arm_metrics import LIVE

# A pod's name is unique only within these. VictoriaMetrics makes no `job` of OTLP's attributes.
_PLACES = (
    *("cluster", "namespace", "job"),
    *("service.namespace", "service.name", "service_namespace", "service_name"),
)
_QUERIES_AT_ONCE = 4
_SEARCH_SECONDS = 3600
_MONTH_DAYS = 30  # a managed Prometheus may refuse a query over more than 32 days


class Reports(NamedTuple):
    scrapes: dict[Replica, Scrape]  # the latest seen first
    unreadable: dict[Replica, str]  # and why
    forgotten_before: date | None  # set if sidecars ran before the oldest that Prometheus holds


class Replicas:
    """Months of scrapes are slow to search, and a stopped replica never changes: both are kept.

    They are kept as they arrive, so a fleet too large for one timeout is read over several.
    """

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.url = url
        self.headers = headers or {}
        self._clock = clock
        self._searched = float("-inf")
        self._beats_by_month: dict[int, list[QueryResult]] = {}  # by how many days ago it ended
        self._first_beat: float | None = None
        self._scrapes: dict[Replica, Scrape] = {}

    def reports(self, timeout: float) -> Reports:
        prometheus = Prometheus(self.url, timeout, self.headers)

        problems: dict[Replica, str] = {}

        def read(replica: Replica) -> None:
            try:
                known[replica] = read_replica(prometheus, replica)
            except Unreadable as error:
                problems[replica] = str(error)

        with ThreadPoolExecutor(_QUERIES_AT_ONCE) as pool:
            beats = self._beats(prometheus, pool)
            replicas = newest_ledgers(beats)
            self._scrapes = known = {r: self._scrapes[r] for r in replicas if r in self._scrapes}
            list(pool.map(read, [r for r in replicas if r not in known]))
        if not known:
            name, why = replicas[0].name, problems[replicas[0]]
            raise UserError(f"in {prometheus.name}, replica {name!r} cannot be read: {why}")
        scrapes = {r: known[r] for r in replicas if r in known}
        unreadable = {r: problems[r] for r in replicas if r in problems}
        return Reports(scrapes, unreadable, self._forgotten_before(beats))

    def _beats(self, prometheus: Prometheus, pool: Executor) -> list[QueryResult]:
        """The last value of every heartbeat series."""
        beats = HEARTBEAT + prometheus.selector
        recent = prometheus.query(f"last_over_time({beats}[{2 * _SEARCH_SECONDS}s])")
        if abs(self._clock() - self._searched) >= _SEARCH_SECONDS:
            self._searched, self._beats_by_month, self._first_beat = self._clock(), {}, None
        months = self._beats_by_month

        def search(days_ago: int) -> None:
            months[days_ago] = prometheus.query(f"last_over_time({beats}{_month(days_ago)})")

        list(pool.map(search, [n for n in range(0, MAX_DAYS, _MONTH_DAYS) if n not in months]))
        found = [*recent, *(beat for month in months.values() for beat in month)]
        if not found:
            raise UserError(
                f"{prometheus.name} has no {beats} series; check that it scrapes the sidecars, "
                "and that they are ready"
            )
        if self._first_beat is None:
            oldest = max((days_ago for days_ago in months if months[days_ago]), default=0)
            first = prometheus.query(f"min(min_over_time({beats}{_month(oldest)}))")
            self._first_beat = float(first[0].value[1]) if first else 0
        return found

    def _forgotten_before(self, beats: Iterable[QueryResult]) -> date | None:
        day = int((self._first_beat or 0) // DAY)
        created = filter(None, (our_value(beat.metric, "created") for beat in beats))
        # A day's grace, for a first replay that ran past midnight.
        return date_of(day) if any(when < str(date_of(day - 1)) for when in created) else None


def _month(days_ago: int) -> str:
    """A day longer than the step between months, as they are not all searched at one moment."""
    return f"[{_MONTH_DAYS + 1}d]" + (f" offset {days_ago}d" if days_ago else "")


def newest_ledgers(beats: Iterable[QueryResult]) -> list[Replica]:
    """Each replica with its newest ledger, the latest seen first."""
    replicas, known = [], set[object]()
    for beat in sorted(beats, key=lambda beat: float(beat.value[1]), reverse=True):
        labels = beat.metric
        name, ledger = our_value(labels, "sidecar"), our_value(labels, "ledger")
        # A ledger can also outlive a hostname, so either one marks a replica as known.
        marks = {(name, *map(labels.get, _PLACES)), ledger.removesuffix(LIVE)}
        if not marks & known:
            its_series = matcher(labels, our_name(labels, "ledger"))
            replicas.append(Replica(float(beat.value[1]), name, ledger, its_series))
        known |= marks
    return replicas
