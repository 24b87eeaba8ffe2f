"""The journal's two tables for traces: the spans of recent ones, and the turns found in them.

Times are in microseconds.
"""

from collections.abc import Callable, Mapping

from msgspec import json

from exporter.core.facts import TRACES, SessionKey
from exporter.ledger.database import pack, unpack
from exporter.ledger.journal import Journal, Traced
from exporter.sources.traces.assemble import Assembled
from exporter.sources.traces.records import Change, Span, Turn

MAX_SPAN_BYTES = 256 << 20
_PAGE = 256
_PAGE_BYTES = 1 << 20
_DONE_PAGE = 5000
_CHANGE = json.Decoder(Change)
_encode_spans = json.Encoder().encode_lines
_decode_spans = json.Decoder(Span).decode_lines

Assemble = Callable[[str, list[Span], list[Turn]], Assembled]


class Full(Exception):
    """Too many spans are waiting for their parents."""


class Turns:
    """What the source reads. For any thread, but for no other process."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def last_position(self, session: str) -> int:
        with self._journal.using() as db:
            query = "SELECT max(position) FROM turns WHERE session = ?"
            return db.execute(query, (session,)).fetchone()[0] or 0

    def changes(self, session: str, after: int, until: int, limit: int) -> dict[int, Change]:
        query = """SELECT position, change FROM turns
            WHERE session = ? AND position > ? AND position <= ? ORDER BY position LIMIT ?"""
        with self._journal.using() as db:
            rows = db.execute(query, (session, after, until, limit))
            return {position: unpack(change, _CHANGE) for position, change in rows}


class Spans:
    """For any thread. A trace is `due` for a look, or if it `is_done`, due to be deleted.

    It is done when no span waits. Its spans then stay for `keep_for`, in case more come.
    """

    def __init__(self, journal: Journal, keep_for: int) -> None:
        self._journal = journal
        self._keep_for = keep_for
        with journal.using() as db:
            (size,) = db.execute("SELECT total(length(spans)) FROM traces").fetchone()
            (last,) = db.execute("SELECT max(position) FROM turns").fetchone()
        self._bytes, self._position = int(size), last or 0

    def add(self, traces: Mapping[str, list[Span]], due: int) -> None:
        """They are all on disk when this returns, or else none is."""
        rows = []
        for trace, spans in traces.items():
            is_done = not any(span.kind for span in spans)  # unless it is known already
            text = _encode_spans(spans).decode()
            rows.append((trace, is_done, due + is_done * self._keep_for, text, due))
        size = sum(len(row[3]) for row in rows)
        with self._journal.using() as db:
            if self._bytes + size > MAX_SPAN_BYTES:
                raise Full
            with db:
                db.executemany(
                    """INSERT INTO traces VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                    is_done = 0, due = min(due, ?), spans = spans || excluded.spans""",
                    rows,
                )
            self._bytes += size

    def look(self, due_by: int, now: int, assemble: Assemble) -> bool:
        """Stores the turns of a page of the traces that are due. True while there may be more."""
        query = "SELECT id, spans FROM traces WHERE is_done = 0 AND due <= ? ORDER BY due LIMIT ?"
        with self._journal.using() as db:
            turns: list[tuple[int, str, str, int, bytes]] = []
            kept, dropped, size, freed = [], [], 0, 0
            # By the clock, so that positions go on rising in a journal that was lost or restored.
            self._position = max(self._position, now)
            for trace, text in db.execute(query, (due_by, _PAGE)):
                spans = _decode_spans(text)
                found = assemble(trace, spans, self._counted(trace, spans))
                for change in found.changes:
                    self._position += 1
                    turn = change.turn
                    turns.append(
                        (self._position, turn.session, trace, turn.last_seen, pack(change))
                    )
                if found.is_closed:
                    dropped.append((trace,))
                    freed += len(text)
                elif found.next_look is None:
                    kept.append((True, now + self._keep_for, trace))
                else:
                    kept.append((False, found.next_look, trace))
                if (size := size + len(text)) > _PAGE_BYTES:
                    break
            if not size:
                return False
            with db:
                db.executemany("INSERT INTO turns VALUES (?, ?, ?, ?, ?)", turns)
                db.executemany("UPDATE traces SET is_done = ?, due = ? WHERE id = ?", kept)
                db.executemany("DELETE FROM traces WHERE id = ?", dropped)
                sessions = dict.fromkeys(SessionKey(TRACES, "", turn[1]) for turn in turns)
                self._journal.add((key, Traced(now / 1e6)) for key in sessions)
            self._bytes -= freed
        return size > _PAGE_BYTES or len(kept) + len(dropped) == _PAGE

    def forget_done(self, now: int) -> None:
        """A page of them. Where room is short, the oldest go before their time."""
        oldest = "SELECT rowid FROM traces WHERE is_done = 1 AND due <= ? ORDER BY due LIMIT ?"
        delete = f"DELETE FROM traces WHERE rowid IN ({oldest}) RETURNING length(spans)"
        with self._journal.using() as db:
            due_by = now + (2 * self._keep_for if self._bytes > MAX_SPAN_BYTES // 2 else 0)
            with db:
                sizes = db.execute(delete, (due_by, _DONE_PAGE)).fetchall()
            self._bytes -= sum(size for (size,) in sizes)

    def _counted(self, trace: str, spans: list[Span]) -> list[Turn]:
        """A trace can last for days, so the turns that were over before these spans are left."""
        since = min((span.start for span in spans if span.kind), default=None)
        query = "SELECT change FROM turns WHERE trace = ? AND last_seen >= ? ORDER BY position"
        with self._journal.using() as db:
            return [unpack(row[0], _CHANGE).turn for row in db.execute(query, (trace, since))]
