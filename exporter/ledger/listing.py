"""Pages through the stored sessions, newest first."""

import base64
from functools import lru_cache
from zlib import crc32

from msgspec import DecodeError, Struct, json

from exporter.core.facts import SessionKey
from exporter.core.metrics import error_turns
from exporter.core.session import FROM_THE_START, Session
from exporter.errors import UserError
from exporter.ledger.view import LedgerView

_FAILED_BEFORE = "!"


class Selection(Struct, frozen=True, kw_only=True):
    principal: str | None = None  # None is everyone's
    agent: str | None = None
    experiment: str | None = None
    variant: str | None = None
    failed: bool | None = None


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
    rows = view.query(
        f"""SELECT started, rowid, source, agent, id, state FROM sessions INDEXED BY sessions_listed
        WHERE {where} ORDER BY started DESC, rowid DESC LIMIT ?""",
        (*_position(page), *conditions.values(), limit + 1),
    )
    sessions = [(SessionKey(*row[2:5]), view.decode_session(row[5])) for row in rows[:limit]]
    if len(rows) <= limit:
        return sessions, None
    return sessions, base64.urlsafe_b64encode(json.encode(rows[limit - 1][:2])).decode().rstrip("=")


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
