"""Finds the turns among one trace's spans, and says how they differ from those already counted.

A turn is an agent's span with no span of an agent's work above it. Spans come in any order, and a
subagent looks like a turn until its parent comes. So a span waits until its ancestors reach a root,
or until the topmost one has waited too long for its own parent.

A call belongs for good to the first turn that it was counted in, so a span may come any number of
times.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, structs

from exporter.core.facts import TurnStatus
from exporter.core.problems import Dropped, Problems
from exporter.sources.traces.decode import short_hash
from exporter.sources.traces.records import Change, Flag, Kind, Span, Turn

MAX_SPANS = 20_000
_AGENTS = (Kind.AGENT, Kind.CHAIN)
_CALLS = (Kind.MODEL, Kind.TOOL)
_MAX_FLAG_LEVELS = 16
# Counters cannot fall, so late spans move a turn's status only towards the end of this.
_STATUSES = (None, "completed", "failed", "cancelled")


class Patience(Struct, frozen=True):
    """In microseconds."""

    for_children: int  # after a turn is known, as a cancelled tool can end after its turn
    for_parent: int


class Assembled(Struct):
    changes: list[Change] = []
    next_look: int | None = None  # when waiting spans are due, if there are any
    is_closed: bool = False  # it has too many spans to keep, so all of them have been counted


def assemble(
    trace: str,
    spans: Sequence[Span],
    counted: Iterable[Turn],
    now: int,
    patience: Patience,
    problems: Problems,
) -> Assembled:
    """`counted` has the trace's turns so far, each one's latest state last."""
    is_closed = len(spans) > MAX_SPANS
    tree = _Trace(trace, spans, counted, now, None if is_closed else patience, problems)
    tree.find_turns()
    return tree.result()


def own_session(trace: str, span: str) -> str:
    """The id of the session that a turn with no session id makes by itself."""
    return f"{trace}-{span}"


class _Above(Struct, frozen=True, gc=False):
    """What a span takes from its plain ancestors."""

    top: Span
    known_at: int = 0
    session: str = ""
    flags: tuple[tuple[Flag, ...], ...] = ()  # the nearest ancestor's first
    bucket: int | None = None
    has_named_session: bool = False


class _Trace:
    def __init__(
        self,
        trace: str,
        spans: Iterable[Span],
        counted: Iterable[Turn],
        now: int,
        patience: Patience | None,
        problems: Problems,
    ) -> None:
        self._trace = trace
        self._now = now
        self._patience = patience or Patience(0, 0)
        self._is_closed = patience is None
        self._problems = problems
        self._next_look: int | None = None
        self._spans: dict[str, Span] = {}
        self._children: dict[str, list[Span]] = {}
        for span in spans:
            if span.id not in self._spans:
                self._spans[span.id] = span
                self._children.setdefault(span.parent, []).append(span)
        self._counted = {turn.id: turn for turn in counted}
        self._turns: dict[str, Turn] = {}  # copies of those, as they are added to, and new ones
        self._befores = dict(self._counted)  # what each of them adds to
        self._owners = {
            id: turn.id for turn in self._counted.values() for id in (*turn.calls, *turn.tools)
        }

    def result(self) -> Assembled:
        pairs = ((turn, self._befores.get(id)) for id, turn in self._turns.items())
        changes = [Change(turn, before) for turn, before in pairs if turn != before]
        return Assembled(changes, self._next_look, self._is_closed)

    def find_turns(self) -> None:
        cut_off: list[tuple[Span, _Above]] = []
        for span, above in self._outermost():
            if above.top.parent and span.id not in self._counted:
                if self._has_waited(above.top.arrived + self._patience.for_parent):
                    cut_off.append((span, above))
            elif span.kind in _AGENTS:
                if self._has_waited(above.known_at + self._patience.for_children):
                    self._add_turn(span, above)
            elif span.kind is Kind.MODEL:
                self._problems.add(Dropped.call_outside_turn, f"trace {self._trace}")
        # The longest first, so that a turn is known before the spans that ran during it.
        cut_off.sort(key=lambda pair: (pair[0].start - pair[0].end, pair[0].id))
        for span, above in cut_off:
            self._add_cut_off(span, above, (other.session for other, _ in cut_off))

    def _has_waited(self, until: int) -> bool:
        if until <= self._now or self._is_closed:
            return True
        self._next_look = min(until, self._next_look or until)
        return False

    def _outermost(self) -> Iterator[tuple[Span, _Above]]:
        """The spans of an agent's work that have only plain spans above them."""
        tops = (span for span in self._spans.values() if span.parent not in self._spans)
        stack = [(top, _Above(top)) for top in tops]
        while stack:
            span, above = stack.pop()
            # Frameworks make up an id for each run, which must not hide the one that is named.
            is_hidden = above.has_named_session and not span.has_named_session
            above = _Above(
                above.top,
                max(above.known_at, span.arrived),
                above.session if is_hidden else span.session or above.session,
                (span.flags, *above.flags[:_MAX_FLAG_LEVELS]) if span.flags else above.flags,
                above.bucket if span.bucket is None else span.bucket,
                above.has_named_session or span.has_named_session,
            )
            if span.kind:
                yield span, above
            else:
                stack += [(child, above) for child in self._children.get(span.id, ())]

    def _add_turn(self, span: Span, above: _Above) -> None:
        if span.id not in self._counted:
            session = above.session or own_session(self._trace, span.id)
            new = Turn(span.id, session, span.start, span.end, "completed", above.top.parent)
            if (lost := self._open_turn(session)) and span.start <= lost.start <= span.end:
                new.open_since, self._befores[span.id] = lost.start, lost
                new.calls, new.tools = dict(lost.calls), dict(lost.tools)
                self._owners |= dict.fromkeys((*lost.calls, *lost.tools), span.id)
            self._turns[span.id] = new
        turn = self._editable(span.id)
        status = self._add_work(turn, span, above)
        turn.status = max(turn.status, status, key=_STATUSES.index)

    def _add_cut_off(self, span: Span, above: _Above, sessions: Iterable[str]) -> None:
        """For a span whose ancestor never came."""
        during = [
            turn
            for turn in (self._counted | self._turns).values()
            if turn.status
            and turn.start <= span.start <= turn.end
            and turn.missing_parent != above.top.parent
        ]
        if during:  # only a span between the two is missing
            turn = max(during, key=lambda turn: turn.session == above.session)
            self._add_work(self._editable(turn.id), span, above)
        elif self._looks_like_turn(span, above):
            self._problems.add(Dropped.missing_parent, f"trace {self._trace}")
            self._add_turn(span, above)
        else:
            session = above.session or next(filter(None, sessions), "")
            self._add_lost(span, above, session or own_session(self._trace, above.top.parent))

    def _looks_like_turn(self, span: Span, above: _Above) -> bool:
        """A chain right beneath the missing span is a step, unless it is made of steps itself."""
        if span.kind is Kind.CHAIN and span is above.top:
            kinds = {child.kind for child in self._children.get(span.id, ())}
            return bool(kinds) and kinds.isdisjoint(_CALLS)
        return span.kind in _AGENTS

    def _add_lost(self, span: Span, above: _Above, session: str) -> None:
        id = f"lost {span.id}"
        if known := self._counted.get(id) or self._open_turn(session):
            self._add_work(self._editable(known.id), span, above)
            return
        self._add_work(turn := Turn(id, session, span.start, span.end, None), span, above)
        if turn.calls or turn.tools:
            self._turns[id] = turn
            self._problems.add(Dropped.missing_turn, f"trace {self._trace}")

    def _open_turn(self, session: str) -> Turn | None:
        """The session's turn whose own span has yet to come."""
        turns = [t for t in (self._counted | self._turns).values() if t.session == session]
        closed = {turn.open_since for turn in turns}
        return next((t for t in turns if not t.status and t.start not in closed), None)

    def _editable(self, id: str) -> Turn:
        if id not in self._turns:
            turn = self._counted[id]
            self._turns[id] = structs.replace(
                turn, arms=dict(turn.arms), calls=dict(turn.calls), tools=dict(turn.tools)
            )
        return self._turns[id]

    def _add_work(self, turn: Turn, top: Span, above: _Above) -> TurnStatus:
        """Adds the calls and flags from `top` down, and says how `top` ended."""
        has_failed, last_call = False, None
        flags: list[Flag] = []
        # Each span comes with the tool that it is beneath, and its parent's kind.
        stack: list[tuple[Span, Span | None, Kind]] = [(top, None, Kind.PLAIN)]
        while stack:
            span, tool, within = stack.pop()
            kind, children = span.kind, self._children.get(span.id, ())
            flags += span.flags
            if turn.bucket is None:
                turn.bucket = span.bucket if above.bucket is None else above.bucket
            turn.last_seen = max(turn.last_seen, span.start, span.end)  # a clock can step back
            if kind is Kind.MODEL and self._repeats_another(span, within):
                kind = Kind.PLAIN
            if kind in _CALLS:
                self._add_call(turn, span)
                if not tool and (not last_call or _order(span) > _order(last_call)):
                    last_call = span
            elif span.has_error and kind in _AGENTS:
                is_whole_agent = kind is Kind.AGENT or within in (Kind.PLAIN, Kind.TOOL)
                if is_whole_agent and not tool:
                    has_failed, turn.error = True, turn.error or span.error
                elif is_whole_agent and tool and not (tool.is_cancelled or span.is_cancelled):
                    self._add_tool(turn, tool, has_error=True)
            for child in children:
                stack.append((child, span if kind is Kind.TOOL else tool, kind or within))
        self._assign(turn, flags, is_own=True)
        for enclosing in above.flags:
            self._assign(turn, enclosing, is_own=False)
        return _status(top, last_call, has_failed)

    def _repeats_another(self, span: Span, within: Kind) -> bool:
        """Where two libraries trace one call, the outer span counts if it has the tokens."""
        if within is Kind.MODEL:
            return True
        return not (span.call and any(span.call.tokens)) and any(
            child.kind is Kind.MODEL for child in self._children.get(span.id, ())
        )

    def _add_call(self, turn: Turn, span: Span) -> None:
        if span.kind is Kind.TOOL:
            self._add_tool(turn, span, has_error=span.has_error and not span.is_cancelled)
        elif self._owners.setdefault(span.id, turn.id) == turn.id:
            is_free = span.has_error and not (span.has_answer or span.is_cancelled)
            turn.calls.setdefault(span.id, None if is_free else span.call)

    def _add_tool(self, turn: Turn, span: Span, *, has_error: bool) -> None:
        if self._owners.setdefault(span.id, turn.id) == turn.id:
            name, had_error = turn.tools.get(span.id, (span.tool, False))
            turn.tools[span.id] = name, had_error or has_error

    def _assign(self, turn: Turn, flags: Sequence[Flag], *, is_own: bool) -> None:
        """One span can enclose many sessions' turns, and hold the evaluations for them all."""
        for experiment in sorted({flag.experiment for flag in flags} - turn.arms.keys()):
            own = short_hash(turn.session)
            evaluations = [flag for flag in flags if flag.experiment == experiment]
            first, *others = [flag for flag in evaluations if flag.subject == own] or evaluations
            if all(
                other.variant == first.variant if is_own else other == first for other in others
            ):
                turn.arms[experiment] = first.variant
                if first.subject != own and turn.flag_bucket is None:
                    turn.flag_bucket = first.bucket
            else:
                self._problems.add(Dropped.unclear_flag, f"{experiment!r} in trace {self._trace}")


def _order(span: Span) -> tuple[int, int, str]:
    return span.start, span.end, span.id


def _status(turn: Span, last_call: Span | None, has_failed: bool) -> TurnStatus:
    if turn.is_cancelled or (last_call and last_call.is_cancelled):
        return "cancelled"
    if has_failed:
        return "failed"
    # Most frameworks mark nothing when they are stopped while a model is answering.
    if last_call and last_call.call and not (last_call.has_error or last_call.has_answer):
        return "cancelled"
    return "completed"
