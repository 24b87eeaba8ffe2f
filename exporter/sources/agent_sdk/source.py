"""Where an Agent SDK server keeps its logs, and one reading of one of them."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Raw, json

from exporter.config.enrollment import check_folder_name
from exporter.core.facts import MAX_AGENTS, SessionKey
from exporter.core.problems import Dropped, Problems
from exporter.core.rules import Rules
from exporter.sources import files
from exporter.sources.agent_sdk.events import salvage
from exporter.sources.agent_sdk.forks import Origins, last_owner
from exporter.sources.agent_sdk.lines import BLOCK, Bookmark, LineReader, Rewritten, TooLong
from exporter.sources.agent_sdk.memory import Memory
from exporter.sources.agent_sdk.repeats import Repeats
from exporter.sources.agent_sdk.translate import Translator
from exporter.sources.prices import Prices
from exporter.sources.source import LIVE, UNSURE, Reading

LOG = "events.ndjson"
# Beside `sessions/`, these are never another agent's folder.
_NOT_SLUGS = frozenset({"sessions", "evals"})
_MAY_BE_CLOSED = frozenset({"lost+found", "kv", "memory", "slack", "traces"})
_LIKE_A_LOG = re.compile(r"events\b.*\.(ndjson|jsonl)(?!.*\.(tmp|lock)$).*")
_EXCERPT_BYTES = 4096
_TURN_TYPE = b'"turn.'
_OVERLAP = len(_TURN_TYPE) - 1  # the last search may have ended within it
_decode_cursor = json.Decoder(tuple[Bookmark, Memory] | None).decode


class AgentSdk:
    name = "sdk"
    probe_cost = 1

    def __init__(self, root: str, max_line: int, assignment: Sequence[str], prices: Prices) -> None:
        self.root = root
        self._max_line = max_line
        self._assignment = assignment
        self._prices = prices

    def agent_folders(self, problems: Problems) -> dict[str, str]:
        names = sorted(files.subfolders(self.root))
        slugs = names
        if "sessions" in names:
            slugs = ["", *(name for name in names if name not in _NOT_SLUGS)]
        folders: dict[str, str] = {}
        for slug in slugs:
            path = os.path.join(self.root, slug, "sessions")
            try:
                files.check_folder(self.root, *filter(None, (slug, "sessions")))
            except OSError as error:
                is_closed = isinstance(error, PermissionError) and slug not in _MAY_BE_CLOSED
                if is_closed or os.path.isdir(path):
                    problems.add(Dropped.unreadable, files.explain(error, path))
            else:
                if len(folders) < MAX_AGENTS:
                    folders[slug] = path
                else:
                    problems.add(Dropped.too_many_agents, repr(path))
        return folders

    def folder_name(self, session_id: str) -> str:
        check_folder_name(session_id, "the session id")
        return session_id

    def place(self, key: SessionKey) -> str:
        return next(iter(self.folders(key)))

    def folders(self, key: SessionKey) -> Iterable[str]:
        return (os.path.dirname(self._log(key)),)

    def probe(self, agent_folder: str, session_id: str) -> tuple[int, float]:
        status = os.lstat(f"{agent_folder}/{session_id}/{LOG}")
        return files.stamp_of(status), status.st_mtime

    def end(self, key: SessionKey) -> int:
        return os.lstat(self._log(key)).st_size

    def excerpt(self, key: SessionKey, end: int) -> bytes:
        file, _ = self._open(key)
        try:
            return os.pread(file, min(end, _EXCERPT_BYTES), max(end - _EXCERPT_BYTES, 0))
        finally:
            os.close(file)

    def renamed_from(self, key: SessionKey) -> str | None:
        file, _ = self._open(key)
        try:
            owner = last_owner(file)
        finally:
            os.close(file)
        return None if not owner or os.path.lexists(self._log(key._replace(id=owner))) else owner

    def mid_turn_until(self, key: SessionKey, position: int) -> int | None:
        file, status = self._open(key)
        try:
            if not 0 < status.st_size - position <= BLOCK:
                return None
            start = max(position - _OVERLAP, 0)
            new = os.pread(file, status.st_size - start, start)
        finally:
            os.close(file)
        return None if _TURN_TYPE in new else start + len(new)

    def read(
        self,
        key: SessionKey,
        cursor: Raw,
        rules: Rules,
        until: int,
        budget: int,
        problems: Problems,
    ) -> Reading:
        bookmark, memory = _decode_cursor(cursor) or (Bookmark(), Memory.new())
        path = self._log(key)
        file, status = self._open(key, None if bookmark.offset else problems)
        origins = Origins(file, key.id, lambda other: self._open(key._replace(id=other))[0])
        try:
            reader = LineReader(file, bookmark, self._max_line, can_wait=until == LIVE)
            translator = Translator(
                memory,
                Repeats(memory, file),
                origins,
                rules,
                self._assignment,
                self._prices,
                problems,
                path,
                key.id,
                status.st_mtime,
            )
            for offset, found in reader.blocks(min(until, status.st_size), budget, _is_event):
                if isinstance(found, Rewritten):
                    memory.start_again()
                    problems.add(Dropped.rewritten_log, repr(path))
                    os.close(self._open(key, problems)[0])  # it may have been rotated
                elif not isinstance(found, TooLong):
                    translator.feed(offset, found)
                elif not memory.is_rereading:
                    problems.add(Dropped.oversized_line, f"{path!r} at byte {offset}")
        finally:
            origins.close()
            os.close(file)
        is_all = reader.is_done and until >= status.st_size and not reader.ends_in_hole
        return Reading(
            facts=translator.facts(),
            cursor=Raw(json.encode((reader.bookmark, memory))),
            position=reader.bookmark.offset,
            more=not reader.is_done,
            stamp=files.trusted_stamp(status) if is_all else UNSURE,
            modified=status.st_mtime,
            bytes_read=reader.bytes_read,
            events_read=translator.events,
        )

    def why_empty(self) -> str:
        root = Path(self.root)
        nearby = {
            LOG: root.parent.parent,
            f"*/{LOG}": root.parent,
            f".agent-serve/sessions/*/{LOG}": root / ".agent-serve",
        }
        for pattern, likely in nearby.items():
            if any(root.glob(pattern)):
                return f"the root looks a level off: try --state-root {likely}"
        if deeper := next(root.glob(f"*/*/sessions/*/{LOG}"), None):
            return f"the root looks a level off: try --state-root {deeper.parents[3]}"
        return f"logs are expected at sessions/<id>/{LOG} or <agent>/sessions/<id>/{LOG}"

    def why_unassigned(self) -> str:
        event, experiment, variant = self._assignment
        return (
            f"no log has a usable {event!r} event. If its keys are not {experiment!r} and "
            f"{variant!r}, set assignment_experiment_field and assignment_variant_field. If it has "
            "another name, set assignment_event. Or else the server's release has no A/B support, "
            "or no experiment is defined on it"
        )

    def _log(self, key: SessionKey) -> str:
        return f"{self._folder(key)}/{LOG}"

    def _folder(self, key: SessionKey) -> str:
        agent = f"{key.agent}/" if key.agent else ""
        return f"{self.root}/{agent}sessions/{key.id}"

    def _open(
        self, key: SessionKey, problems: Problems | None = None
    ) -> tuple[int, os.stat_result]:
        """With `problems`, it reports the files beside the log that look like logs too."""
        path = (key.agent, "sessions", key.id) if key.agent else ("sessions", key.id)
        folder = files.open_folder(self.root, *path)
        try:
            if problems is not None and (others := _other_logs(where := self._folder(key))):
                names = ", ".join(map(repr, sorted(others)[:10]))
                problems.add(Dropped.unread_file, f"{names} in {where!r}", len(others))
            return files.open_file(folder, LOG)
        finally:
            os.close(folder)


def _other_logs(folder: str) -> list[str]:
    try:
        names = os.listdir(folder)
    except OSError:  # its log may be readable all the same
        return []
    return [name for name in names if name != LOG and _LIKE_A_LOG.match(name)]


def _is_event(tail: bytes) -> bool:
    return tail.rstrip().endswith(b"}") and salvage(tail) is not None
