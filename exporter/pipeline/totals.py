"""Adds a batch to a snapshot, within the limit on arms."""

from msgspec import structs

from exporter.core.bridge import ArmKey
from exporter.core.problems import Dropped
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
    batch.samples = [
        sample
        for sample in batch.samples
        if (sample.agent or "", sample.experiment, sample.variant) not in refused
    ]
    # The session remembers, so that an arm admitted later never gets a part of it.
    for update in batch.updates:
        arms = dict(update.session.arms)
        for name, membership in arms.items():
            if membership.counted and (update.key.agent, name, membership.variant) in refused:
                arms[name] = structs.replace(membership, counted=False)
                where = f"experiment {name!r}, variant {membership.variant!r}"
                batch.problems.add(Dropped.too_many_arms, where)
        update.session.arms = arms
