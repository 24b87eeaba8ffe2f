"""The `agent_ab_` series."""

from collections.abc import Iterator

from exporter.core.bridge import Arm, ArmKey
from exporter.core.counters import (
    COUNTERS,
    DURATION_KEYS,
    MICRO,
    NANO,
    TOOL_ERROR,
    TOOL_RESULT,
    Series,
    by_name,
    scaled,
)
from exporter.core.counts import subtract
from exporter.core.rules import rule_keys, sessions_key
from exporter.core.snapshot import Snapshot
from exporter.outputs.families import Family, Point

PREFIX = "agent_ab_"
LIVE = "-live"
_SERIES = (
    Series("sessions_total", "Sessions assigned to the arm."),
    Series("sessions_skipped_total", "Sessions that the experiment skipped."),
    *COUNTERS.values(),
    Series("tool_errors_by_tool_total", "Tool errors, for the first 100 tools and `other`."),
    Series("custom_total", "The positive values that a derive rule gave."),
    Series("custom_negative_total", "The negative values that a derive rule gave, unsigned."),
    Series("custom_sessions_total", "Sessions that were read under this revision of the rule."),
    Series("variant_info", "A variant's label.", "gauge"),
)


def arm_families(snapshot: Snapshot, *, with_history: bool) -> list[Family]:
    families = {s.name: Family(PREFIX + s.name, s.kind, s.help) for s in _SERIES}
    families["turn_duration_seconds"] = Family(
        PREFIX + "turn_duration_seconds", "histogram", "The time from a turn's start to its end."
    )
    for (_, experiment), arms in snapshot.experiments().items():
        if experiment not in snapshot.plan.retired:
            for arm in arms.values():
                for name, point in _points(snapshot, arm, with_history):
                    families[name].points.append(point)
    return [family for family in families.values() if family.points]


def ledger_label(snapshot: Snapshot, with_history: bool) -> str:
    # Other totals must be other series, or a change of `history` would read as traffic.
    return snapshot.ledger if with_history else snapshot.ledger + LIVE


def arm_labels(key: ArmKey, ledger: str) -> dict[str, str]:
    return {name: value for name, value in (*key._asdict().items(), ("ledger", ledger)) if value}


def _points(snapshot: Snapshot, arm: Arm, with_history: bool) -> Iterator[tuple[str, Point]]:
    _, experiment, variant = arm.key
    labels = arm_labels(arm.key, ledger_label(snapshot, with_history))
    counts = subtract(arm.settled, arm.late if with_history else arm.history)
    started = arm.started if with_history else max(arm.started, snapshot.created)

    def point(key: str, scale: int = 1, **more: str) -> Point:
        return Point(labels | more if more else labels, scaled(counts.get(key, 0), scale), started)

    if variant is None:
        yield "sessions_skipped_total", point("sessions")
        return
    yield "sessions_total", point("sessions")
    for key, series in COUNTERS.items():
        is_gauge = series.kind == "gauge"
        yield (
            series.name,
            Point(labels, arm.settled.get(key, 0)) if is_gauge else point(key, series.scale),
        )
    duration = point("wallTimeMs", MICRO)
    duration.buckets = tuple(counts.get(key, 0) for key in DURATION_KEYS)
    yield "turn_duration_seconds", duration
    # A tool's series exists at 0 from its first call, so that `increase()` sees its first error.
    for tool in by_name(TOOL_RESULT, arm.folded) | by_name(TOOL_ERROR, counts):
        yield "tool_errors_by_tool_total", point(TOOL_ERROR + tool, tool=tool)
    for rule in snapshot.plan.complete_rules_of(experiment):
        which = {"name": rule.name, "revision": str(rule.revision)}
        positive, negative = rule_keys(rule.id)
        yield "custom_total", point(positive, NANO, **which)
        yield "custom_sessions_total", point(sessions_key(rule.id), 1, **which)
        if negative in counts:
            yield "custom_negative_total", point(negative, NANO, **which)
    label = snapshot.plan.declared.get(experiment, {}).get(variant) or variant
    yield "variant_info", Point(labels | {"label": label}, 1)
