"""Reads a replica's last scrape from Prometheus, back into summaries.

One whole scrape is read, not the last value of each series, so nothing is picked up from a former
window, rule, label or address.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from exporter.analysis.summary import Summary
from exporter.fleet.labels import as_exported, matcher
from exporter.fleet.prometheus_api import Prometheus
from exporter.fleet.series import NAMES, summaries_in
from exporter.outputs.analysis_metrics import HEARTBEAT
from exporter.outputs.arm_metrics import PREFIX

ANALYSED_ARMS = "ab_exporter_analysed_arms"
_CLOCK_SKEW = 3600
_ROUNDING_SECONDS = 0.02  # backends round times, and some round values too
_NAMES_AT_ONCE = 16  # keeps a query's URL under 4 KB
_MISSING = f"keep all series that start with {PREFIX} or ab_exporter_, with their labels"


class Replica(NamedTuple):
    seen: float  # by its own clock
    name: str
    ledger: str
    matcher: str  # selects its ledger's series


class Scrape(NamedTuple):
    at: float  # by Prometheus's clock
    summaries: list[Summary]


class Unreadable(Exception):
    """Prometheus answered, but not with a whole scrape."""


def read_replica(prometheus: Prometheus, replica: Replica) -> Scrape:
    around = f"{HEARTBEAT}{{{replica.matcher}}}[{2 * _CLOCK_SKEW}s]"
    # None later than the one seen: VictoriaMetrics lists its last 30 s here, but not in a function.
    beats = {
        at: beat.metric
        for beat in prometheus.query(around, replica.seen + _CLOCK_SKEW)
        for at, clock in beat.values
        if float(clock) <= replica.seen + _ROUNDING_SECONDS
    }
    problem = Unreadable("its clock is over an hour from Prometheus's; set it right")
    for at in sorted(beats, reverse=True)[:2]:  # the very last scrape may still be arriving
        try:
            return Scrape(at, _summaries(prometheus, replica, beats[at], at))
        except Unreadable as error:
            problem = error
    raise problem


def _summaries(
    prometheus: Prometheus, replica: Replica, heartbeat: Mapping[str, str], at: float
) -> list[Summary]:
    names = [ANALYSED_ARMS, *(PREFIX + name for name in NAMES)]
    arms, sums = None, []
    for labels, value in _series_at(prometheus, names, replica.matcher, at):
        if labels["__name__"] == ANALYSED_ARMS:
            arms = value
        else:
            sums.append((as_exported(labels, heartbeat), value))
    if not sums and arms is None:  # 0.1.0 has no such count, but tells whether it had a session
        target = ",".join(matcher(heartbeat, name) for name in ("job", "instance"))
        found = _series_at(prometheus, ["ab_exporter_arms"], target, at)
        arms = max((value for _, value in found), default=None)
    if not sums and arms != 0:
        raise Unreadable(f"Prometheus has its heartbeat but not its sums; {_MISSING}")
    try:
        summaries = summaries_in(sums)
        if sum(len(summary.sums) for summary in summaries) < (arms or 0):
            raise LookupError
    except (LookupError, ValueError):
        raise Unreadable(f"series are missing; {_MISSING}") from None
    return summaries


def _series_at(
    prometheus: Prometheus, names: Sequence[str], matchers: str, at: float
) -> Iterator[tuple[dict[str, str], float]]:
    """Each name is spelt out, as some backends refuse a regex on `__name__`."""

    def one(name: str) -> str:
        last = f"last_over_time({name}{{{matchers}}}[{2000 * _ROUNDING_SECONDS:.0f}ms])"
        # `or` would drop a series that differs from another by its name alone.
        return f'label_replace({last},"ab_series","{name}","","")'

    for first in range(0, len(names), _NAMES_AT_ONCE):
        query = " or ".join(map(one, names[first : first + _NAMES_AT_ONCE]))
        for series in prometheus.query(query, at + _ROUNDING_SECONDS):
            name = series.metric.pop("ab_series")
            yield series.metric | {"__name__": name}, float(series.value[1])
