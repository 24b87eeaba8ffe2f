"""Counts a child's work in its parent's session.

A child is read and folded like any session, in a row that counts in no arm. Its parent's row holds
a copy of what it has done, and that is what counts. A copy is replaced and never added to, so the
order in which the two are read makes no difference. Both rows are stored in one transaction.
"""

from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime

from msgspec import structs

from exporter.core.bridge import Bridge
from exporter.core.facts import Assigned, InBucket, SessionKey
from exporter.core.fold import fold
from exporter.core.plan import Plan
from exporter.core.problems import Problems
from exporter.core.session import Session
from exporter.core.users import Named
from exporter.pipeline.reader import Batch, ChildChange, LogState, Update
from exporter.sources.source import UNSURE, Source

_CHILDREN_IN_A_BATCH = 500


def with_parents(
    batch: Batch,
    sources: Mapping[str, Source],
    plan: Plan,
    stored: Callable[[SessionKey], Session],
) -> Batch:
    """`batch`, and what its children change in their parents. None of those may be being read."""
    if not batch.child_changes:
        return batch
    updates = {update.key: update for update in batch.updates}
    bridge, turns = Bridge(plan), list(batch.turns)

    def current(key: SessionKey) -> Session:
        return updates[key].session if key in updates else stored(key)

    for change in batch.child_changes:
        child, key, seen = change.key.id, change.key, set()
        while key not in seen and (parent_id := current(key).parent):
            seen.add(key)
            key = key._replace(id=parent_id)
        before = current(key)
        parent = _assigned_like(change.after, before, key.id, plan)
        if change.before.parent and child not in before.children:
            # The parent's row has expired, and its arms have kept what it held.
            before = parent.with_child(child, change.before)
        after = parent.with_child(child, change.after)
        bridge.add(key.agent, before, after, live=change.is_live)
        turns += ((key, end, parent.with_child(child, then)) for end, then in change.turns)
        update = updates.get(key) or Update(key, after, _state(sources[key.source], key), UNSURE)
        updates[key] = structs.replace(update, session=after, has_news=True)
        # Its experiments say when a turn has hung, and an enrolled parent has no tags to inherit.
        updates[change.key].session.arms = {
            name: structs.replace(member, counted=False) for name, member in after.arms.items()
        }
    return structs.replace(
        batch,
        updates=list(updates.values()),
        deltas=batch.deltas + bridge.deltas(),
        turns=turns,
    )


def _assigned_like(child: Session, parent: Session, parent_id: str, plan: Plan) -> Session:
    """A parent that has yet to be read, or never will be, has the arms that its child inherited."""
    if parent.arms or not parent.is_unread:
        return parent
    facts = [
        Assigned(name, member.variant, datetime.fromtimestamp(member.at, UTC), whole_log=True)
        for name, member in child.arms.items()
    ]
    return fold(parent, [InBucket.of(parent_id, Named.session), *facts], plan).session


def _state(source: Source, key: SessionKey) -> LogState:
    try:
        source.end(key)
    except FileNotFoundError:
        return LogState.GONE
    except OSError:
        pass  # its own reading reports that
    return LogState.DONE


class HeldChildren:
    """A replay reads many sessions at once, so it keeps the children until the parents are done."""

    def __init__(self) -> None:
        self._updates: dict[SessionKey, Update] = {}
        self._changes: dict[SessionKey, list[ChildChange]] = {}

    def without_children(self, batch: Batch) -> Batch:
        self._updates |= {update.key: update for update in batch.updates if update.session.parent}
        for change in batch.child_changes:
            self._changes.setdefault(change.key, []).append(change)
        others = [update for update in batch.updates if not update.session.parent]
        return structs.replace(batch, updates=others, child_changes=[])

    def batches(self) -> Iterator[Batch]:
        held = list(self._updates.values())
        for start in range(0, len(held), _CHILDREN_IN_A_BATCH):
            updates = held[start : start + _CHILDREN_IN_A_BATCH]
            changes = [change for u in updates for change in self._changes.get(u.key, ())]
            yield Batch(updates, [], [], Problems(), child_changes=changes)
