"""Takes traces in. The HTTP threads store spans, and the loop finds the turns among them."""

import threading
from collections.abc import Callable
from functools import partial

from exporter.config.settings import Settings
from exporter.core.plan import Plan
from exporter.core.problems import Problems
from exporter.core.snapshot import Snapshot
from exporter.ledger.journal import Journal
from exporter.ledger.traces import Spans
from exporter.pipeline.timer import Every
from exporter.problem_log import Clock, ProblemLog
from exporter.sources.traces.assemble import Assembled, Patience, assemble, own_session
from exporter.sources.traces.decode import Decoder
from exporter.sources.traces.encodings import Encoding
from exporter.sources.traces.records import Span, Turn

_SECOND = 10**6
_CHILDREN_SECONDS = 6  # just over the 5 s between an SDK's batches
_LOOK_SECONDS = 1
_FLAGS_NAMED = 5


class Intake:
    def __init__(
        self,
        journal: Journal,
        settings: Settings,
        plan: Callable[[], Plan],
        problems: ProblemLog,
        clock: Clock,
    ) -> None:
        self.has_more = False  # traces are due, and `step` has yet to reach them
        self._plan = plan
        self._problems = problems
        self._clock = clock
        self._decoder = Decoder(settings.trace_session_attribute, settings.trace_user_attribute)
        self._patience = Patience(
            _CHILDREN_SECONDS * _SECOND, int(settings.trace_wait_seconds * _SECOND)
        )
        self._spans = Spans(journal, keep_for=self._patience.for_parent)
        self._one_request = threading.Lock()
        self._is_time_to_look = Every(_LOOK_SECONDS)
        self._opened = clock()
        self._silence = _Silence()

    def receive(self, read_body: Callable[[], bytes], encoding: Encoding) -> int:
        """Returns the number of spans rejected. The others are on disk by then."""
        problems = Problems()
        with self._one_request:  # a decoded request takes several times its size
            now, declared = self._clock(), self._plan().declared
            received = self._decoder.decode(read_body(), encoding, declared, now, problems)
            self._spans.add(received.traces, int(now * _SECOND) + self._patience.for_children)
            silence = self._silence
            silence.has_spans |= received.spans > 0
            silence.has_agent_spans = silence.has_agent_spans or any(
                span.kind for spans in received.traces.values() for span in spans
            )
            silence.flags = sorted({*silence.flags, *received.undeclared_flags})[:_FLAGS_NAMED]
        self._problems.report_all(problems)
        return received.rejected

    def note_refusal(self) -> None:
        self._silence.was_refused = True

    def step(self) -> None:
        now = self._clock()
        # While we were down, senders kept spans that the stored ones are waiting for.
        has_just_opened = 0 <= now - self._opened < _CHILDREN_SECONDS
        if self.has_more or (not has_just_opened and self._is_time_to_look(now)):
            self._look(self._patience, int(now * _SECOND))
            self._spans.forget_done(int(now * _SECOND))

    def hurry(self) -> bool:
        """Like `step`, but no turn waits for late children, so that a last scrape has it.

        True while there may be more.
        """
        now = int(self._clock() * _SECOND)
        self._look(Patience(0, self._patience.for_parent), now + self._patience.for_children)
        return self.has_more

    def why_silent(self, snapshot: Snapshot) -> str | None:
        if any(arm.settled.get("turns") for arm in snapshot.arms.values()):
            return None
        return self._silence.explain()

    def _look(self, patience: Patience, due_by: int) -> None:
        now, problems = int(self._clock() * _SECOND), Problems()
        one = partial(self._assemble, now, patience, problems)
        self.has_more = self._spans.look(due_by, now, one)
        self._problems.report_all(problems)

    def _assemble(
        self,
        now: int,
        patience: Patience,
        problems: Problems,
        trace: str,
        spans: list[Span],
        counted: list[Turn],
    ) -> Assembled:
        found, silence = assemble(trace, spans, counted, now, patience, problems), self._silence
        silence.has_looked = True
        silence.is_waiting |= found.next_look is not None
        for change in found.changes:
            silence.has_turns = True
            silence.has_ids |= change.turn.session != own_session(trace, change.turn.id)
        return found


class _Silence:
    """How far traces have got since the start, which shows why nothing is counted."""

    def __init__(self) -> None:
        self.was_refused = self.has_spans = self.has_agent_spans = self.has_looked = False
        self.is_waiting = self.has_turns = self.has_ids = False
        self.flags: list[str] = []  # that no experiment declares

    def explain(self) -> str | None:
        if not self.has_spans:
            if self.was_refused:
                return (
                    "traces were refused for want of a token: give the agent "
                    "OTEL_EXPORTER_OTLP_TRACES_HEADERS=X-API-Key=<token>"
                )
            return "no traces have come: send them to /v1/traces by OTLP over HTTP, not gRPC"
        if not self.has_turns:
            if self.has_agent_spans and not self.has_looked:
                return None  # a turn may be among them
            if self.is_waiting:
                return "an agent's spans have come, and wait for the spans above them"
            return (
                "spans have come, but no agent's turn is among them yet: turn on the "
                "framework's GenAI or OpenInference instrumentation"
            )
        causes = []
        if not self.has_ids:
            causes.append(
                "they have no session id (set gen_ai.conversation.id or session.id, or name "
                "another attribute in trace_session_attribute)"
            )
        if self.flags:
            causes.append(f"no experiment is declared as {' or '.join(map(repr, self.flags))}")
        why = ", and ".join(causes) or (
            "enroll each session under the id that its spans have, or evaluate the experiment's "
            "flag inside a span, with OpenFeature's tracing hook"
        )
        return f"traces have turns, but none is in an experiment: {why}"
