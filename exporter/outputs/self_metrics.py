"""The `ab_exporter_` series: how the exporter itself is doing."""

from exporter.analysis.summary import summaries
from exporter.core.problems import Dropped, Failed
from exporter.outputs.analysis_metrics import analysis_families
from exporter.outputs.arm_metrics import arm_families, ledger_label
from exporter.outputs.decision_metrics import decision_families
from exporter.outputs.families import Family, Kind, Point
from exporter.outputs.inventory import inventory
from exporter.outputs.published import Published
from exporter.version import __version__


def all_families(state: Published) -> list[Family]:
    if (snapshot := state.snapshot) is None:
        return self_families(state)
    with_history = state.config.settings.history == "include"
    ledger = ledger_label(snapshot, with_history)
    counted = arm_families(snapshot, with_history=with_history)
    found = summaries(snapshot, state.config.declared.designs, state.now)
    running = [summary for summary in found if summary.name not in snapshot.plan.retired]
    counted += analysis_families(running, snapshot, state.config, state.now)
    return [
        inventory(counted, ledger),
        *counted,
        *decision_families(running, state.fleet_decisions, ledger),
        *self_families(state),
    ]


def self_family(name: str, help: str, *points: Point) -> Family:
    kind: Kind = "counter" if name.endswith("_total") else "gauge"
    return Family(f"ab_exporter_{name}", kind, help, list(points))


def self_families(state: Published) -> list[Family]:
    health, snapshot = state.health, state.snapshot

    def one(name: str, help: str, value: float, **labels: str) -> Family:
        return self_family(name, help, Point(labels, float(value), health.started))

    def each(name: str, help: str, label: str, kinds: type[Dropped | Failed]) -> Family:
        points = (Point({label: k.name}, state.problems[k], health.started) for k in kinds)
        return self_family(name, help, *points)

    return [
        one("build_info", "The exporter's version.", 1, version=__version__),
        one("ready", "1 once the logs on disk at the start have been read.", health.is_ready),
        one("stuck", "1 while an error or a stall keeps the fold from running.", state.is_stuck),
        one("config_valid", "0 while the config on disk is invalid.", health.is_config_valid),
        one("recounting", "1 while the logs are read again for a new rule.", state.is_recounting),
        one("set_aside", "Rules and splits that are not run, as they hung.", state.set_aside),
        one("sessions", "Sessions on disk, or known from traces.", health.sessions),
        one("unreadable_sessions", "Sessions that cannot be read.", health.unreadable_sessions),
        one("unreadable_roots", "Roots that are missing or closed.", health.unreadable_roots),
        one("arms", "Arms that have had a session, skips included.",
            len(snapshot.arms) if snapshot else 0),
        one("backlog_sessions", "Sessions that wait to be read.", health.backlog_sessions),
        one("lag_seconds", "How long the oldest of those has waited.",
            state.age(health.behind_since)),
        one("read_bytes_total", "Bytes of logs read.", health.bytes_read),
        one("read_events_total", "Events read.", health.events_read),
        one("samples_total", "Samples made.", health.samples),
        one("volume_size_bytes", "The size of the data folder's volume.", health.volume_bytes),
        one("volume_free_bytes", "What the ledger can still use of it.", health.volume_free_bytes),
        one("on_sample_lag_seconds", "How long the slowest on_sample call has been running.",
            state.age(health.on_sample_since)),
        each("dropped_total", "Input that was not counted.", "reason", Dropped),
        each("errors_total", "Errors that the exporter carried on after.", "kind", Failed),
    ]  # fmt: skip
