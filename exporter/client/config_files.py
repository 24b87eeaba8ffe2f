"""The experiments' files, which the Recorder looks at before every turn."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from exporter.config.folder import Files, read_folder

_COARSEST_SECONDS = 2  # on some file systems, two changes this close can get the same time


class ConfigFiles:
    """Reads them again only if `stat` shows a change, which is far quicker to ask."""

    def __init__(self, folder: Path | None, clock: Callable[[], float] = time.time) -> None:
        self._folder = folder
        self._clock = clock
        self._folders = [str(folder), str(folder / "ab")] if folder else []
        self._paths = self._folders
        self._stamps: list[tuple[float, int, int]] | None = None
        self._files: Files = {}

    def read(self) -> Files:
        if (stamps := list(map(_stamp, self._paths))) == self._stamps:
            return self._files
        self._stamps, old = None, self._clock() - _COARSEST_SECONDS
        self._files = read_folder(self._folder).experiments
        paths = [*self._folders, *map(str, self._files)]
        if paths == self._paths and all(changed < old for changed, _, _ in stamps):
            self._stamps = stamps
        self._paths = paths
        return self._files


def _stamp(path: str) -> tuple[float, int, int]:
    try:
        found = os.stat(path)
    except OSError:
        return 0, 0, 0
    return found.st_ctime, found.st_ino, found.st_size
