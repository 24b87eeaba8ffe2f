"""Sessions that get their arm over HTTP, before or after their log begins."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from exporter.core.facts import SessionKey
from tests.pipeline.model.base import MAX_SESSIONS, TOKEN, Model, Session, sessions
from tests.pipeline.model.turns import ENDS, open_turns


class Enrollments(Model):
    @rule(which=sessions, crash=st.booleans(), user=st.sampled_from([None, "cy"]))
    def enroll(self, which, crash, user=None):
        """The first answer stands, and a session that has ended a turn is too late."""
        session = self.session(which)
        session.observe()
        is_new = not (session.variant or session.is_skipped or session.events(*ENDS))
        if self.forced and session.counted_turns is None:
            self._leave(session)
        if is_new and self.forced:
            session.is_skipped = True
        elif is_new:
            session.variant, session.joined = "b", self.rig.now
        if not (session.has_enrolled or session.events(*ENDS)):
            session.has_enrolled, session.enrolled_user = True, user
        request = {"sessionId": session.log.id, "userId": user}
        answer = self.rig.client(TOKEN).simulate_post("/v1/enrollments", json=request)
        served = self.forced or (session.variant if session.counted_turns is None else None)
        is_named = served or session.variant or session.is_skipped
        assert answer.json["abs"] == ({"exp": served} if is_named else {})
        if crash:
            self.rig.start()
        self.check()

    def _leave(self, session):
        """The last turn does not count if it is running: open, and not yet seen to hang."""
        self.check()
        key = SessionKey("sdk", "", session.log.id)
        is_running = self.rig.loop._books.session(key).is_in_turn
        assert not is_running or open_turns(session)
        session.counted_turns = len(session.beginnings()) - is_running

    @rule(crash=st.booleans())
    def enroll_with_no_log(self, crash):
        if (count := len(self.sessions)) < MAX_SESSIONS:
            self.sessions.append(Session(self.rig, f"ses_{count}"))
            self.enroll(count, crash)
