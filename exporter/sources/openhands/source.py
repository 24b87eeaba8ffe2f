"""Where an OpenHands agent server keeps its conversations, and how to tell that one changed."""

import errno
import os
import time
from collections.abc import Callable, Iterable

from msgspec import Raw, json

from exporter.core.facts import SessionKey
from exporter.core.problems import Problems
from exporter.core.rules import Rules
from exporter.sources import files
from exporter.sources.openhands.folder import EVENTS, FOLDER_NAME, META, STATE, Folder, folder_name
from exporter.sources.openhands.parents import oldest_ancestor
from exporter.sources.openhands.reading import Cursor, Reader
from exporter.sources.openhands.records import decode_meta
from exporter.sources.prices import Prices
from exporter.sources.source import UNSURE, Reading

_LAYOUT = f"--openhands-root must hold <32 hex digits>/{META}, as workspace/conversations does"
_decode_cursor = json.Decoder(Cursor | None).decode


class OpenHands:
    name = "openhands"
    probe_cost = 5  # a probe looks at three files, where a log's looks at one

    def __init__(
        self, root: str, max_bytes: int, prices: Prices, clock: Callable[[], float] = time.time
    ) -> None:
        self.root = root
        self._max_bytes = max_bytes
        self._prices = prices
        self._clock = clock
        self._found = UNSURE, False  # the root's stamp, and whether it held a conversation then

    def agent_folders(self, problems: Problems) -> dict[str, str]:
        files.check_folder(self.root)
        return {"": self.root}

    def folder_name(self, session_id: str) -> str:
        if name := folder_name(session_id):
            return name
        raise ValueError("the session id must be the UUID of an OpenHands conversation")

    def place(self, key: SessionKey) -> str:
        return next(iter(self.folders(key)))

    def folders(self, key: SessionKey) -> Iterable[str]:
        return f"{self.root}/{key.id}", f"{self.root}/{key.id}/{EVENTS}"

    def probe(self, agent_folder: str, session_id: str) -> tuple[int, float]:
        return self._stamp(session_id, files.stamp_of)

    def end(self, key: SessionKey) -> int:
        with self._open(key) as folder:
            return len(folder.events())

    def read(
        self,
        key: SessionKey,
        cursor: Raw,
        rules: Rules,
        until: int,
        budget: int,
        problems: Problems,
    ) -> Reading:
        place = _decode_cursor(cursor) or Cursor()
        with self._open(key) as folder:
            stamp, modified = self._stamp(key.id, files.trusted_stamp)
            reader = Reader(folder, place, rules, self._prices, until, self._clock())
            facts = reader.read(budget)
        for kind, problem in reader.problems.items():  # only now, as a failed reading is repeated
            problems.add(kind, problem.first, problem.count)
        return Reading(
            facts=facts,
            cursor=Raw(json.encode(place)),
            position=place.position,
            more=reader.has_more,
            stamp=UNSURE if reader.has_more or reader.is_waiting else stamp,
            modified=modified,
            bytes_read=folder.bytes_read,
            events_read=reader.events_read,
        )

    def is_child(self, key: SessionKey) -> bool:
        with self._open(key) as folder:
            file = folder.file(META)
            if not (meta := file and decode_meta(file.content or b"")):
                raise OSError(errno.EINVAL, "it is missing or damaged", META)
            return oldest_ancestor(folder, meta) is not None

    def why_empty(self) -> str:
        return f"{_LAYOUT}; a run in a cloud sandbox leaves no files here"

    def why_unassigned(self) -> str:
        return (
            "no conversation has the tags experimentid and variant, which an automation sets when "
            "its request has experiment_id and variants"
        )

    def _open(self, key: SessionKey) -> Folder:
        if key.agent:  # only an enrollment can name one, and it would count the conversation twice
            raise ValueError("an OpenHands conversation has no `agent`; leave it out")
        self._ignore_other_folders(key.id)
        if FOLDER_NAME.fullmatch(key.id):
            return Folder(self.root, key.id, self._max_bytes)
        os.lstat(f"{self.root}/{key.id}")
        raise OSError(errno.EINVAL, f"it is no conversation; {_LAYOUT}")

    def _stamp(
        self, session_id: str, stamp_of: Callable[[os.stat_result], int]
    ) -> tuple[int, float]:
        """The folder's own time is no help: a lease in it is renewed while nothing happens."""
        self._ignore_other_folders(session_id)
        top, stamps, modified = f"{self.root}/{session_id}/", [], 0.0
        for name in (EVENTS, STATE, META):
            try:
                status = os.lstat(top + name)
            except FileNotFoundError:
                continue
            stamps.append(stamp_of(status))
            modified = max(modified, status.st_mtime)
        if not stamps:
            return UNSURE, os.lstat(top).st_mtime
        return UNSURE if UNSURE in stamps else hash(tuple(stamps)), modified

    def _ignore_other_folders(self, name: str) -> None:
        """Agents keep caches here. Only a root with no conversation at all may be the wrong one."""
        if FOLDER_NAME.fullmatch(name):
            return
        if name[0] == "." or name in ("lost+found", "npm-cache") or self._has_conversations():
            raise FileNotFoundError

    def _has_conversations(self) -> bool:
        """Each folder of a wrong root asks, so the answer is kept until the root changes."""
        stamp = files.trusted_stamp(os.stat(self.root))
        if stamp == UNSURE or stamp != self._found[0]:
            with os.scandir(self.root) as entries:
                self._found = stamp, any(FOLDER_NAME.fullmatch(entry.name) for entry in entries)
        return self._found[1]
