"""Commits batches to the ledger, and publishes only what is committed."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import structs

from exporter.config.settings import Settings
from exporter.core.facts import SessionKey
from exporter.core.fold import NO_CURSOR, Session
from exporter.core.plan import Plan
from exporter.core.problems import Dropped
from exporter.core.snapshot import Snapshot
from exporter.ledger.database import Damaged, remove
from exporter.ledger.journal import Journal
from exporter.ledger.schema import LedgerMetadata
from exporter.ledger.store import Ledger
from exporter.pipeline.reader import Batch, LogState, Update, report_unreadable
from exporter.pipeline.totals import add_batch
from exporter.problem_log import Clock, ProblemLog
from exporter.sources.source import UNSURE

_DAY = 86_400
_MAX_UNSAVED = 1000
_LOG_EXPECTED_SECONDS = 600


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
            # Mending a wrong path, UID or event name must not turn history into traffic.
            if metadata and not (metadata.has_read and (arms or metadata.assignment == assignment)):
                self.ledger.close()
                remove(path)
                self.ledger, metadata, arms = Ledger(path), None, {}
        except BaseException:
            self.close()
            raise
        self.is_new = metadata is None
        self.metadata = metadata or LedgerMetadata(secrets.token_hex(4), self._clock(), assignment)
        self.snapshot = Snapshot(Plan(), arms)

    def close(self) -> None:
        self.ledger.close()

    def session(self, key: SessionKey) -> Session:
        if update := self._unsaved.get(key):
            return update.session
        return self.ledger.session(key) or Session(epoch=self.snapshot.plan.epoch)

    def adopt(self, plan: Plan) -> None:
        """Makes `plan` the one in force. A new or changed rule gets its next revision."""
        plan, revisions = plan.numbered(self.metadata.revisions)
        self._store(
            self.snapshot.under(plan),
            self._flushed(),
            revisions=tuple(revisions),
            assignment=self._settings.assignment,
            epoch=plan.epoch if self.is_new else self.metadata.epoch,
        )

    def sessions_to_recount(self) -> Iterator[SessionKey] | None:
        """Those to read again for a rule, or None if there is no need. Then `finish_recount`."""
        epoch = self.snapshot.plan.epoch
        return self.ledger.behind(epoch) if self.metadata.epoch < epoch else None

    def finish_recount(self) -> None:
        self.save(epoch=self.snapshot.plan.epoch)

    def mark_history(
        self, roots: Iterable[tuple[str, str]], ends: Iterable[tuple[SessionKey, int]]
    ) -> None:
        """Stores where the history of these roots ends, for the sessions that are not known."""
        epoch, last = self.snapshot.plan.epoch, self.metadata.last_enrollment
        if self.is_new:
            last = self.journal.last
            ends = chain(((key, 0) for key in self.journal.without_log()), ends)
        else:
            ends = ((key, end) for key, end in ends if self.ledger.session(key) is None)
        with self.ledger.transaction():
            rows = ((key, Session(history=end, epoch=epoch), UNSURE, None) for key, end in ends)
            self.ledger.save_sessions(rows)
        self.is_new = False
        self.save(roots=(*self.metadata.roots, *roots), last_enrollment=last)

    def commit(self, batch: Batch, *, at_once: bool = False) -> None:
        snapshot = add_batch(self.snapshot, batch, self._settings.max_arms, self._clock())
        due = []
        for update in batch.updates:
            session = update.session
            if session.cursor == NO_CURSOR and session == Session(epoch=session.epoch):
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
            self._store(snapshot, due, batch, has_read=has_read)
        report_unreadable(batch, self.unreadable)
        self._problems.report_all(batch.problems)

    def save(self, **changes: Any) -> None:
        """Stores the cursors that were waiting, and these fields of the metadata."""
        if self._unsaved or structs.replace(self.metadata, **changes) != self.metadata:
            self._store(self.snapshot, self._flushed(), **changes)

    def prune(self) -> bool:
        """Deletes some of what has expired. True while there may be more."""
        now, settings, delivered = self._clock(), self._settings, self.metadata.delivered
        with self.ledger.transaction():
            sessions = self.ledger.forget_sessions(now - settings.session_retention_days * _DAY)
            self.journal.forget(sessions)
            samples = self.ledger.forget_samples(now - settings.sample_retention_days * _DAY, now)
        if lost := [name for number, name in samples if number > delivered.get(name, number)]:
            self._problems.report(Dropped.expired_sample, f"experiment {lost[0]!r}", len(lost))
        return bool(sessions or samples)

    def check_enrollments(self) -> None:
        """Reports those whose log has not come."""
        keys = self.journal.unchecked(self._clock() - _LOG_EXPECTED_SECONDS)
        had_log = {key: self.session(key).cursor != NO_CURSOR for key in keys}
        self.journal.mark(had_log)
        if lost := [key for key, had in had_log.items() if not had]:
            self._problems.report(Dropped.enrollment_without_log, repr(lost[0].id), len(lost))

    def _flushed(self) -> list[Update]:
        updates, self._unsaved = list(self._unsaved.values()), {}
        return updates

    def _store(
        self,
        snapshot: Snapshot,
        updates: list[Update],
        batch: Batch | None = None,
        **changes: Any,
    ) -> None:
        now, metadata = self._clock(), structs.replace(self.metadata, **changes)
        with self.ledger.transaction():
            self.ledger.save_sessions(
                (o.key, o.session, o.stamp, now if o.state is LogState.GONE else None)
                for o in updates
            )
            self.ledger.save_arms(self.snapshot.arms, snapshot.arms)
            if batch and batch.samples:
                metadata = self.ledger.save_samples(metadata, batch.samples, now)
            if metadata != self.metadata or self.is_new:
                self.ledger.save_metadata(metadata)
        self.metadata = metadata
        self.snapshot = structs.replace(
            snapshot,
            ledger=metadata.id,
            created=metadata.created,
            replayed=metadata.replayed,
            epoch=metadata.epoch,
        )
        self._publish(self.snapshot if metadata.replayed else None)
