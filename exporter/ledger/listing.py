"""Pages through the stored sessions, newest first."""

import base64
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from zlib import crc32

from msgspec import DecodeError, Struct, json

from exporter.core.facts import SessionKey
from exporter.core.metrics import error_turns
from exporter.core.session import FROM_THE_START, Session
from exporter.errors import UserError
from exporter.ledger.signs import Sign
from exporter.ledger.view import LedgerView

_FAILED_BEFORE = "!"
_ROWS_AT_ONCE = 500  # no other thread can read the ledger meanwhile


class Selection(Struct, frozen=True, kw_only=True):
    principal: str | None = None  # None is everyone's
    agent: str | None = None
    experiment: str | None = None
    variant: str | None = None
    failed: bool | None = None
    signs: tuple[Sign, ...] = ()

    def has_signs(self, session: Session) -> bool:
        """All of them, in one of the arms that are selected."""
        return not self.signs or any(
            all(sign.is_in(session, name, member) for sign in self.signs)
            for name, member in session.arms.items()
            if member.counted and member.variant is not None
            if self.experiment in (None, name) and self.variant in (None, member.variant)
        )


def index_columns(session: Session, is_gone: bool) -> tuple[object, ...]:
    """The session's `started`, `failed`, `principal` and `arms`. With no `arms`, it is unlisted."""
    if is_gone and not session.is_unread:
        return None, None, None, None
    marks = [_mark(name, m.variant) for name, m in session.arms.items() if m.counted]
    if has_failed := error_turns(session.settled_for(FROM_THE_START)) > 0:
        # A variant is not to blame for what failed before the session joined it.
        marks += [
            _FAILED_BEFORE + _mark(name, None)
            for name, member in session.arms.items()
            if member.counted and error_turns(session.settled_for(member)) <= 0
        ]
    return session.started, has_failed, session.principal, "".join(marks) or None


def newest_sessions(
    view: LedgerView, selection: Selection, limit: int, page: str | None
) -> tuple[list[tuple[SessionKey, Session]], str | None]:
    """One page, and the token of the next if there is one."""
    step = _ROWS_AT_ONCE if selection.signs else limit + 1
    found = list(islice(_selected(view, selection, _position(page), step), limit + 1))
    sessions = [(key, session) for _, key, session in found[:limit]]
    if len(found) <= limit:
        return sessions, None
    return sessions, base64.urlsafe_b64encode(json.encode(found[limit - 1][0])).decode().rstrip("=")


def all_sessions(view: LedgerView, experiment: str | None) -> Iterator[tuple[str, Session]]:
    """Each with its agent, deleted ones included. Most of other experiments' are left out."""
    query = """SELECT rowid, agent, iif(arms IS NULL OR instr(arms, ?), state, NULL) FROM sessions
        WHERE rowid > ? ORDER BY rowid LIMIT ?"""
    last = 0
    while rows := view.query(query, (_mark(experiment, None), last, _ROWS_AT_ONCE)):
        last, rows = rows[-1][0], [row for row in rows if row[2] is not None]
        sessions = view.decode_sessions([state for _, _, state in rows])
        yield from zip([agent for _, agent, _ in rows], sessions, strict=True)


def _selected(
    view: LedgerView, selection: Selection, before: tuple[float, float], step: int
) -> Iterator[tuple[tuple[float, float], SessionKey, Session]]:
    failed = "failed"
    if selection.experiment is not None:  # a mark is only a hash, so it is safe in SQL
        failed += f" AND NOT instr(arms, '{_FAILED_BEFORE}{_mark(selection.experiment, None)}')"
    conditions: dict[str, object] = {
        "principal = ?": selection.principal,
        "agent = ?": selection.agent,
        f"({failed}) = ?": selection.failed,
        "instr(arms, ?)": _mark(selection.experiment, selection.variant) or None,
    }
    conditions = {sql: value for sql, value in conditions.items() if value is not None}
    where = " AND ".join(("arms IS NOT NULL", "(started, rowid) < (?, ?)", *conditions))
    matches = "CAST(substr(state, 5) AS TEXT) GLOB ?"  # the JSON follows a checksum
    may_have = [f"({' OR '.join([matches] * len(sign.patterns))})" for sign in selection.signs]
    patterns = [pattern for sign in selection.signs for pattern in sign.patterns]
    is_candidate = " AND ".join(may_have) or "1"
    query = f"""SELECT started, rowid, source, agent, id, iif({is_candidate}, state, NULL)
        FROM sessions INDEXED BY sessions_listed
        WHERE {where} ORDER BY started DESC, rowid DESC LIMIT ?"""
    while rows := view.query(query, (*patterns, *before, *conditions.values(), step)):
        for row in (row for row in rows if row[5] is not None):
            if selection.has_signs(session := view.decode_session(row[5])):
                yield row[:2], SessionKey(*row[2:5]), session
        before = rows[-1][:2]


def _position(page: str | None) -> tuple[float, float]:
    if page is None:
        return float("inf"), 0
    try:
        return json.decode(base64.urlsafe_b64decode(page + "=="), type=tuple[float, float])
    except (ValueError, DecodeError):
        raise UserError("`page` must be the `nextPage` of an earlier answer") from None


@lru_cache(4096)
def _mark(experiment: str | None, variant: str | None) -> str:
    """Short hashes, so that a filter scans a small index. Either half can be searched for."""
    first = "" if experiment is None else f"<{crc32(experiment.encode()):08x}"
    return first if variant is None else f"{first}={crc32(variant.encode()):08x}"
