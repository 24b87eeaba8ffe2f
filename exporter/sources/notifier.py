"""File notifications for the session folders that are likely to change. They are only hints."""

import os
import threading
from collections.abc import Callable, Container, Iterable, Mapping

from watchfiles import watch

from exporter.core.facts import SessionKey
from exporter.sources.source import Source
from exporter.sources.sweep import Sweep
from exporter.text import is_text

# A watcher cannot take new paths, so it is rebuilt. Until then, new sessions are polled quickly.
REBUILD_SECONDS = 5
POLL_SECONDS = 0.025
_MAX_POLLED = 320
_MAX_BUSY = 256


class Notifier:
    def __init__(
        self,
        sources: Mapping[str, Source],
        sweep: Sweep,
        deliver: Callable[[list[str]], None],
        on_failure: Callable[[str], None],
    ) -> None:
        self.polled: dict[SessionKey, None] = {}
        self._sources = sources
        self._sweep = sweep
        self._deliver = deliver
        self._on_failure = on_failure
        self._sessions: dict[str, SessionKey] = {}
        self._shelves: dict[str, tuple[str, str]] = {}
        self._watchers: list[_Watcher] = []
        self._built = float("-inf")

    def keys_for(self, paths: Iterable[str], now: float) -> list[SessionKey]:
        keys = []
        for path in paths:
            folder, _, name = path.rpartition("/")
            if key := self._sessions.get(folder):
                keys.append(key)
            elif (shelf := self._shelves.get(folder)) and is_text(name):
                if os.path.isfile(path):
                    continue
                keys.append(key := SessionKey(*shelf, name))
                self._sweep.announce(key, now)
                self._sessions.pop(path, None)  # a folder that is made again is no longer watched
                if len(self.polled) < _MAX_POLLED:
                    self.polled[key] = None
        return keys

    def follow(self, now: float, busy: Container[SessionKey]) -> None:
        """Keeps the watches on the recent sessions. Call it after each sweep.

        The busy ones are polled instead, which is cheaper than hearing of each of their writes.
        """
        if self._watchers and self._watchers[-1].is_watching:
            while len(self._watchers) > 1:
                self._watchers.pop(0).stop()
        recent = self._sweep.recent(now)
        folders = {path: key for key in recent for path in self._sources[key.source].folders(key)}
        let_go = set([key for key in recent if key in busy][:_MAX_BUSY])
        sessions = {folder: key for folder, key in folders.items() if key not in let_go}
        shelves = {shelf.path: key for key, shelf in self._sweep.shelves.items() if shelf.path}
        unwatched = [key for folder, key in folders.items() if folder not in self._sessions]
        self.polled = dict.fromkeys(unwatched[:_MAX_POLLED])
        is_alive = self._watchers and self._watchers[-1].is_alive()
        is_stale = let_go != set(unwatched) or shelves != self._shelves or not is_alive
        if not (is_stale and shelves) or (
            abs(now - self._built) < REBUILD_SECONDS and shelves == self._shelves
        ):
            return
        self._sessions, self._shelves, self._built = sessions, shelves, now
        self.polled |= dict.fromkeys(let_go)
        paths = [path for path in (*shelves, *sessions) if os.path.isdir(path)]
        self._watchers = [watcher for watcher in self._watchers if watcher.is_alive()]
        step_ms = 10 if sessions or let_go else 50  # each step costs a wake-up
        self._watchers.append(_Watcher(paths, step_ms, self._deliver, self._on_failure))

    def close(self) -> None:
        for watcher in self._watchers:
            watcher.stop()
        for watcher in self._watchers:
            watcher.join()


class _Watcher(threading.Thread):
    def __init__(
        self,
        paths: list[str],
        step_ms: int,
        deliver: Callable[[list[str]], None],
        on_failure: Callable[[str], None],
    ) -> None:
        super().__init__(name="watcher", daemon=True)
        self.is_watching = False
        self._paths = paths
        self._step_ms = step_ms
        self._deliver = deliver
        self._on_failure = on_failure
        self._stopping = threading.Event()
        self.start()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        try:
            for changes in watch(
                *self._paths,
                watch_filter=None,
                debounce=10,
                step=self._step_ms,
                stop_event=self._stopping,
                rust_timeout=400,
                yield_on_timeout=True,
                force_polling=False,
                recursive=False,  # a session's workspace can hold any number of folders
                ignore_permission_denied=False,
            ):
                self.is_watching = True
                if changes:
                    self._deliver([path for _, path in changes])
        except FileNotFoundError:
            pass  # a session was deleted meanwhile, and the next watcher will do without it
        except (OSError, RuntimeError) as error:
            self._on_failure(f"{type(error).__name__}: {str(error)[:100]!r}")
