"""Keeps each session's arms outside its folder, so that they outlast its log.

The sidecar remembers a deleted session, and counts its later turns in the arms that it first had.
So a session that comes back must be served those arms, and not be given new ones.
"""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec import json

from exporter.client.event_log import warning_on_failure
from exporter.config.enrollment import Arms

FOLDER = ".ab-arms"

T = TypeVar("T")


class ArmMemory:
    """A line has a hash of a session's id, then its arms or an experiment that it has left.

    Sessions share 256 files.
    """

    def __init__(self, agent_folder: Path, session_id: str) -> None:
        digest = hashlib.sha256(session_id.encode()).hexdigest()
        self._path = agent_folder / FOLDER / digest[:2]
        # The newline comes first, so that a write that was cut short spoils no other line.
        self._start = f"\n{digest[2:26]} ".encode()

    def recall(self) -> Arms | None:
        return next(iter(self._values(Arms)), None)

    def recall_departures(self) -> set[str]:
        return set(self._values(str))

    def keep(self, arms: Arms) -> None:
        self._add(arms)

    def keep_departure(self, experiment: str) -> None:
        self._add(experiment)

    def _values(self, kind: type[T]) -> list[T]:
        values = []
        with warning_on_failure(self._path), suppress(FileNotFoundError):
            for rest in self._path.read_bytes().split(self._start)[1:]:
                with suppress(ValueError):
                    values.append(json.decode(rest.partition(b"\n")[0], type=kind))
        return values

    def _add(self, value: object) -> None:
        with warning_on_failure(self._path):
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab") as file:
                file.write(self._start + json.encode(value))
