"""Random histories of a state root, against a plain model."""

import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from tests.support.rig import Rig


class Session:
    """The file is a list of (bytes, turn number or None). A turn counts once it has been seen."""

    def __init__(self, log):
        self.log = log
        self.pieces = [(log.opening(), None)]
        self.unwritten = None
        self.deleted = []
        self.counted = []
        self.write()

    def write(self):
        self.log.path.parent.mkdir(parents=True, exist_ok=True)
        self.log.path.write_bytes(self.content)

    @property
    def content(self):
        return b"".join(text for text, _ in self.pieces)

    def next_turn(self):
        self.log.turns += 1
        usage = {"inputTokens": self.log.turns**2}
        return self.log.line("turn.completed", {"usage": usage}), self.log.turns

    def add(self, *pieces):
        self.unwritten = None
        self.pieces += pieces
        self.log.append(*(text for text, _ in pieces))

    def observe(self):
        for _, turn in self.pieces:
            if turn and turn > max(self.counted, default=0):
                self.counted.append(turn)


sessions = st.sampled_from([0, 1])
shares = st.floats(0, 1)


class StateRoot(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.rig = Rig(self.folder)
        self.sessions = [Session(self.rig.log(f"ses_{number}")) for number in (0, 1)]
        self.rig.start()

    def teardown(self):
        try:
            self.check(self.rig.settle())
        finally:
            self.rig.close()
            shutil.rmtree(self.folder)

    def check(self, scrape):
        for session in self.sessions:
            session.observe()
        turns = [turn for session in self.sessions for turn in session.counted]
        assert scrape("input_tokens_total") == sum(turn**2 for turn in turns)
        assert scrape("turns_total") == len(self.rig.samples()) == len(turns)
        assert scrape("sessions_total") == 2

    @rule(which=sessions, count=st.integers(1, 8))
    def append(self, which, count):
        session = self.sessions[which]
        session.add(*(session.next_turn() for _ in range(count)))

    @rule(which=sessions, share=shares)
    def tear(self, which, share):
        session = self.sessions[which]
        text, turn = session.next_turn()
        cut = int(share * (len(text) - 2))
        session.add((text[:cut], None))
        session.unwritten = text[cut:], turn

    @rule(which=sessions)
    def finish_the_torn_line(self, which):
        session = self.sessions[which]
        if session.unwritten:
            (head, _), (rest, turn) = session.pieces.pop(), session.unwritten
            session.pieces.append((head + rest, turn))
            session.unwritten = None
            session.log.append(rest)

    @rule(which=sessions, share=shares, keep_the_end=st.booleans(), in_place=st.booleans())
    def rewrite(self, which, share, keep_the_end, in_place):
        session = self.sessions[which]
        cut = int(share * len(session.pieces))
        session.pieces = session.pieces[cut:] if keep_the_end else session.pieces[:cut]
        session.unwritten = None
        if in_place or not session.log.path.exists():
            session.write()
        else:
            session.log.replace(session.content)

    @rule(which=sessions)
    def delete(self, which):
        session = self.sessions[which]
        session.deleted, session.pieces, session.unwritten = session.pieces, [], None
        shutil.rmtree(session.log.path.parent, ignore_errors=True)

    @rule(which=sessions)
    def bring_back(self, which):
        session = self.sessions[which]
        session.pieces, session.unwritten = list(session.deleted), None
        session.write()

    @rule()
    def sweep(self):
        self.check(self.rig.settle())

    @rule()
    def restart(self):
        self.check(self.rig.start())


TestStateRoot = StateRoot.TestCase
TestStateRoot.settings = settings(max_examples=80, stateful_step_count=40)
