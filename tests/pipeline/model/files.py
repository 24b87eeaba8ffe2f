"""Logs that are torn, rewritten, deleted and restored."""

import shutil

from hypothesis import strategies as st
from hypothesis.stateful import rule

from tests.pipeline.model.base import Model, sessions
from tests.pipeline.model.copies import Copied
from tests.pipeline.model.turns import turn_end

shares = st.floats(0, 1)


class Files(Model):
    def __init__(self):
        self._torn = {}  # each session's last torn line: what was written, the rest, and the event
        self._deleted = {}
        super().__init__()

    @rule(which=sessions, share=shares)
    def tear(self, which, share):
        session = self.session(which)
        text, event = turn_end(session)
        cut = int(share * (len(text) - 2))
        session.add(head := (text[:cut], None))
        self._torn[session] = head, text[cut:], event

    @rule(which=sessions)
    def finish_the_torn_line(self, which):
        session = self.session(which)
        head, rest, event = self._torn.pop(session, (None, None, None))
        if session.pieces and session.pieces[-1] is head:
            session.pieces[-1] = head[0] + rest, event
            session.log.append(rest)

    @rule(which=sessions, share=shares, keep_the_end=st.booleans(), in_place=st.booleans())
    def rewrite(self, which, share, keep_the_end, in_place):
        session = self.session(which)
        cut = int(share * len(session.pieces))
        kept = session.pieces[cut:] if keep_the_end else session.pieces[:cut]
        self._write(session, kept, in_place)

    @rule(which=sessions)
    def delete(self, which):
        session = self.session(which)
        self._deleted[session], session.pieces, session.is_intact = session.pieces, [], False
        shutil.rmtree(session.log.path.parent, ignore_errors=True)

    @rule(which=sessions)
    def bring_back(self, which):
        session = self.session(which)
        pieces = self._deleted.get(session, ())
        # An old event that was never seen counts only if it falls in a pause, so none is restored.
        last = session.seen[-1]["index"] if session.seen else -1
        kept = [p for p in pieces if not p[1] or p[1] in session.seen or p[1]["index"] > last]
        self._write(session, kept, in_place=True)

    def _write(self, session, pieces, in_place):
        self._torn.pop(session, None)
        pieces = [piece for piece in pieces if not isinstance(piece, Copied)]
        session.is_intact &= pieces == session.pieces
        session.pieces, content = pieces, b"".join(text for text, _ in pieces)
        session.log.path.parent.mkdir(parents=True, exist_ok=True)
        if in_place:
            session.log.path.write_bytes(content)
        else:
            session.log.replace(content)
