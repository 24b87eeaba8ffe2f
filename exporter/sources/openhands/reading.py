"""One reading of one conversation: which files are taken, waited for or passed over."""

import errno
import os
from datetime import UTC, datetime
from functools import partial

from msgspec import Struct, field

from exporter.core.facts import Assigned, ChildOf, Fact, InBucket
from exporter.core.problems import Dropped, Failed, Problems
from exporter.core.rules import Event, Rules
from exporter.core.users import Named, user_name
from exporter.sources.openhands import records
from exporter.sources.openhands.folder import EVENTS, META, STATE, Folder
from exporter.sources.openhands.forks import Fork
from exporter.sources.openhands.parents import oldest_ancestor
from exporter.sources.openhands.translate import Memory, Translator, in_utc, note
from exporter.sources.openhands.usage import Usage, mark
from exporter.sources.prices import Prices
from exporter.sources.source import END, LIVE

PATIENCE = 30  # seconds for which a file that is missing or cut short may yet be on its way
_FILE_OVERHEAD = 1 << 12  # opening a file takes as long as reading this much


class Cursor(Struct, array_like=True, gc=False):
    position: int = 0  # how many event files have been taken
    last: int = 0  # the mark of the last one's name
    # The same, from before the files were replaced. While it is set, they are being read again,
    # and events are skipped until one is later than all that were counted.
    former: int = 0
    former_response: int = 0
    is_assigned: bool = False
    is_past_copies: bool = False
    last_copied: int = 0  # the last response among a fork's copies
    told: list[int] = []  # the lasting faults that have been reported
    memory: Memory = field(default_factory=Memory)


