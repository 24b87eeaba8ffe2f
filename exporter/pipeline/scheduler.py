"""Decides which sessions are read next, and how much of each.

How soon a change is found depends on when the session last changed:

    within 30 seconds   polled on every tick, which costs less than hearing of each write
    within an hour      watched, so a notification tells of it
    longer ago          checked in rotation by the sweep

The sweep covers the first two as well, so a lost notification only delays a reading. A polled log
that is in mid-turn may wait a little longer: see streaming.py.

A step reads the sessions that have just changed, and then one short slice of background work: the
backlog of logs that have more to read, or else the recount for a new rule.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from exporter.core.facts import SessionKey
from exporter.core.problems import Problems
from exporter.outputs.published import Health
from exporter.pipeline.reader import Batch, LogState
from exporter.pipeline.streaming import Streaming
from exporter.pipeline.tailer import Tailer
from exporter.pipeline.timer import Every
from exporter.problem_log import Clock, ProblemLog
from exporter.sources.notifier import Notifier
from exporter.sources.source import UNSURE
from exporter.sources.sweep import Sweep

SWEEP_SECONDS = 0.5
TICK_SECONDS = 0.1
ACTIVE_SECONDS = 30
_RETRY_SECONDS = 60
_HUNG_CHECK_SECONDS = 15

_LIVE_SESSIONS = 512
_LIVE_BYTES = 256 << 10
_SLICE_SECONDS = 0.02
_SLICE_SESSIONS = 128
_LEAST_SLICE_BYTES = 4 << 10
_MOST_SLICE_BYTES = 4 << 20

Queue = dict[SessionKey, float]  # in the order of reading, with the time that each joined


class Scheduler:
    """With no `notifier`, only the sweep finds changes."""

    def __init__(
        self,
        tailer: Tailer,
        sweep: Sweep,
        streaming: Streaming,
        notifier: Notifier | None,
        health: Health,
        problems: ProblemLog,
        clock: Clock,
    ) -> None:
        self._tailer = tailer
        self._sweep = sweep
        self._streaming = streaming
        self._notifier = notifier
        self._health = health
        self._problems = problems
        self._clock = clock
        self._polled: dict[SessionKey, None] = {}
        self._watched: set[SessionKey] = set()
        self._backlog: Queue = {}
        self._recounting: Queue = {}
        self._to_recount: Iterator[SessionKey] | None = None
        self._slice_bytes = _LEAST_SLICE_BYTES  # for each session
        self._is_time_to_sweep = Every(SWEEP_SECONDS)
        self._is_time_to_poll = Every(TICK_SECONDS)
        self._is_time_to_retry = Every(_RETRY_SECONDS)
        self._is_time_to_check_turns = Every(_HUNG_CHECK_SECONDS)

    @property
    def is_behind(self) -> bool:
        return bool(self._backlog) or self._tailer.has_new_entries

    @property
    def is_busy(self) -> bool:
        return self.is_behind or bool(self._recounting) or self._to_recount is not None

    def seconds_to_wait(self) -> float:
        """Until the next step, unless a notification or an enrollment comes first."""
        if self.is_busy:
            return 0
        # A sweep waits for the next tick, so that no streaming log is read by both.
        timer = self._is_time_to_poll if self._polled else self._is_time_to_sweep
        return timer.remaining(self._clock())

    def catch_up(self) -> None:
        """Checks every session, and adds those that changed to the backlog."""
        self._add_to_backlog(self._find(everything=True))
        self._report_backlog()

    def start_recount(self) -> None:
        """Call it whenever the rules may have changed."""
        self._to_recount = self._tailer.sessions_to_recount()
        self._slice_bytes = _LEAST_SLICE_BYTES  # a new rule may be slow

    def step(self, paths: Iterable[str] = ()) -> None:
        """`paths` are those that notifications have named since the last step."""
        if self._tailer.has_new_entries:
            self._note(self._tailer.fold_journal(_LIVE_BYTES), self._backlog)
        changed = self._changed(paths)
        self._add_to_backlog(changed[_LIVE_SESSIONS:])
        if changed:
            self._commit(self._tailer.read(changed[:_LIVE_SESSIONS], _LIVE_BYTES), self._backlog)
        if self._backlog:
            self._read_slice(self._backlog)
        elif self.is_busy:
            self._continue_recount()
        self._report_backlog()

    def _changed(self, paths: Iterable[str]) -> list[SessionKey]:
        now = self._clock()
        keys: list[SessionKey] = []
        if self._notifier:
            keys, came_or_went = self._notifier.sessions_at(paths)
            for key in came_or_went:
                self._sweep.announce(key, now)
                self._polled[key] = None
            keys += came_or_went
        is_tick = self._is_time_to_poll(now)
        if self._is_time_to_sweep(now):
            keys += self._not_put_off(self._find(everything=False), now)
            self._streaming.forget_overdue(now)
            self._choose_what_to_poll(now)
        elif is_tick:
            keys += self._not_put_off(self._sweep.changed(self._polled, now), now)
        if self._is_time_to_retry(now):
            # The sweep forgets a session with its folder, so only a reading shows that it is gone.
            keys += [key for key in self._tailer.unreadable() if key not in self._sweep]
        if self._is_time_to_check_turns(now):
            keys += self._tailer.newly_hung()
        return list(dict.fromkeys(keys))

    def _not_put_off(self, changed: list[SessionKey], now: float) -> Iterator[SessionKey]:
        for key in changed:
            if key in self._polled and self._streaming.can_wait(key, now):
                self._sweep.note(key, UNSURE, 0, now)  # so that each sweep reports it again
            else:
                yield key

    def _find(self, *, everything: bool) -> list[SessionKey]:
        problems = Problems()
        keys = self._sweep.sweep(self._clock(), problems, self._watched, everything=everything)
        self._problems.report_all(problems)
        self._health.sessions = len(self._sweep) + self._tailer.count_traced()
        return keys

    def _choose_what_to_poll(self, now: float) -> None:
        """The quiet ones among the recent sessions are polled too, until their watch has begun."""
        if self._notifier:
            recent = self._sweep.recent(now)
            quiet = {key for key, changed in recent.items() if now - changed > ACTIVE_SECONDS}
            self._watched = self._notifier.watch(self._sweep.agent_folders(), quiet, now)
            self._polled = {key: None for key in recent if key not in self._watched}

    def _continue_recount(self) -> None:
        room = max(_SLICE_SESSIONS - len(self._recounting), 0)
        self._recounting |= dict.fromkeys(islice(self._to_recount or (), room), self._clock())
        if self._recounting:
            self._read_slice(self._recounting)
        elif self._to_recount is not None:
            self._tailer.finish_recount()
            self.start_recount()

    def _read_slice(self, queue: Queue) -> None:
        started = self._clock()

        def until_time_is_up() -> Iterator[SessionKey]:
            for key in islice(queue, _SLICE_SESSIONS):
                yield key
                if self._clock() - started >= _SLICE_SECONDS:
                    return

        recount = queue is self._recounting
        batch = self._tailer.read(until_time_is_up(), self._slice_bytes, recount=recount)
        self._resize_slice(batch, self._clock() - started)
        self._commit(batch, queue)

    def _resize_slice(self, batch: Batch, seconds: float) -> None:
        """A reading cannot be interrupted, so its size follows how long the last ones took."""
        size = self._slice_bytes
        if seconds > 2 * _SLICE_SECONDS:
            size = int(size * _SLICE_SECONDS / seconds)
        elif seconds < len(batch.updates) * _SLICE_SECONDS / 2 and any(
            update.state is LogState.MORE for update in batch.updates
        ):
            size *= 2
        self._slice_bytes = min(max(size, _LEAST_SLICE_BYTES), _MOST_SLICE_BYTES)

    def _commit(self, batch: Batch, queue: Queue) -> None:
        self._tailer.commit(batch)
        self._note(batch, queue)

    def _note(self, batch: Batch, queue: Queue) -> None:
        """A session that has more to read goes to the end of `queue`."""
        now = self._clock()
        for update in batch.updates:
            since = queue.pop(update.key, now)
            self._streaming.note(update, now)
            if update.state is LogState.MORE:
                queue[update.key] = since
            else:
                self._sweep.note(update.key, update.stamp, update.modified, now)
            # A log that was away or unreadable during a recount gets its own.
            is_read = update.state is LogState.DONE and queue is self._backlog
            if is_read and self._tailer.needs_recount(update.session):
                self._recounting.setdefault(update.key, now)

    def _add_to_backlog(self, keys: list[SessionKey]) -> None:
        now = self._clock()
        for key in keys:
            self._backlog.setdefault(key, now)

    def _report_backlog(self) -> None:
        self._health.backlog_sessions = len(self._backlog)
        self._health.behind_since = min(self._backlog.values(), default=None)
