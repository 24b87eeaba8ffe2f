"""Sessions that get their arm over HTTP, before or after their log begins."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from tests.pipeline.model.base import MAX_SESSIONS, TOKEN, Model, Session, sessions
from tests.pipeline.model.turns import ENDS


class Enrollments(Model):
    @rule(which=sessions, crash=st.booleans())
    def enroll(self, which, crash):
        """The first answer stands, and a session that has ended a turn is too late."""
        session = self.session(which)
        session.observe()
        if not (session.variant or session.events(*ENDS)):
            session.variant, session.joined = "b", self.rig.now
        request = {"sessionId": session.log.id}
        answer = self.rig.client(TOKEN).simulate_post("/v1/enrollments", json=request)
        assert answer.json["abs"] == ({"exp": session.variant} if session.variant else {})
        if crash:
            self.rig.start()
        self.check()

    @rule(crash=st.booleans())
    def enroll_with_no_log(self, crash):
        if (count := len(self.sessions)) < MAX_SESSIONS:
            self.sessions.append(Session(self.rig, f"ses_{count}"))
            self.enroll(count, crash)
