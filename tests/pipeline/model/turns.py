"""Turns that end, run, overlap and hang."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from exporter.core.metrics import Thresholds
from tests.pipeline.model.base import Model, sessions, time_of

ENDS = ("turn.completed", "turn.failed")


def turn_end(session, kind="turn.completed", turn=None):
    """Its tokens tell it from every other turn."""
    return session.piece(kind, {"usage": {"inputTokens": (session.log.index + 1) ** 2}}, turn)


def tokens(events):
    return sum(event["data"]["usage"]["inputTokens"] for event in events if event["type"] in ENDS)


def open_turns(session):
    """When each began."""
    starts = {}
    for event in session.events("turn.started", *ENDS):
        if event["type"] in ENDS:
            starts.pop(event.get("turnId"), None)
        else:
            starts[event["turnId"]] = time_of(event)
    return starts


class Turns(Model):
    @rule(which=sessions, count=st.integers(1, 8))
    def append(self, which, count):
        session = self.session(which)
        session.add(*(turn_end(session) for _ in range(count)))

    @rule(which=sessions, calls=st.integers(0, 2))
    def start_turn(self, which, calls):
        session = self.session(which)
        turn = f"turn_{session.log.index}"
        session.say("turn.started", turn=turn)
        for _ in range(calls):
            session.say("action.result", {"toolName": "search"}, turn)

    @rule(which=sessions, kind=st.sampled_from(ENDS), is_oldest=st.booleans())
    def end_turn(self, which, kind, is_oldest):
        session = self.session(which)
        ended = {event.get("turnId") for event in session.written if event["type"] in ENDS}
        started = (event["turnId"] for event in session.written if event["type"] == "turn.started")
        if running := [turn for turn in started if turn not in ended]:
            session.add(turn_end(session, kind, running[0 if is_oldest else -1]))

    @rule(seconds=st.sampled_from([None, 30, 100_000]))
    def set_hung_turn_seconds(self, seconds):
        self.configure(hung_turn_seconds=seconds)

    def check_turns(self, scrape):
        for variant in "ab":
            ends = [end for session in self.members(variant) for end in session.events(*ENDS)]
            failures = sum(end["type"] == "turn.failed" for end in ends)
            assert scrape("turns_total", variant=variant) == len(ends)
            assert scrape("turn_failures_total", variant=variant) == failures
            assert scrape("input_tokens_total", variant=variant) == tokens(ends)
            squares = sum(len(session.events(*ENDS)) ** 2 for session in self.analysed(variant))
            assert scrape("analysis_moment", variant=variant, term="turns:turns") == squares
        assert len(self.rig.samples()) == scrape("turns_total")

    def check_tool_calls(self, scrape):
        """The results have them at once. The counter may wait for an open turn."""
        for shown in self.result["variants"]:
            members = self.members(shown["key"])
            calls = {session: len(session.events("action.result")) for session in members}
            at_rest = sum(n for session, n in calls.items() if not open_turns(session))
            counter = scrape("tool_calls_total", variant=shown["key"])
            # A session that leaves takes with it the calls of turns that were still running.
            kept = sum(n for s, n in calls.items() if s.cut is None or not open_turns(s))
            assert at_rest <= counter <= shown["metrics"]["toolCalls"]
            assert kept <= shown["metrics"]["toolCalls"] <= sum(calls.values())

    def check_open_and_hung_turns(self, scrape):
        limit = self.options.get("hung_turn_seconds", Thresholds().hung_turn_seconds)
        for variant in "ab":
            present = [s for s in self.members(variant) if s.log.path.exists() and s.cut is None]
            assert scrape("open_turns", variant=variant) == sum(map(len, map(open_turns, present)))
            hung = {
                session: sum(at + limit <= self.rig.now for at in open_turns(session).values())
                for session in self.analysed(variant)
            }
            # A deleted session keeps only the turns that had hung by then.
            least = sum(count for session, count in hung.items() if session in present)
            shown = scrape("analysis_moment", variant=variant, term="openTurns")
            assert least <= shown <= sum(hung.values())
