"""Commits batches to the ledger, and publishes only what is committed."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import structs

from exporter.config.settings import Settings
from exporter.core.facts import SessionKey
from exporter.core.plan import Plan
from exporter.core.problems import Dropped
from exporter.core.session import Session
from exporter.core.snapshot import Snapshot
from exporter.ledger.database import Damaged, remove
from exporter.ledger.journal import Journal
from exporter.ledger.schema import LedgerMetadata
from exporter.ledger.store import Ledger
from exporter.pipeline.history import HistoryFound
from exporter.pipeline.reader import Batch, LogState, Update, report_unreadable
from exporter.pipeline.totals import add_batch
from exporter.problem_log import Clock, ProblemLog
from exporter.sources.source import UNSURE

_MAX_UNSAVED = 1000


class Bookkeeper:
    """After any error from the ledger, close this one and open another."""

    def __init__(
        self,
        path: Path,
        journal: Journal,
        settings: Settings,
        problems: ProblemLog,
        clock: Clock,
        publish: Callable[[Snapshot | None], None],
    ) -> None:
        self.journal = journal
        self._settings = settings
        self._problems = problems
        self._clock = clock
        self._publish = publish
        # Only a cursor moved for these, so they can wait: reading them again would add nothing.
        self._unsaved: dict[SessionKey, Update] = {}
        self.unreadable: set[SessionKey] = set()
        self.ledger = Ledger(path)
        try:
            metadata, arms = self.ledger.metadata(), self.ledger.arms()
            if arms and not metadata:
                raise Damaged(f"{path}: it has totals, but no id")
            assignment = self._settings.assignment
            # The logs were searched for the wrong event, so they must be read again.
            if metadata and not arms and metadata.assignment != assignment:
                self.ledger.close()
                remove(path)
                self.ledger, metadata, arms = Ledger(path), None, {}
        except BaseException:
            self.close()
            raise
        self.metadata = metadata or LedgerMetadata(_new_id(), self._clock(), assignment)
        self.snapshot = Snapshot(Plan(), arms)

    def close(self) -> None:
        self.ledger.close()

    def session(self, key: SessionKey) -> Session:
        if update := self._unsaved.get(key):
            return update.session
        return self.ledger.session(key) or Session()

    def last_updates(self, keys: list[SessionKey]) -> list[Update]:
        """How these sessions were left by their last reading, if that could read them."""
        return [
            self._unsaved.get(key)
            or Update(key, session, LogState.GONE if is_gone else LogState.DONE, stamp)
            for key, session, stamp, is_gone in self.ledger.rows(keys)
            if key not in self.unreadable
        ]

    def adopt(self, plan: Plan) -> None:
        """Makes `plan` the one in force, and builds any new sums that it needs from the rows."""
        has_begun = self.metadata.replayed or self.ledger.has_sessions()
        self._follow(plan.with_revisions(self.metadata.rules) if has_begun else plan.from_scratch())

    def sessions_to_recount(self) -> Iterator[SessionKey] | None:
        """Those to read again for a rule, or None if there is no need. Then `finish_recount`."""
        recounted = [revision.id for revision in self.snapshot.plan.recounted]
        return self.ledger.not_read_for(recounted) if recounted else None

    def finish_recount(self) -> None:
        """Shows the recounted rules. One that proves to be an earlier rule gets its totals back."""
        self.save()
        plan = self.snapshot.plan
        revisions = plan.revisions.completed(revision.id for revision in plan.recounted)
        for new in (revision for revision in plan.recounted if revision.state == "new"):
            sessions = (session for _, session in self.ledger.read_for(new.id))
            if old := revisions.same_as(new, sessions):
                revisions = revisions.merged(new, old)
        self._follow(plan.with_revisions(revisions))

    def newly_hung(self) -> list[SessionKey]:
        """The sessions with a turn that counts as hung, if it is still open. Read them to see."""
        plan, now = self.snapshot.plan, self._clock()
        sessions = self.ledger.with_open_turns(younger_than=plan.longest_hung_seconds)
        return [key for key, session in sessions if plan.has_newly_hung(session, now)]

    def add_history(self, ends: Iterable[tuple[SessionKey, int]], **changes: Any) -> None:
        """Stores where the history of each session ends, unless that is known or behind it."""
        self.save()
        updates = (
            Update(key, structs.replace(session, history=end), LogState.MORE, UNSURE)
            for key, end in ends
            if (session := self.session(key)).history is None and not session.position
        )
        self._store(self.snapshot, updates, **changes)

    def begin_again(self) -> None:
        """Goes back to before the first replay. Series that were shown at 0 must not jump."""
        self.save(id=_new_id(), created=self._clock(), replayed=False)

    def commit(self, batch: Batch, *, at_once: bool = False) -> None:
        is_empty = self.metadata.replayed and not self.snapshot.arms
        if is_empty and any(delta.history for delta in batch.deltas):
            raise HistoryFound
        if batch.hung_rules:  # stored first, so that no crash leaves a short total in force
            self._follow(self.snapshot.plan.setting_aside(batch.hung_rules))
        snapshot = add_batch(self.snapshot, batch, self._settings.max_arms, self._clock())
        dropped, due = _tally(self.metadata.dropped, batch), []
        at_once |= dropped != self.metadata.dropped  # with the cursors, so that it is tallied once
        for update in batch.updates:
            session = update.session
            if session.is_unread and structs.replace(session, rules={}) == Session():
                continue  # its log has yet to be read, so there is nothing to keep
            if at_once or update.has_news or update.state is LogState.GONE:
                self._unsaved.pop(update.key, None)
                due.append(update)
            else:
                self._unsaved[update.key] = update
        if len(self._unsaved) > _MAX_UNSAVED:
            due += self._flushed()
        has_read = self.metadata.has_read or batch.events_read > 0
        if due or has_read != self.metadata.has_read:
            self._store(snapshot, due, batch, has_read=has_read, dropped=dropped)
        report_unreadable(batch, self.unreadable)
        self._problems.report_all(batch.problems)

    def save(self, **changes: Any) -> None:
        """Stores the cursors that were waiting, and these fields of the metadata."""
        if self._unsaved or structs.replace(self.metadata, **changes) != self.metadata:
            self._store(self.snapshot, self._flushed(), **changes)

    def make_room(self, samples: int) -> int:
        """How many of these new samples can be stored, once older ones have given way."""
        fit, evicted = self.ledger.make_room(samples)
        if lost := evicted + samples - fit:
            self._problems.report(Dropped.evicted_sample, str(self.ledger.path.parent), lost)
        return fit

    def _follow(self, plan: Plan) -> None:
        rows = ((key.agent, session) for key, session in self.ledger.sessions())
        snapshot = self.snapshot.with_plan(plan, rows, self._clock())
        assignment = self._settings.assignment
        self._store(snapshot, self._flushed(), rules=plan.revisions, assignment=assignment)

    def _flushed(self) -> list[Update]:
        updates, self._unsaved = list(self._unsaved.values()), {}
        return updates

    def _store(
        self,
        snapshot: Snapshot,
        updates: Iterable[Update],
        batch: Batch | None = None,
        **changes: Any,
    ) -> None:
        count = batch.sample_count if batch else 0
        fit, first = self.make_room(count), self.metadata.last_sample + 1
        metadata = structs.replace(self.metadata, last_sample=first - 1 + count, **changes)
        now = self._clock()
        with self.ledger.transaction():
            self.ledger.save_sessions(
                (u.key, u.session, u.stamp, now if u.state is LogState.GONE else None)
                for u in updates
            )
            self.ledger.save_arms(self.snapshot.arms, snapshot.arms)
            if batch and fit:
                newest = islice(enumerate(batch.samples(snapshot.plan), first), count - fit, None)
                self.ledger.save_samples(metadata.id, newest, now)
            self.ledger.save_metadata(metadata)
        self.metadata = metadata
        self.snapshot = structs.replace(
            snapshot,
            ledger=metadata.id,
            created=metadata.created,
            replayed=metadata.replayed,
            dropped=metadata.dropped,
        )
        self._publish(self.snapshot if metadata.replayed else None)


def _tally(dropped: dict[str, int], batch: Batch) -> dict[str, int]:
    """`dropped`, with what the batch left out for good."""
    if not (batch.problems or batch.returned_turns):
        return dropped
    tally = Counter(dropped)
    tally[Dropped.lost_turn.name] -= batch.returned_turns
    for kind, problem in batch.problems.items():
        if isinstance(kind, Dropped) and kind is not Dropped.unreadable:
            tally[kind.name] += problem.count
    return {name: count for name, count in tally.items() if count or name in dropped}


def _new_id() -> str:
    return secrets.token_hex(4)
