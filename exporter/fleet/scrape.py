"""Reads a replica's last scrape from Prometheus, back into summaries.

One whole scrape is read, not the last value of each series, so nothing is picked up from a former
window, rule, label or address.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from exporter.analysis.summary import Summary
from exporter.fleet.labels import matcher, our_value, restore_ours
from exporter.fleet.prometheus_api import Prometheus
from exporter.fleet.series import NAMES, summaries_in
from exporter.outputs.analysis_metrics import HEARTBEAT
from exporter.outputs.arm_metrics import PREFIX
from exporter.outputs.inventory import INVENTORY

_CLOCK_SKEW = 3600
_ROUNDING_SECONDS = 0.02  # backends round times, and some round values too
_NAMES_AT_ONCE = 16  # keeps a query's URL under 4 KB
# These are asked for alone, as Prometheus goes over all the series again for each `or`.
_LARGE = (f"{PREFIX}analysis_bucket_sum", f"{PREFIX}analysis_moment")
_KEEP = f"keep all series that start with {PREFIX} or ab_exporter_, with their labels"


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
    names = [PREFIX + name for name in NAMES]
    exported, sums = {}, []
    for labels, value in _series_at(prometheus, [INVENTORY, *names], replica.matcher, at):
        if labels["__name__"] == INVENTORY:
            exported[our_value(labels, "family")] = value
        else:
            sums.append((labels, value))
    restore_ours((labels for labels, _ in sums), heartbeat)
    found = Counter(labels["__name__"] for labels, _ in sums)
    lost = [name for name in names if found[name] < exported.get(name, 0)]
    if not sums and (lost if exported else _may_have_arms(prometheus, heartbeat, at)):
        raise Unreadable(f"Prometheus has its heartbeat but not its sums; {_KEEP}")
    if lost:
        raise Unreadable(f"series are missing from {lost[0]}; {_KEEP}")
    try:
        return summaries_in(sums)
    except (LookupError, ValueError):
        raise Unreadable(f"series are missing; {_KEEP}") from None


def _may_have_arms(prometheus: Prometheus, heartbeat: Mapping[str, str], at: float) -> bool:
    """For a replica with no inventory, as 0.1.0 has none."""
    target = ",".join(matcher(heartbeat, name) for name in ("job", "instance"))
    arms = [value for _, value in _series_at(prometheus, ["ab_exporter_arms"], target, at)]
    return not arms or any(arms)


def _series_at(
    prometheus: Prometheus, names: Sequence[str], matchers: str, at: float
) -> Iterator[tuple[dict[str, str], float]]:
    """Each name is spelt out, as some backends refuse a regex on `__name__`."""

    def last(name: str) -> str:
        return f"last_over_time({name}{{{matchers}}}[{2000 * _ROUNDING_SECONDS:.0f}ms])"

    def marked(name: str) -> str:
        """`or` would drop a series that differs from another by its name alone."""
        return f'label_replace({last(name)},"ab_series","{name}","","")'

    small = [name for name in names if name not in _LARGE]
    groups = [small[n : n + _NAMES_AT_ONCE] for n in range(0, len(small), _NAMES_AT_ONCE)]
    for group in (*groups, *([name] for name in names if name in _LARGE)):
        query = " or ".join(map(marked, group)) if group[1:] else last(group[0])
        for series in prometheus.query(query, at + _ROUNDING_SECONDS):
            series.metric["__name__"] = series.metric.pop("ab_series", group[0])
            yield series.metric, float(series.value[1])
