"""Reads a replica's last scrape from Prometheus, back into tallies.

One whole scrape is read, not the last value of each series, so nothing is picked up from a former
window, rule, label or address.
"""

from collections import defaultdict
from datetime import date
from typing import NamedTuple

from msgspec import convert, json

from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.measures import CUSTOM_TERMS
from exporter.analysis.periods import day_of
from exporter.analysis.summary import Tally, Totals
from exporter.core.metrics import METRICS, TOOL_ERROR
from exporter.core.moments import TERMS
from exporter.fleet.prometheus_api import Prometheus
from exporter.outputs.analysis_metrics import GAUGES, HEARTBEAT
from exporter.outputs.arm_metrics import PREFIX

_CLOCK_SKEW = 3600
_NAMES = (
    *GAUGES,
    *(series.name for series in METRICS.values()),
    *("sessions_total", "sessions_skipped_total", "tool_errors_by_tool_total"),
    *("custom_total", "custom_negative_total", "variant_info"),
)


class Replica(NamedTuple):
    seen: float  # by its own clock
    name: str
    ledger: str


class Unreadable(Exception):
    """Prometheus answered, but not with a whole scrape."""


def read_replica(prometheus: Prometheus, replica: Replica) -> list[Tally]:
    ledger = f"ledger={json.encode(replica.ledger).decode()}"
    around = f"{HEARTBEAT}{{{ledger}}}[{2 * _CLOCK_SKEW}s]"
    beats = prometheus.query(around, replica.seen + _CLOCK_SKEW)
    moments = sorted({at for beat in beats for at, _ in beat.values}, reverse=True)
    problem = "its clock is over an hour from Prometheus's; set it right"
    for at in moments[:2]:  # over remote write, the very last scrape may still be arriving
        experiments: defaultdict[tuple[str, str], _Values] = defaultdict(_Values)
        selector = f'{{__name__=~"{PREFIX}({"|".join(_NAMES)})",{ledger}}}[1s]'
        for series in prometheus.query(selector, at):
            labels, (when, value) = series.metric, series.values[-1]
            if when == at:
                key = labels.get("agent", ""), labels.get("experiment", "")
                experiments[key].add(labels, float(value))
        try:
            return [_tally(*key, values) for key, values in experiments.items()]
        except (LookupError, ValueError):
            problem = f"series are missing; keep all that start with {PREFIX}, with their labels"
    raise Unreadable(problem)


class _Values:
    """One experiment's part of a scrape."""

    def __init__(self) -> None:
        self._series: defaultdict[tuple[str, str], list[tuple[dict[str, str], float]]]
        self._series = defaultdict(list)

    def add(self, labels: dict[str, str], value: float) -> None:
        name = labels["__name__"].removeprefix(PREFIX)
        self._series[name, labels.get("variant", "")].append((labels, value))

    def variants(self) -> list[str]:
        return sorted({variant for _, variant in self._series if variant})

    def all(self, name: str, variant: str = "") -> list[tuple[dict[str, str], float]]:
        return self._series.get((name, variant), [])

    def one(self, name: str, variant: str = "") -> float:
        return self.all(name, variant)[0][1]

    def by(self, label: str, name: str, variant: str) -> dict[str, float]:
        return {labels[label]: value for labels, value in self.all(name, variant)}


def _tally(agent: str, name: str, values: _Values) -> Tally:
    variants = values.variants()
    options: dict[str, object] = {**values.all("analysis_info")[0][0]}
    if "metrics" in options:
        options["metrics"] = json.decode(str(options["metrics"]))
    shares = {key: share for key in variants for _, share in values.all("variant_share", key)}
    rules = {
        labels["name"]: labels["fingerprint"]
        for key in variants
        for labels, _ in values.all("analysis_custom_moment", key)
    }
    return Tally(
        agent,
        name,
        convert(options | {"shares": shares or None}, Design, strict=False),
        rules,
        skipped=round(values.one("sessions_skipped_total")),
        totals={key: _totals(values, key) for key in variants},
        sums={key: _sums(values, key, list(rules)) for key in variants},
    )


def _totals(values: _Values, variant: str) -> Totals:
    counts = {key: round(values.one(s.name, variant) * s.scale) for key, s in METRICS.items()}
    counts["sessions"] = round(values.one("sessions_total", variant))
    for tool, errors in values.by("tool", "tool_errors_by_tool_total", variant).items():
        counts[TOOL_ERROR + tool] = round(errors)
    custom = values.by("name", "custom_total", variant)
    for name, negative in values.by("name", "custom_negative_total", variant).items():
        custom[name] -= negative
    label = values.all("variant_info", variant)[0][0]["label"]
    return Totals(counts, custom, None if label == variant else label)


def _sums(values: _Values, variant: str, rules: list[str]) -> ArmSums:
    found = values.by("term", "analysis_moment", variant)
    moments = {term: round(found[term]) for term in TERMS}
    moments["sessions"] = round(values.one("analysis_sessions", variant))
    of_rules = {
        (labels["name"], labels["term"]): round(value)
        for labels, value in values.all("analysis_custom_moment", variant)
    }
    custom = {name: {term: of_rules[name, term] for term in CUSTOM_TERMS} for name in rules}
    assigned = {
        (day_of(date.fromisoformat(labels["first"])), int(labels["days"])): round(sessions)
        for labels, sessions in values.all("analysis_period_sessions", variant)
    }
    if sum(assigned.values()) != moments["sessions"]:
        raise LookupError
    return ArmSums(moments, custom, assigned)
