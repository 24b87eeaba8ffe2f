"""The ledger: positions, fold state, totals and samples, which only ever change together."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path

from msgspec import json, structs

from exporter.core.bridge import Arm, ArmKey, Sample
from exporter.core.buckets import Rows
from exporter.core.counts import Counts
from exporter.core.facts import SessionKey
from exporter.core.session import Session
from exporter.core.sums import SumsByRatio
from exporter.ledger.database import KEYS_JOINED_TO, connect_to_write, guarded, pack, unpack
from exporter.ledger.listing import index_columns
from exporter.ledger.schema import (
    ARM,
    COUNTS,
    FORMAT,
    METADATA,
    SESSION,
    SUMS,
    LedgerMetadata,
    sample_id,
)
from exporter.ledger.volume import Volume

_PAGE = 1000


class Ledger:
    """For the one thread that writes. Call the `save` methods inside a `transaction`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with guarded(path):
            self._db = connect_to_write(path, FORMAT)
            self._volume = Volume(self._db, path.parent)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with guarded(self.path), self._db:
            yield

    def space(self) -> tuple[int, int]:
        with guarded(self.path):
            return self._volume.space()

    def make_room(self, samples: int) -> tuple[int, int]:
        with guarded(self.path):
            return self._volume.make_room(samples)

    def metadata(self) -> LedgerMetadata | None:
        with guarded(self.path):
            row = self._db.execute("SELECT value FROM head").fetchone()
            return unpack(row[0], METADATA) if row else None

    def arms(self) -> dict[ArmKey, Arm]:
        with guarded(self.path):
            days: dict[bytes, dict[int, SumsByRatio]] = {}
            for name, day, sums in self._db.execute("SELECT arm, day, sums FROM days"):
                days.setdefault(name, {})[day] = unpack(sums, SUMS)
            rows: dict[bytes, dict[int, dict[int, Counts]]] = {}
            for name, day, bucket, sums in self._db.execute("SELECT * FROM buckets"):
                rows.setdefault(name, {}).setdefault(day, {})[bucket] = unpack(sums, COUNTS)
            arms = [
                _with_sums(unpack(totals, ARM), days.get(name, {}), rows.get(name, {}))
                for name, totals in self._db.execute("SELECT arm, totals FROM arms")
            ]
        return {arm.key: arm for arm in arms}

    def session(self, key: SessionKey) -> Session | None:
        query = "SELECT state FROM sessions WHERE source = ? AND agent = ? AND id = ?"
        with guarded(self.path):
            row = self._db.execute(query, key).fetchone()
            return unpack(row[0], SESSION) if row else None

    def rows(self, keys: Sequence[SessionKey]) -> Iterator[tuple[SessionKey, Session, int, bool]]:
        """Those of them that are stored, each with its stamp, and whether its log is gone."""
        query = f"SELECT keys.key, state, stamp, gone FROM {KEYS_JOINED_TO.format('sessions')}"
        with guarded(self.path):
            rows = self._db.execute(query, (json.encode(keys).decode(),)).fetchall()
            for place, state, stamp, gone in rows:
                yield keys[place], unpack(state, SESSION), stamp, gone is not None

    def stamps(self) -> Iterator[tuple[str, str, str, int]]:
        query = "SELECT source, agent, id, stamp FROM sessions WHERE gone IS NULL"
        with guarded(self.path):
            yield from self._db.execute(query)

    def has_sessions(self) -> bool:
        with guarded(self.path):
            return bool(self._db.execute("SELECT 1 FROM sessions LIMIT 1").fetchone())

    def count_replaying(self) -> int:
        with guarded(self.path):
            return int(self._db.execute("SELECT total(replaying) FROM sessions").fetchone()[0])

    def sessions(self) -> Iterator[tuple[SessionKey, Session]]:
        """All of them, deleted ones included."""
        return self._sessions_where("1")

    def replaying(self) -> Iterator[tuple[SessionKey, Session]]:
        """The sessions whose history is still to be read."""
        return self._sessions_where("replaying")

    def read_for(self, rule_id: int) -> Iterator[tuple[SessionKey, Session]]:
        return self._sessions_where(_is_read_for([rule_id]))

    def not_read_for(self, rule_ids: Iterable[int]) -> Iterator[SessionKey]:
        """The sessions whose logs still exist, and have yet to be read for one of these rules."""
        condition = f"gone IS NULL AND NOT ({_is_read_for(rule_ids)})"
        return (SessionKey(*row[1:]) for row in self._pages("source, agent, id", condition))

    def with_open_turns(self, younger_than: float) -> Iterator[tuple[SessionKey, Session]]:
        """The sessions with a turn that had been open for less than that, when last checked."""
        query = "SELECT source, agent, id, state FROM sessions WHERE open_for < ?"
        with guarded(self.path):
            for *key, state in self._db.execute(query, (younger_than,)):
                yield SessionKey(*key), unpack(state, SESSION)

    def save_metadata(self, metadata: LedgerMetadata) -> None:
        self._db.execute("REPLACE INTO head VALUES (1, ?)", (pack(metadata),))

    def save_arms(self, before: Mapping[ArmKey, Arm], after: Mapping[ArmKey, Arm]) -> None:
        for key, arm in after.items():
            if (former := before.get(key)) is arm:
                continue
            name, days = json.encode(key), former.days if former else {}
            totals = pack(_with_sums(arm, {}, {}))
            self._db.execute("REPLACE INTO arms VALUES (?, ?)", (name, totals))
            changed = [(day, sums) for day, sums in arm.days.items() if days.get(day) is not sums]
            rows = [(name, day, pack(sums)) for day, sums in changed]
            self._db.executemany("REPLACE INTO days VALUES (?, ?, ?)", rows)
            for day in days.keys() - arm.days.keys():
                self._db.execute("DELETE FROM days WHERE arm = ? AND day = ?", (name, day))
            self._save_buckets(name, _bucket_rows(former), _bucket_rows(arm))

    def _save_buckets(self, arm: bytes, before: Rows, after: Rows) -> None:
        for day in before.keys() | after.keys():
            if (former := before.get(day, {})) is (rows := after.get(day, {})):
                continue
            changed = [(arm, day, b, pack(r)) for b, r in rows.items() if former.get(b) is not r]
            self._db.executemany("REPLACE INTO buckets VALUES (?, ?, ?, ?)", changed)
            for bucket in former.keys() - rows.keys():
                query = "DELETE FROM buckets WHERE arm = ? AND day = ? AND bucket = ?"
                self._db.execute(query, (arm, day, bucket))

    def save_sessions(self, rows: Iterable[tuple[SessionKey, Session, int, float | None]]) -> None:
        """Each row is a key, its session, its stamp, and when it was found gone."""
        self._db.executemany(
            """INSERT INTO sessions (
                source, agent, id, stamp, replaying, gone,
                started, failed, principal, arms, rules, open_for, state
            ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT (source, agent, id) DO UPDATE SET
                stamp = excluded.stamp, replaying = excluded.replaying,
                gone = min(excluded.gone, coalesce(gone, excluded.gone)),
                started = excluded.started, failed = excluded.failed,
                principal = excluded.principal, arms = excluded.arms,
                rules = excluded.rules, open_for = excluded.open_for, state = excluded.state""",
            starmap(_session_row, rows),
        )

    def save_samples(self, ledger: str, samples: Iterable[tuple[int, Sample]], now: float) -> None:
        """Each comes with its sequence number, which gives it its id."""

        def row(sequence: int, sample: Sample) -> tuple[object, ...]:
            text = json.encode(structs.replace(sample, id=sample_id(ledger, sequence)))
            return sequence, now, sample.experiment, text.decode()

        self._db.executemany("INSERT INTO abs VALUES (?, ?, ?, ?)", starmap(row, samples))

    def gone_before(self, moment: float) -> list[SessionKey]:
        """A page of the sessions whose logs were deleted by then."""
        query = "SELECT source, agent, id FROM sessions WHERE gone < ? LIMIT ?"
        return [SessionKey(*row) for row in self._db.execute(query, (moment, _PAGE))]

    def forget_sessions(self, keys: Iterable[SessionKey]) -> None:
        self._db.executemany("DELETE FROM sessions WHERE source = ? AND agent = ? AND id = ?", keys)

    def forget_samples(self, stored_before: float, now: float) -> list[tuple[int, str]]:
        """Deletes a page of them, and returns each one's sequence number and experiment."""
        # Those stored while the clock was ahead must not fill the page, and so keep all the rest.
        oldest = """SELECT sequence, experiment, stored FROM abs
            WHERE stored <= ? ORDER BY sequence LIMIT ?"""
        query = f"SELECT sequence, experiment FROM ({oldest}) WHERE stored < ?"
        expired = self._db.execute(query, (now, _PAGE, stored_before)).fetchall()
        self._db.executemany("DELETE FROM abs WHERE sequence = ?", [row[:1] for row in expired])
        return expired

    def _sessions_where(self, condition: str) -> Iterator[tuple[SessionKey, Session]]:
        for row in self._pages("source, agent, id, state", condition):
            with guarded(self.path):
                session = unpack(row[4], SESSION)
            yield SessionKey(*row[1:4]), session

    def _pages(self, columns: str, condition: str) -> Iterator[sqlite3.Row]:
        """No statement stays open between pages, so the caller may write as it goes."""
        query = f"SELECT rowid, {columns} FROM sessions WHERE rowid > ? AND {condition}"
        last = 0
        while True:
            with guarded(self.path):
                rows = self._db.execute(f"{query} ORDER BY rowid LIMIT {_PAGE}", (last,)).fetchall()
            if not rows:
                return
            yield from rows
            last = rows[-1][0]


def _with_sums(arm: Arm, days: dict[int, SumsByRatio], rows: Rows) -> Arm:
    """They have tables of their own, so that a commit writes only those that changed."""
    buckets = arm.buckets and structs.replace(arm.buckets, rows=rows)
    return structs.replace(arm, days=days, buckets=buckets)


def _bucket_rows(arm: Arm | None) -> Rows:
    return arm.buckets.rows if arm and arm.buckets else {}


def _session_row(
    key: SessionKey, session: Session, stamp: int, gone: float | None
) -> tuple[object, ...]:
    progress = stamp, session.history is not None, gone
    rules = "".join(f"<{rule_id}>" for rule_id in session.complete_rules)
    starts = session.arms and session.lost_turns is None and session.turn_starts
    open_for = session.checked - max(starts) if starts else None  # of its youngest open turn
    return (
        *key,
        *progress,
        *index_columns(session, gone is not None),
        rules,
        open_for,
        pack(session),
    )


def _is_read_for(rule_ids: Iterable[int]) -> str:
    return " AND ".join(f"instr(rules, '<{rule_id:d}>')" for rule_id in rule_ids)
