"""File notifications for agents' folders and for chosen sessions. They are only hints."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping

from watchfiles import watch

from exporter.core.facts import SessionKey
from exporter.sources.source import FolderSource
from exporter.sources.sweep import Agent
from exporter.text import is_text

# A running watcher cannot take new paths, so it is replaced, at most this often.
_REPLACE_SECONDS = 5
# A watcher wakes once a step, and delivers a change one or two steps after it is made.
_STEP_MS = 40


class Notifier:
    """Calls `deliver` with changed paths, and `on_failure` with a reason, on its own threads."""

    def __init__(
        self,
        sources: Mapping[str, FolderSource],
        deliver: Callable[[list[str]], None],
        on_failure: Callable[[str], None],
    ) -> None:
        self._sources = sources
        self._deliver = deliver
        self._on_failure = on_failure
        self._watchers: list[_Watcher] = []  # the newest is last
        self._replaced = float("-inf")
        # What the newest watcher was given, and which of those sessions are watched already.
        self._given_agents: dict[str, Agent] = {}
        self._agents: dict[str, Agent] = {}
        self._sessions: dict[str, SessionKey] = {}
        self._given: set[SessionKey] = set()
        self._watched: set[SessionKey] = set()

    def sessions_at(self, paths: Iterable[str]) -> tuple[list[SessionKey], list[SessionKey]]:
        """The sessions whose files changed, and those whose folder came or went."""
        changed, came_or_went = [], []
        for path in paths:
            folder, _, name = path.rpartition("/")
            if key := self._sessions.get(folder):
                changed.append(key)
            elif (agent := self._agents.get(folder)) and is_text(name) and not os.path.isfile(path):
                came_or_went.append(SessionKey(*agent, name))
        # A watch does not pass to a new folder of the same name.
        self._given.difference_update(came_or_went)
        self._watched.difference_update(came_or_went)
        return changed, came_or_went

    def watch(
        self, agents: dict[str, Agent], sessions: set[SessionKey], now: float
    ) -> set[SessionKey]:
        """Moves the watches towards these folders and sessions. Returns the sessions watched now.

        Call it regularly, since a change takes several calls to come into effect.
        """
        is_running = bool(self._watchers) and self._watchers[-1].is_alive()
        if not is_running:
            self._watched = set()
        elif self._watchers[-1].has_begun:
            self._watched = set(self._given)
            for watcher in self._watchers[:-1]:
                watcher.stop()
        may_replace = abs(now - self._replaced) >= _REPLACE_SECONDS
        is_wanted = sessions != self._given or not is_running
        if agents and (agents != self._given_agents or (is_wanted and may_replace)):
            self._replace(agents, sessions)
            self._replaced = now
        return set(self._watched)

    def close(self) -> None:
        for watcher in self._watchers:
            watcher.stop()
        for watcher in self._watchers:
            watcher.join()

    def _replace(self, agents: dict[str, Agent], sessions: set[SessionKey]) -> None:
        """The old watcher runs on until the new one has begun, so that nothing is missed."""
        self._given_agents, self._given = agents, set(sessions)
        self._watched &= sessions
        # macOS reports a path with its links resolved. Only a root may lie behind a link.
        roots = {name: os.path.realpath(source.root) for name, source in self._sources.items()}

        def resolved(source: str, path: str) -> str:
            return roots[source] + path.removeprefix(self._sources[source].root)

        self._agents = {resolved(agent[0], path): agent for path, agent in agents.items()}
        self._sessions = {
            resolved(key.source, path): key
            for key in sessions
            for path in self._sources[key.source].folders(key)
        }
        paths = [path for path in (*self._agents, *self._sessions) if os.path.isdir(path)]
        self._watchers = [watcher for watcher in self._watchers if watcher.is_alive()]
        self._watchers.append(_Watcher(paths, self._deliver, self._on_failure))


class _Watcher(threading.Thread):
    def __init__(
        self,
        paths: list[str],
        deliver: Callable[[list[str]], None],
        on_failure: Callable[[str], None],
    ) -> None:
        super().__init__(name="watcher", daemon=True)
        self.has_begun = False
        self._paths = paths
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
                debounce=1,
                step=_STEP_MS,
                stop_event=self._stopping,
                rust_timeout=400,
                yield_on_timeout=True,
                force_polling=False,
                recursive=False,  # a session's workspace can hold any number of folders
                ignore_permission_denied=False,
            ):
                self.has_begun = True
                if changes:
                    self._deliver([path for _, path in changes])
        except FileNotFoundError:
            pass  # a session was deleted meanwhile, and the next watcher will do without it
        except (OSError, RuntimeError) as error:
            self._on_failure(f"{type(error).__name__}: {str(error)[:100]!r}")
