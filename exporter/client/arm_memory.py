"""Keeps each session's arms outside its folder, so that they outlast its log.

The sidecar remembers a deleted session, and counts its later turns in the arms that it first had.
So a session that comes back must be served those arms, and not be given new ones.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from msgspec import json

from exporter.client.event_log import warning_on_failure
from exporter.config.enrollment import Arms

FOLDER = ".ab-arms"


class ArmMemory:
    """One session's line: a hash of its id, then its arms. Sessions share 256 files."""

    def __init__(self, agent_folder: Path, session_id: str) -> None:
        digest = hashlib.sha256(session_id.encode()).hexdigest()
        self._path = agent_folder / FOLDER / digest[:2]
        # The newline comes first, so that a write that was cut short spoils no other line.
        self._start = f"\n{digest[2:26]} ".encode()

    def recall(self) -> Arms | None:
        with warning_on_failure(self._path), suppress(FileNotFoundError):
            for rest in self._path.read_bytes().split(self._start)[1:]:
                with suppress(ValueError):
                    return json.decode(rest.partition(b"\n")[0], type=Arms)
        return None

    def keep(self, arms: Arms) -> None:
        with warning_on_failure(self._path):
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab") as file:
                file.write(self._start + json.encode(arms))
