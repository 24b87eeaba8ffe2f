"""Adds a batch to a snapshot, within the limit on arms."""

from msgspec import structs

from exporter.core.bridge import ArmKey
from exporter.core.problems import Dropped
from exporter.core.session import Session
from exporter.core.snapshot import Snapshot
from exporter.pipeline.reader import Batch


def add_batch(snapshot: Snapshot, batch: Batch, max_arms: int, now: float) -> Snapshot:
    """Takes the arms that do not fit out of `batch`, so that they are never stored either."""
    if refused := snapshot.refused(batch.deltas, max_arms):
        _leave_out(refused, batch)
    snapshot = snapshot.plus(batch.deltas, now) if batch.deltas else snapshot
    for delta in batch.deltas:
        for name in set(delta.outcomes).difference(snapshot.arms[delta.key].outcomes):
            batch.problems.add(Dropped.too_many_outcomes, f"{name!r} in {delta.key.experiment!r}")
    return snapshot


def _leave_out(refused: set[ArmKey], batch: Batch) -> None:
    batch.deltas = [delta for delta in batch.deltas if delta.key not in refused]
    for key, _, session in batch.turns:
        _uncount(refused, key.agent, session)
    # The session remembers, so that an arm admitted later never gets a part of it.
    for update in batch.updates:
        for _, name, variant in _uncount(refused, update.key.agent, update.session):
            batch.problems.add(Dropped.too_many_arms, f"experiment {name!r}, variant {variant!r}")


def _uncount(refused: set[ArmKey], agent: str, session: Session) -> list[ArmKey]:
    """Takes the session out of these arms, and returns those that it was in."""
    counted = (ArmKey(agent, name, m.variant) for name, m in session.arms.items() if m.counted)
    left = [key for key in counted if key in refused]
    session.arms = session.arms | {
        name: structs.replace(session.arms[name], counted=False) for _, name, _ in left
    }
    return left
