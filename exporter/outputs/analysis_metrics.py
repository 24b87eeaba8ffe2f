"""The series from which a fleet's results are worked out. `fleet/series.py` reads them back."""

import hashlib
import os
import socket
from collections.abc import Iterable, Iterator

from msgspec import json

from exporter.analysis.evidence import ArmSums
from exporter.analysis.periods import date_of, thinned
from exporter.analysis.shares import is_mismatch
from exporter.analysis.summary import Summary
from exporter.analysis.users import by_unit
from exporter.config.loader import Config
from exporter.config.settings import Settings
from exporter.core.bridge import DAY, ArmKey
from exporter.core.counters import NANO
from exporter.core.metrics import CUSTOM_METRIC
from exporter.core.snapshot import Snapshot
from exporter.core.users import DEFAULT_UNIT
from exporter.outputs.arm_metrics import PREFIX, arm_labels, ledger_label
from exporter.outputs.families import Family, Point
from exporter.outputs.terms import CUSTOM_TERMS, outcome_terms, terms_of

HEARTBEAT = "ab_exporter_heartbeat_timestamp_seconds"
# All gauges: a new `since`, or a turn that ends, can lower any of the sums.
GAUGES = {
    "analysis_info": "How the experiment is analysed.",
    "analysis_sessions": "The arm's sessions from `since` to `until`.",
    "analysis_moment": "A sum, or a sum of products, over them. In nano-dollars and microseconds.",
    "analysis_custom_moment": "The same for a derive rule, whose values are in billionths.",
    "analysis_outcome_moment": "The same for an outcome, with its days and its range.",
    "analysis_bucket_sum": "Where users are the unit, a plain sum over one bucket of them.",
    "outcome_sum": "The sum of an outcome's values, over all of the arm's sessions.",
    "outcome_sessions": "The sessions that have a value for it.",
    "analysis_period_sessions": "Those assigned in the `days` days that begin with `first`.",
    "variant_share": "The arm's declared share of the sessions that are not skipped.",
    "auto_stop_timestamp_seconds": "When this variant made auto_stop end the experiment.",
    "sample_ratio_mismatch": "1 while this replica's sessions contradict the declared shares.",
}


def analysis_families(
    summaries: Iterable[Summary], snapshot: Snapshot, config: Config, now: float
) -> list[Family]:
    families = {name: Family(PREFIX + name, "gauge", help) for name, help in GAUGES.items()}
    ledger = ledger_label(snapshot, config.settings.history == "include")
    for summary in summaries:
        for name, point in _points(summary, ledger, int(now // DAY)):
            families[name].points.append(point)
    created = str(date_of(int(snapshot.created // DAY)))
    who = {"ledger": ledger, "sidecar": identity(config.settings), "created": created}
    help = "The time now. Its last value tells which ledger a replica had last, and when."
    heartbeat = Family(HEARTBEAT, "gauge", help, [Point(who, now)])
    return [*(family for family in families.values() if family.points), heartbeat]


def identity(settings: Settings) -> str:
    """Says whose logs these are, so it outlasts a ledger, a data folder and an address."""
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, settings.roots))).hexdigest()
    return f"{socket.gethostname()}/{digest[:8]}"


def _points(summary: Summary, ledger: str, today: int) -> Iterator[tuple[str, Point]]:
    design = summary.design
    shared = arm_labels(ArmKey(summary.agent, summary.name, None), ledger)
    options = {
        "alpha": design.alpha,
        "tuning_sessions": design.tuning_sessions,
        "control": design.control,
        "force": design.force,
        "stop": design.stop and json.encode(design.stop).decode(),
        "since": design.since,
        "until": design.until,
        "better": design.better and json.encode(design.better).decode(),
        "outcomes": design.outcomes and json.encode(design.outcomes).decode(),
        "hung_turn_seconds": design.hung_turn_seconds,
        "slow_turn_seconds": design.slow_turn_seconds,
        "decision": design.decision and json.encode(design.decision).decode(),
        "unit": design.unit != DEFAULT_UNIT and design.unit,
        "metrics": None if design.metrics is None else json.encode(design.metrics).decode(),
    }
    yield "analysis_info", Point(shared | {k: str(v) for k, v in options.items() if v}, 1)
    sizes = by_unit(
        design, {k: ArmSums(a.sessions, buckets=a.buckets) for k, a in summary.sums.items()}
    )
    yield "sample_ratio_mismatch", Point(shared, int(is_mismatch(sizes, design.shares)))
    if (stop := design.stop) and design.force is None:
        stopped = shared | {"variant": stop.variant}
        yield "auto_stop_timestamp_seconds", Point(stopped, stop.at.timestamp())
    days_seen = (day for arm in summary.sums.values() for day, _ in arm.assigned)
    latest = min(max(days_seen, default=0), today)
    for variant, arm in summary.sums.items():
        labels = shared | {"variant": variant}
        yield "analysis_sessions", Point(labels, arm.sessions)
        if design.shares and variant in design.shares:
            yield "variant_share", Point(labels, design.shares[variant])
        for term, value in terms_of(arm).items():
            yield "analysis_moment", Point(labels | {"term": term}, value)
        for name, (fingerprint, *others) in summary.rules.items():
            rule = {"name": name, "fingerprint": fingerprint}
            rule |= {"same_as": " ".join(others)} if others else {}
            for term, value in zip(CUSTOM_TERMS, arm.sums(CUSTOM_METRIC + name), strict=False):
                yield "analysis_custom_moment", Point(labels | rule | {"term": term}, value)
        for name, sums in arm.outcomes.items():
            for term, value in outcome_terms(sums).items():
                yield "analysis_outcome_moment", Point(labels | {"name": name, "term": term}, value)
        for term, column in (arm.buckets or {}).items():
            yield "analysis_bucket_sum", Point(labels | {"term": term}, 0, column=column)
        totals = {**dict.fromkeys(design.outcomes, (0, 0)), **summary.totals[variant].outcomes}
        for name, (sessions, total) in totals.items():
            yield "outcome_sessions", Point(labels | {"name": name}, sessions)
            yield "outcome_sum", Point(labels | {"name": name}, total / NANO)
        for (first, days), sessions in thinned(arm.assigned, latest).items():
            when = {"first": str(date_of(first)), "days": str(days)}
            yield "analysis_period_sessions", Point(labels | when, sessions)
