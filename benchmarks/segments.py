"""How often equal arms give any segment a verdict, and how long segments take to build.

python -m benchmarks.segments
"""

import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from exporter import define_ab
from exporter.core.bridge import DAY, Bridge
from exporter.core.counters import NANO, duration_key
from exporter.core.facts import SessionKey
from exporter.core.plan import Plan
from exporter.core.session import Membership, Session
from exporter.core.snapshot import Snapshot
from exporter.core.users import BUCKETS, Named
from exporter.ledger.listing import all_sessions
from exporter.ledger.store import Ledger
from exporter.ledger.view import LedgerView
from exporter.report.document import experiment_results
from exporter.report.explanation import Explainer, RowSums

FIRST_DAY, DAYS, CHANNELS, USERS = 20_500, 30, 8, 2000
NOW = (FIRST_DAY + DAYS) * DAY


def setup(unit: str):
    declared = {"exp": define_ab(variants={"a": {}, "b": {}}, unit=unit)}
    return Plan(bucketings={"exp": declared["exp"].design.bucketing}), declared


def sessions(seed: int, by_user: bool) -> Iterator[Session]:
    """Channels and users differ in cost, and the arms do not."""
    rng = random.Random(seed)
    users = [(rng.choice("ab"), rng.lognormvariate(0, 0.7)) for _ in range(USERS)]
    while True:
        user, channel = rng.randrange(USERS), rng.randrange(CHANNELS)
        variant, size = users[user] if by_user else (rng.choice("ab"), 1)
        size *= (1 + channel) * rng.lognormvariate(0, 1)
        elapsed, calls = round(size * 1e6), rng.randrange(4)
        counts = {
            "turns": 1,
            "turnFailures": int(rng.random() < 0.02),
            "costUsd": round(size * NANO / 100),
            "inputTokens": round(size * 1000),
            "outputTokens": rng.randrange(500),
            "wallTimeMs": elapsed,
            duration_key(elapsed): 1,
            "toolCalls": calls,
            "toolResult:search": calls,
            "toolErrors": int(calls and rng.random() < 0.1),
        }
        at = (FIRST_DAY + rng.random() * DAYS) * DAY
        yield Session(
            channel=f"channel {channel}",
            bucket=user % BUCKETS,
            named=Named.user if by_user else Named.session,
            settled=counts,
            settlements=1,
            arms={"exp": Membership(variant, at)},
        )


def with_sessions(snapshot: Snapshot, rows: list[Session]) -> Snapshot:
    bridge = Bridge(snapshot.plan)
    for row in rows:
        bridge.add("", Session(), row, live=True)
    return snapshot.plus(bridge.deltas(), NOW)


def segments_of(snapshot: Snapshot, declared, sums: RowSums):
    (result,) = experiment_results(snapshot, declared, NOW)
    Explainer(snapshot, declared, NOW).add_segments(result, sums)
    return result.analysis.segments


def has_verdict(seed: int, unit: str, by_user: bool, looks: int = 4, each: int = 1000) -> bool:
    plan, declared = setup(unit)
    snapshot, sums = Snapshot(plan), RowSums(plan, declared, "channel", NOW)
    stream = sessions(seed, by_user)
    for _ in range(looks):
        snapshot = with_sessions(snapshot, rows := list(islice(stream, each)))
        for row in rows:
            sums.add("", row)
        segments = segments_of(snapshot, declared, sums)
        if any(c.verdict in ("higher", "lower") for s in segments for c in s.comparisons):
            return True
    return False


def seconds_to_build(unit: str, count: int = 100_000) -> float:
    """Of CPU, from the ledger's rows to the segments."""
    plan, declared = setup(unit)
    rows = list(islice(sessions(0, unit == "user"), count))
    snapshot = with_sessions(Snapshot(plan), rows)
    with tempfile.TemporaryDirectory() as folder, closing(Ledger(Path(folder, "ledger"))) as ledger:
        with ledger.transaction():
            ledger.save_sessions(
                (SessionKey("", "", str(n)), s, 0, None) for n, s in enumerate(rows)
            )
        del rows
        with closing(LedgerView(ledger.path)) as view:
            began, sums = time.process_time(), RowSums(plan, declared, "channel", NOW)
            for agent, session in all_sessions(view, "exp"):
                sums.add(agent, session, "exp")
            segments_of(snapshot, declared, sums)
            return time.process_time() - began


if __name__ == "__main__":
    for unit in ("session", "user"):
        wrong = sum(has_verdict(seed, unit, unit == "user") for seed in range(100))
        print(f"by {unit}: a verdict in {wrong} of 100 runs;", end=" ")
        print(f"100,000 sessions take {seconds_to_build(unit):.2f} s", flush=True)
