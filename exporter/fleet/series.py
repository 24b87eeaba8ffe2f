"""Turns the series of one scrape back into summaries."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date

from msgspec import convert, json

from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.periods import day_of
from exporter.analysis.summary import Summary, Totals
from exporter.core.counters import COUNTERS, NANO, TOOL_ERROR
from exporter.core.metrics import CUSTOM_METRIC, Thresholds, built_in_ratios
from exporter.core.sums import Sums
from exporter.core.users import BUCKETS
from exporter.outputs.analysis_metrics import GAUGES
from exporter.outputs.arm_metrics import PREFIX
from exporter.outputs.families import COLUMN_LABEL
from exporter.outputs.terms import CUSTOM_TERMS, outcome_in, ratios_in

NAMES = (
    *GAUGES,
    *(series.name for series in COUNTERS.values()),
    *("sessions_total", "sessions_skipped_total", "tool_errors_by_tool_total"),
    *("custom_total", "custom_negative_total", "variant_info"),
)
_IN_EVERY_ARM = ("sessions_total", "analysis_sessions")


def summaries_in(scrape: Iterable[tuple[dict[str, str], float]]) -> list[Summary]:
    """Takes each series' labels and value. Raises LookupError or ValueError if some are missing."""
    experiments: defaultdict[tuple[str, str], _Values] = defaultdict(_Values)
    for labels, value in scrape:
        experiments[labels.get("agent", ""), labels.get("experiment", "")].add(labels, value)
    return [_summary(*key, values) for key, values in experiments.items()]


class _Values:
    """One experiment's part of a scrape."""

    def __init__(self) -> None:
        self._series: defaultdict[tuple[str, str], list[tuple[dict[str, str], float]]]
        self._series = defaultdict(list)

    def add(self, labels: dict[str, str], value: float) -> None:
        name = labels["__name__"].removeprefix(PREFIX)
        # Also under no variant, as a pod's label may put one on a whole experiment's series.
        self._series[name, ""].append((labels, value))
        if variant := labels.get("variant"):
            self._series[name, variant].append((labels, value))

    def variants(self) -> list[str]:
        return sorted({labels["variant"] for name in _IN_EVERY_ARM for labels, _ in self.all(name)})

    def all(self, name: str, variant: str = "") -> list[tuple[dict[str, str], float]]:
        return self._series.get((name, variant), [])

    def one(self, name: str, variant: str = "") -> float:
        return self.all(name, variant)[0][1]

    def by(self, label: str, name: str, variant: str) -> dict[str, float]:
        return {labels[label]: value for labels, value in self.all(name, variant)}


def _summary(agent: str, name: str, values: _Values) -> Summary:
    variants = values.variants()
    options: dict[str, object] = {**values.all("analysis_info")[0][0]}
    for option in options.keys() & {"metrics", "better", "outcomes", "decision", "stop"}:
        options[option] = json.decode(str(options[option]))
    shares = {key: share for key in variants for _, share in values.all("variant_share", key)}
    rules = {
        labels["name"]: (labels["fingerprint"], *labels.get("same_as", "").split())
        for key in variants
        for labels, _ in values.all("analysis_custom_moment", key)
    }
    design = convert(options | {"shares": shares or None}, Design, strict=False)
    thresholds = Thresholds(slow_turn_seconds=design.slow_turn_seconds)
    return Summary(
        agent,
        name,
        design,
        rules,
        skipped=round(values.one("sessions_skipped_total")),
        totals={key: _totals(values, key) for key in variants},
        sums={key: _sums(values, key, list(rules), thresholds) for key in variants},
    )


def _totals(values: _Values, variant: str) -> Totals:
    counts = {
        key: round(value * series.scale)
        for key, series in COUNTERS.items()
        for _, value in values.all(series.name, variant)  # another release may lack some
    }
    counts["sessions"] = round(values.one("sessions_total", variant))
    for tool, errors in values.by("tool", "tool_errors_by_tool_total", variant).items():
        counts[TOOL_ERROR + tool] = round(errors)
    custom = values.by("name", "custom_total", variant)
    for name, negative in values.by("name", "custom_negative_total", variant).items():
        custom[name] -= negative
    label = values.all("variant_info", variant)[0][0]["label"]
    sums = values.by("name", "outcome_sum", variant)
    outcomes = {
        name: (round(sessions), round(sums[name] * NANO))
        for name, sessions in values.by("name", "outcome_sessions", variant).items()
        if sessions
    }
    return Totals(counts, custom, None if label == variant else label, outcomes)


def _sums(values: _Values, variant: str, rules: list[str], thresholds: Thresholds) -> ArmSums:
    terms = {term: round(n) for term, n in values.by("term", "analysis_moment", variant).items()}
    sessions = round(values.one("analysis_sessions", variant))
    ratios = ratios_in(terms, sessions, (ratio.name for ratio in built_in_ratios(thresholds)))
    of_rules = {
        (labels["name"], labels["term"]): round(value)
        for labels, value in values.all("analysis_custom_moment", variant)
    }
    for name in rules:
        ratios[CUSTOM_METRIC + name] = Sums.per_session(*(of_rules[name, t] for t in CUSTOM_TERMS))
    assigned = {
        (day_of(date.fromisoformat(labels["first"])), int(labels["days"])): round(sessions)
        for labels, sessions in values.all("analysis_period_sessions", variant)
    }
    if sum(assigned.values()) != sessions or not terms:
        raise LookupError
    of_outcomes: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for labels, value in values.all("analysis_outcome_moment", variant):
        of_outcomes[labels["name"]][labels["term"]] = round(value)
    outcomes = {name: outcome_in(found) for name, found in of_outcomes.items()}
    columns: defaultdict[str, list[int]] = defaultdict(lambda: [0] * BUCKETS)
    for labels, value in values.all("analysis_bucket_sum", variant):
        columns[labels["term"]][int(labels[COLUMN_LABEL])] = round(value)
    return ArmSums(sessions, ratios, assigned, outcomes, dict(columns) or None)
