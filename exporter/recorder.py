"""For agents in Python: enrolls a session, and writes the log that the sidecar reads.

It runs inside the agent, so a log that cannot be written is a warning, never an exception.
"""

import fcntl
import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import DecodeError, json

from exporter.errors import UserError
from exporter.experiments.definition import Experiment, Variant
from exporter.experiments.enrollment import (
    Applicant,
    Arms,
    choose_arms,
    instructions_of,
    variants_of,
)
from exporter.experiments.folder import load_experiments, read_folder

log = logging.getLogger("exporter")
_Entry = tuple[str, Mapping[str, Any]]
_INDEX = re.compile(rb'^\{"index":(\d+)', re.MULTILINE)


class Recorder:
    """`config` is the folder that the sidecar reads. Changes to it apply to later sessions."""

    def __init__(
        self,
        state_root: str | os.PathLike[str],
        config: str | os.PathLike[str] | None = None,
        *,
        agent: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._root = Path(state_root).absolute()
        self._config = None if config is None else Path(config).absolute()
        self._agent = agent
        self._clock = clock
        self._files = read_folder(self._config)
        self._experiments = load_experiments(self._files).experiments

    def session(
        self,
        session_id: str,
        *,
        channel_id: str | None = None,
        purpose: str | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> "RecordedSession":
        """Enrolls a new session, or reopens a known one with the arms that it has."""
        applicant = Applicant(session_id, self._agent, channel_id, purpose, dict(attributes or {}))
        if applicant.is_eval:
            return RecordedSession(None, {}, {})
        experiments = self._current_experiments()
        folder = self._root / (self._agent or "") / "sessions" / session_id
        events = _EventLog(folder / "events.ndjson", self._clock)
        arms: Arms = {}
        with events.locked() as file:
            if file and file.seek(0, os.SEEK_END):
                arms = _arms_in(file)
            elif file:
                chosen = choose_arms(experiments, applicant, _warn_of_split)
                entries: list[_Entry] = [("session.started", {"channelId": channel_id})]
                entries += (
                    ("ab.assigned", {"experiment": e, "variant": v}) for e, v in chosen.items()
                )
                events.write(file, entries)
                arms = chosen  # only once they are on disk
        return RecordedSession(events, arms, variants_of(experiments, arms))

    def _current_experiments(self) -> Mapping[str, Experiment]:
        try:
            if (files := read_folder(self._config)) != self._files:
                self._experiments, self._files = load_experiments(files).experiments, files
        except UserError as error:
            log.warning("the config is invalid, so the last good one stays: %s", error)
        return self._experiments


class RecordedSession:
    def __init__(
        self, events: "_EventLog | None", arms: Arms, variants: dict[str, Variant]
    ) -> None:
        self.abs = arms
        """Each experiment's variant key, or None where the session was skipped."""
        self.variants = variants
        """The declaration of each of those variants."""
        self.instructions = instructions_of(variants)
        """What to append to the agent's own instructions, on every turn."""
        self._events = events

    @contextmanager
    def turn(self) -> Iterator["Turn"]:
        """Records a turn: failed if it raises, and cancelled if it is interrupted."""
        turn = Turn(self._events)
        turn.event("turn.started")
        try:
            yield turn
        except BaseException as error:
            turn.fail(type(error).__name__, cancelled=not isinstance(error, Exception))
            raise
        finally:
            turn.event(*turn._ending())


class Turn:
    def __init__(self, events: "_EventLog | None") -> None:
        self._events = events
        self._id = f"turn_{os.urandom(6).hex()}"
        self._usage: dict[str, int] = {}
        self._cost: float | None = None
        self._failure: dict[str, str] | None = None

    def tool_result(self, name: str, *, is_error: bool = False) -> None:
        self.event("action.result", {"toolName": name, "isError": bool(is_error)})

    def usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        cost_usd: float | None = None,
    ) -> None:
        """Adds one model call's usage. A turn with no `cost_usd` counts as unpriced."""
        for key, tokens in (
            ("inputTokens", input_tokens),
            ("outputTokens", output_tokens),
            ("cacheReadTokens", cache_read_tokens),
            ("cacheWriteTokens", cache_write_tokens),
        ):
            self._usage[key] = self._usage.get(key, 0) + int(tokens or 0)
        if cost_usd is not None:
            self._cost = (self._cost or 0) + float(cost_usd)

    def fail(self, code: str = "failed", *, cancelled: bool = False) -> None:
        """Makes the turn end as failed, without raising."""
        self._failure = {"code": code, "status": "cancelled" if cancelled else "error"}

    def event(self, type: str, data: Mapping[str, Any] | None = None) -> None:
        """Writes an event of your own, for a derive rule to count."""
        if self._events:
            with self._events.locked() as file:
                if file:
                    self._events.write(file, [(type, data or {})], self._id)

    def _ending(self) -> _Entry:
        if self._failure:
            return "turn.failed", self._failure
        cost = {} if self._cost is None else {"cost": {"totalUsd": self._cost}}
        return "turn.completed", {"usage": self._usage, **cost}


class _EventLog:
    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self._path = path
        self._clock = clock

    @contextmanager
    def locked(self) -> Iterator[BinaryIO | None]:
        """The file, kept from other threads and processes, or None if it cannot be opened."""
        is_open = False
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                is_open = True
                yield file
        except (OSError, TypeError, UnicodeError) as error:
            why = error.strerror if isinstance(error, OSError) else "the data is not JSON"
            log.warning("cannot record to %s: %s", self._path, why)
            if not is_open:
                yield None

    def write(self, file: BinaryIO, entries: Iterable[_Entry], turn_id: str | None = None) -> None:
        at = datetime.fromtimestamp(self._clock(), UTC).isoformat(timespec="milliseconds")
        shared = {"sessionId": self._path.parent.name, "turnId": turn_id, "at": f"{at[:-6]}Z"}
        envelope = {key: value for key, value in shared.items() if value}
        lines = (
            json.encode({"index": index, **envelope, "type": kind, "data": dict(data)}) + b"\n"
            for index, (kind, data) in enumerate(entries, _next_index(file))
        )
        file.write(b"".join(lines))
        file.flush()


def _next_index(file: BinaryIO) -> int:
    size, reach = file.seek(0, os.SEEK_END), 1024
    while True:
        file.seek(max(size - reach, 0))
        if indexes := _INDEX.findall(file.read()):
            return int(indexes[-1]) + 1
        if reach >= size:
            return 0
        reach *= 16


def _arms_in(file: BinaryIO) -> Arms:
    arms: Arms = {}
    file.seek(0)
    with suppress(DecodeError, KeyError):
        for event in map(json.decode, file):
            if event["type"] == "ab.assigned":
                arms.setdefault(event["data"]["experiment"], event["data"]["variant"])
            elif event["type"] != "session.started":
                break
    return arms


def _warn_of_split(failure: str) -> None:
    log.warning("a split failed, so the session is skipped: %s", failure)
