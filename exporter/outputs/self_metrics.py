"""The `ab_exporter_` series: how the exporter itself is doing."""

from exporter import __version__
from exporter.core.problems import Dropped, Failed
from exporter.outputs.analysis_metrics import analysis_families
from exporter.outputs.arm_metrics import arm_families
from exporter.outputs.families import Family, Kind, Point
from exporter.status import Status


def all_families(status: Status) -> list[Family]:
    snapshot, with_history = status.snapshot, status.config.settings.history == "include"
    arms = arm_families(snapshot, with_history=with_history) if snapshot else []
    sums = analysis_families(snapshot, status.config, status.clock()) if snapshot else []
    return arms + sums + self_families(status)


def self_families(status: Status) -> list[Family]:
    def family(name: str, help: str, *points: Point) -> Family:
        kind: Kind = "counter" if name.endswith("_total") else "gauge"
        return Family(f"ab_exporter_{name}", kind, help, list(points))

    def one(name: str, help: str, value: float, **labels: str) -> Family:
        return family(name, help, Point(labels, float(value), status.started))

    def each(name: str, help: str, label: str, kinds: type[Dropped | Failed]) -> Family:
        points = (Point({label: k.name}, status.problems[k], status.started) for k in kinds)
        return family(name, help, *points)

    snapshot = status.snapshot
    families = [
        one("build_info", "The exporter's version.", 1, version=__version__),
        one("ready", "1 once the logs on disk at the start have been read.", status.is_ready),
        one("stuck", "1 while an error or a stall keeps the fold from running.", status.is_stuck),
        one("config_valid", "0 while the config on disk is invalid.", status.is_config_valid),
        one("recounting", "1 while the logs are read again for a new rule.", status.is_recounting),
        one("sessions", "Sessions on disk.", status.sessions),
        one("unreadable_sessions", "Sessions that cannot be read.", status.unreadable_sessions),
        one("arms", "Arms that have had a session, skips included.",
            len(snapshot.arms) if snapshot else 0),
        one("backlog_sessions", "Sessions that wait to be read.", status.backlog_sessions),
        one("lag_seconds", "How long the oldest of those has waited.",
            status.age(status.behind_since)),
        one("read_bytes_total", "Bytes of logs read.", status.bytes_read),
        one("read_events_total", "Events read.", status.events_read),
        one("samples_total", "Samples stored.", status.samples),
        one("on_sample_lag_seconds", "How long the slowest on_sample call has been running.",
            status.age(status.on_sample_since)),
        each("dropped_total", "Input that was not counted.", "reason", Dropped),
        each("errors_total", "Errors that the exporter carried on after.", "kind", Failed),
    ]  # fmt: skip
    if status.otlp_succeeded_at is not None:
        families += [
            one("otlp_exports_total", "OTLP exports that succeeded.", status.otlp_exports),
            one("otlp_last_success_timestamp_seconds", "When one last did, or else 0.",
                status.otlp_succeeded_at),
        ]  # fmt: skip
    return families
