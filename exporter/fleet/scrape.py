"""Reads a replica's last scrape from Prometheus, back into summaries.

One whole scrape is read, not the last value of each series, so nothing is picked up from a former
window, rule, label or address.
"""

from typing import NamedTuple

from msgspec import json

from exporter.analysis.summary import Summary
from exporter.fleet.prometheus_api import Prometheus
from exporter.fleet.series import NAMES, summaries_in
from exporter.outputs.analysis_metrics import HEARTBEAT
from exporter.outputs.arm_metrics import PREFIX

_CLOCK_SKEW = 3600


class Replica(NamedTuple):
    seen: float  # by its own clock
    name: str
    ledger: str


class Unreadable(Exception):
    """Prometheus answered, but not with a whole scrape."""


def read_replica(prometheus: Prometheus, replica: Replica) -> list[Summary]:
    ledger = f"ledger={json.encode(replica.ledger).decode()}"
    around = f"{HEARTBEAT}{{{ledger}}}[{2 * _CLOCK_SKEW}s]"
    beats = prometheus.query(around, replica.seen + _CLOCK_SKEW)
    moments = sorted({at for beat in beats for at, _ in beat.values}, reverse=True)
    problem = "its clock is over an hour from Prometheus's; set it right"
    for at in moments[:2]:  # over remote write, the very last scrape may still be arriving
        selector = f'{{__name__=~"{PREFIX}({"|".join(NAMES)})",{ledger}}}[1s]'
        last = ((series.metric, *series.values[-1]) for series in prometheus.query(selector, at))
        try:
            return summaries_in(
                (labels, float(value)) for labels, when, value in last if when == at
            )
        except (LookupError, ValueError):
            problem = f"series are missing; keep all that start with {PREFIX}, with their labels"
    raise Unreadable(problem)
