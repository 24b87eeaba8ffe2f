"""Migrates a ledger from format 1 to format 2.

It works on plain JSON and names everything itself, so that no later change to the types or to the
table of metrics can alter what it does.
"""

import sqlite3
from typing import Any

from msgspec import DecodeError, Raw, json

from exporter.ledger.database import pack, unpack

_PAGE = 1000
_STALE_STAMP = 0  # no log has it, so the session is read at the first start
_OBJECT = json.Decoder(dict[str, Any])
_FIELDS = json.Decoder(dict[str, Raw])
_NOT_KEPT = (
    "failedTimeMs",
    "unpricedTimeMs",
    "unpricedFailures",
    "unmeteredTurns",
    "unmeteredTimeMs",
    "untimedTurns",
)

# Format 1 kept one flat set of sums and products. These are the ratios that they served.
_RATIOS = (
    *(("turns", None), ("openTurns", None), ("costUsd", None), ("toolErrors", "toolCalls")),
    *((of, "turns") for of in ("errorTurns", "completedTurns", "toolCalls", "wallTimeMs")),
    *((of, "completedTurns") for of in ("inputTokens", "outputTokens", "costUsd", "unpricedTurns")),
)
_FORMULAS = {
    "errorTurns": "turnFailures - turnCancellations",
    "completedTurns": "turns - turnFailures",
    "openTurns": "hungTurns>3600",  # an open turn whose start is not on record counts as hung
}


def migrate(db: sqlite3.Connection) -> None:
    rule_ids = _migrate_metadata(db)
    _mark_unnamed_calls(db)
    for rowid, stored in db.execute("SELECT rowid, sums FROM days").fetchall():
        sums = _sums_by_ratio(unpack(stored, _OBJECT), rule_ids)
        db.execute("UPDATE days SET sums = ? WHERE rowid = ?", (pack(sums), rowid))
    db.execute(
        """CREATE TABLE buckets (
            arm BLOB, day INTEGER, bucket INTEGER, sums BLOB NOT NULL,
            PRIMARY KEY (arm, day, bucket)
        )"""
    )
    db.execute("ALTER TABLE sessions DROP COLUMN epoch")
    db.execute("ALTER TABLE sessions ADD COLUMN rules TEXT NOT NULL DEFAULT ''")
    db.execute("ALTER TABLE sessions ADD COLUMN open_for REAL")
    db.execute("CREATE INDEX sessions_open ON sessions (open_for) WHERE open_for IS NOT NULL")
    query = "SELECT rowid, gone, state FROM sessions WHERE rowid > ? ORDER BY rowid LIMIT ?"
    last = 0
    while rows := db.execute(query, (last, _PAGE)).fetchall():
        migrated, unsettled, last = [], [], rows[-1][0]
        for rowid, gone, state in rows:
            try:
                stored = unpack(state, _FIELDS)
            except DecodeError:
                if gone is None:  # there is no telling how much of its log was counted
                    raise
                # As when a deleted session's row expires, its arms keep what it added.
                db.execute("DELETE FROM sessions WHERE rowid = ?", (rowid,))
                continue
            if "history" not in stored and _is_unsettled(stored, gone is not None):
                # The fold settles it at its next reading: as history, so that no counter jumps.
                stored["history"] = stored.get("position", Raw(b"0"))
                unsettled.append((_STALE_STAMP, rowid))
            migrated.append((*_session(stored, rule_ids), rowid))
        db.executemany("UPDATE sessions SET state = ?, rules = ? WHERE rowid = ?", migrated)
        db.executemany("UPDATE sessions SET stamp = ?, gone = NULL WHERE rowid = ?", unsettled)


def _mark_unnamed_calls(db: sqlite3.Connection) -> None:
    """Format 1 kept errors by tool, but not calls. Later calls must not pass for all of them."""
    for rowid, stored in db.execute("SELECT rowid, totals FROM arms").fetchall():
        arm = unpack(stored, _OBJECT)
        if calls := arm.get("folded", {}).get("toolCalls"):
            arm["folded"]["toolResult:unknown"] = calls
            db.execute("UPDATE arms SET totals = ? WHERE rowid = ?", (pack(arm), rowid))


def _is_unsettled(stored: dict[str, Raw], is_gone: bool) -> bool:
    """Format 1 held back what came after the last turn, and kept a deleted log's turn open."""
    running = _OBJECT.decode(stored.get("running", b"{}"))
    if is_gone:
        return bool(running or _OBJECT.decode(stored.get("settled", b"{}")).get("openTurns"))
    return bool(running) and running.get("openTurns", 0) <= 0


def _migrate_metadata(db: sqlite3.Connection) -> list[int]:
    """Returns the ids of the rules in force. Format 1 called them serials."""
    if not (row := db.execute("SELECT value FROM head").fetchone()):
        return []
    metadata = unpack(row[0], _OBJECT)
    former, recounted_to = metadata.pop("revisions"), metadata.pop("epoch")
    kept = [
        {
            "id": entry["serial"],
            "experiment": entry["experiment"],
            "name": entry["name"],
            "number": entry["revision"],
            "fingerprints": [entry["fingerprint"]] if entry["fingerprint"] else [],
            "outline": "",
            "state": "complete" if entry["serial"] <= recounted_to else "behind",
        }
        for entry in former
    ]
    metadata["rules"] = {"kept": kept, "last_id": max((r["id"] for r in kept), default=0)}
    metadata["roots"] = {path: metadata["created"] for _, path in metadata["roots"]}
    db.execute("UPDATE head SET value = ?", (pack(metadata),))
    return sorted(entry["serial"] for entry in former if entry["fingerprint"])


def _sums_by_ratio(flat: dict[str, int], rule_ids: list[int]) -> dict[str, list[int]]:
    n = flat.get("sessions", 0)
    sums = {"sessions": [n, 0, 0, 0, 0, 0]}
    for of, per in _RATIOS if "turns" in flat else ():  # skips have only `sessions`
        key = " / ".join(_FORMULAS.get(name, name) for name in (of, per) if name)
        below = [flat[per], flat[f"{per}:{per}"], flat[f"{of}:{per}"]] if per else [n, n, flat[of]]
        sums[key] = [n, flat[of], flat[f"{of}:{of}"], *below]
    for rule in (f"custom:{rule_id}" for rule_id in rule_ids):
        if rule in flat:
            read, total = flat[f"{rule}:sessions"], flat[rule]
            squares = flat[f"{rule}:{rule}"]
            sums[f"{rule} - {rule}:negative"] = [read, total, squares, read, read, total]
    return sums


def _session(stored: dict[str, Raw], rule_ids: list[int]) -> tuple[bytes, str]:
    """Its state, and its `rules` column. A recount that was under way starts again."""
    session: dict[str, object] = {k: v for k, v in stored.items() if k not in ("epoch", "recount")}
    read_until = json.decode(stored.get("epoch", b"0"))
    if rules := [rule_id for rule_id in rule_ids if rule_id <= read_until]:
        session["rules"] = dict.fromkeys(rules, True)
    if _OBJECT.decode(stored.get("settled", b"{}")).get("turns"):
        session["unknown"] = _NOT_KEPT
    if _OBJECT.decode(stored.get("running", b"{}")).get("openTurns", 0) > 0:
        session["is_in_turn"] = True
    return pack(session), "".join(f"<{rule_id}>" for rule_id in rules)