class Reader:
    """It updates `cursor` as it goes."""

    def __init__(
        self, folder: Folder, cursor: Cursor, rules: Rules, prices: Prices, until: int, now: float
    ) -> None:
        self.problems = Problems()
        self.events_read = 0
        self.has_more = False
        self.is_waiting = False  # for time to pass, or for a change that no stamp shows
        self._folder = folder
        self._cursor = cursor
        self._rules = rules
        self._until = until
        self._now = now
        self._told, cursor.told = cursor.told, []
        self._file = META  # the one in hand
        self._meta, self._created = self._read_meta()
        self._facts = self._parent() + self._owner() + self._assignment()
        self._names = folder.events()
        self._usage = self._read_usage()  # after the listing, so that it lags those events least
        estimate = partial(prices.estimate, problems=self.problems, is_one_call=False)
        self._translator = Translator(cursor.memory, self._usage, estimate, self._bad_field)
        self._fork = None
        if source := self._meta.forked_from_conversation_id:
            self._fork = Fork(folder, str(source), self._created)

    def read(self, budget: int) -> list[Fact]:
        cursor, names = self._cursor, self._names
        if cursor.position and not (
            cursor.position <= len(names) and mark(names[cursor.position - 1][1]) == cursor.last
        ):
            if not cursor.former:
                cursor.former, cursor.former_response = cursor.last, cursor.memory.response
            cursor.position = cursor.memory.response = 0
        end = min(self._until, len(names))
        budget += self._folder.bytes_read
        while cursor.position < end and self._take_next():
            budget -= _FILE_OVERHEAD
            if self._folder.bytes_read >= budget:
                self.has_more = cursor.position < end
                break

        self._leave_copies()
        # A last file that is cut short may stay so, and must not keep the usage back.
        is_all = end == len(names) and cursor.position >= end - 1 and not self.has_more
        may_lag = not is_all or (
            bool(cursor.memory.awaits_usage and names and self._until == LIVE)
            and self._is_new(self._folder.event_status(names[-1][1]))
        )
        facts = self._translator.finish(is_all=is_all, is_final=not may_lag)
        self.is_waiting |= cursor.memory.awaits_usage or end < len(names)
        return self._facts + facts

    def _read_meta(self) -> tuple[records.Meta, datetime]:
        """Without it nothing is read, since a fork's copies would pass for its own work."""
        file = self._folder.file(META)
        if file and (meta := records.decode_meta(file.content or b"")):
            if created := records.parse_time(meta.created_at):
                return meta, created.replace(tzinfo=UTC)
            return meta, in_utc(None, file.status.st_mtime)
        if self._until == LIVE and self._is_new(file.status if file else self._folder.status()):
            raise FileNotFoundError
        if file:
            raise OSError(errno.EINVAL, "it is damaged, or larger than max_line_bytes", META)
        why = "it is missing; only an agent server writes it, and the plain SDK records no runs"
        raise OSError(errno.EINVAL, why, META)

    def _parent(self) -> list[Fact]:
        """Said at the first reading alone, so that no work moves from one session to another."""
        if self._cursor.position or self._cursor.is_assigned or self._cursor.former:
            return []
        if not (found := oldest_ancestor(self._folder, self._meta)):
            return []
        name, meta = found
        return [ChildOf(name, self._assigned_by(meta), self._created.timestamp())]

    def _owner(self) -> list[Fact]:
        owner = None if self._cursor.position else user_name(self._meta.user_id)
        return [InBucket.of(owner, Named.owner)] if owner else []

    def _assignment(self) -> list[Fact]:
        if self._cursor.is_assigned or not self._meta.experiment:
            return []
        if not (assigned := self._assigned_by(self._meta)):
            self._tell(Dropped.bad_assignment, "the tags experimentid and variant must hold names")
            return []
        self._cursor.is_assigned = True
        return [assigned]

    def _assigned_by(self, meta: records.Meta) -> Assigned | None:
        variant = (meta.tags or records.Tags()).variant
        if not all(name and isinstance(name, str) for name in (meta.experiment, variant)):
            return None
        created = records.parse_time(meta.created_at)
        at = created.replace(tzinfo=UTC) if created else self._created
        return Assigned(meta.experiment, variant, at, whole_log=True)

    def _read_usage(self) -> Usage:
        self._file = STATE
        file = self._folder.file(STATE)
        usage = Usage(state := records.decode_state(file.content or b"") if file else None)
        if state is not None:
            if not usage.is_sound:
                self._tell(Dropped.bad_field, "a number of tokens, or a cost")
        elif file:
            if file.content is None or not self._waits_for(file.status):
                self._tell(Dropped.bad_file, "it holds the usage")
        elif self._names and not self._waits_for(self._folder.status()):
            self._tell(Dropped.missing_file, "it holds the usage")
        return usage

    def _take_next(self) -> bool:
        """False if the next file has to be waited for."""
        cursor, names = self._cursor, self._names
        number, name = names[cursor.position]
        self._file = f"{EVENTS}/{name}"
        content, status = self._folder.event(name)
        event = records.decode_record(content) if content else None
        is_cut_short = event is None and content is not None
        missing = number - (names[cursor.position - 1][0] + 1 if cursor.position else 0)
        # A copy fills a folder in any order, so a gap may close while files are still coming.
        if missing > 0 and self._waits_for(self._folder.events_status()):
            return False
        if is_cut_short and cursor.position == len(names) - 1:
            # Only a later file shows that the server has given up on this one.
            if self._is_new(status):
                self.is_waiting = True
            else:
                self._tell(Dropped.bad_file)
            return False
        if is_cut_short and self._waits_for(status):
            return False
        at = records.parse_time(event.timestamp) if event else None
        if (is_copy := bool(event) and self._is_copy(name, at, status.st_mtime)) is None:
            return False

        if missing > 0:
            self._report(Dropped.missing_file, f"the {missing:,} before this one")
        if event and content:
            self.events_read += 1
            if is_copy:
                cursor.last_copied = mark(event.llm_response_id) or cursor.last_copied
            elif not cursor.former or (at and at > cursor.memory.latest):
                self._count(event, content, number, at, status.st_mtime)
            note(cursor.memory, event, at)
        elif self._fault(Dropped.bad_file) not in self._told:
            self._report(Dropped.bad_file)
        cursor.position, cursor.last = cursor.position + 1, mark(name)
        if cursor.last == cursor.former:  # the same files after all, so no time need decide
            cursor.former = 0
        return True

    def _is_copy(self, name: str, at: datetime | None, written: float) -> bool | None:
        """None while the fork's source, which may itself be arriving, has to be waited for."""
        fork = self._fork
        if fork is None or self._cursor.is_past_copies:
            return False
        if fork.source_has(name):
            return True
        if not fork.is_later_than(at, written):
            return False
        if fork.source_status is None:
            return True
        return None if self._waits_for(fork.source_status) else False

    def _count(
        self,
        event: records.Record,
        content: bytes,
        number: int,
        at: datetime | None,
        written: float,
    ) -> None:
        self._cursor.is_past_copies = True
        self._leave_copies()
        if self._cursor.former:
            self._resume()
        if self._rules.want(event.kind):
            fields = records.decode_fields(content) or {}
            whole = Event(event.kind, fields, self._folder.name, None, number, in_utc(at, written))
            for failure in self._rules.apply(whole, self._translator.pending.derived):
                self._report(Failed.derive, failure)
        self._translator.take(event, at, written)

    def _leave_copies(self) -> None:
        """Sets a fork's inherited usage aside, before any usage is counted."""
        if fork := self._fork:
            memory, self._fork = self._cursor.memory, None
            inherited = fork.inherited(self._usage, self._cursor.last_copied)
            memory.inherited = tuple(map(max, memory.inherited, inherited))

    def _resume(self) -> None:
        """Ends a second reading, which was of other files if the former last one is gone."""
        former, self._cursor.former = self._cursor.former, 0
        if all(mark(name) != former for _, name in self._names):
            self._translator.rebase(self._cursor.former_response)
            self.problems.add(Dropped.rewritten_log, repr(self._folder.path))

    def _is_new(self, status: os.stat_result) -> bool:
        return abs(self._now - status.st_ctime) < PATIENCE  # no copy can backdate this time

    def _waits_for(self, status: os.stat_result) -> bool:
        """True while what is amiss may yet be mended, and a later reading would see that."""
        if self._until == END or not self._is_new(status):
            return False
        if self._until != LIVE:  # to stop short would turn the rest of the history into traffic
            raise OSError(errno.EAGAIN, "the conversation is still being written", self._file)
        self.is_waiting = True
        return True

    def _bad_field(self, name: str) -> None:
        self._report(Dropped.bad_field, name)

    def _tell(self, kind: Dropped, detail: str = "") -> None:
        """Reports a fault once, however many readings meet it."""
        self._cursor.told.append(fault := self._fault(kind))
        if fault not in self._told:
            self._report(kind, detail)

    def _fault(self, kind: Dropped) -> int:
        return mark(kind.name + self._file)

    def _report(self, kind: Dropped | Failed, detail: str = "") -> None:
        if not (self._cursor.former and self._file.startswith(EVENTS)):
            where = repr(f"{self._folder.path}/{self._file}")
            self.problems.add(kind, f"{where}: {detail}" if detail else where)
