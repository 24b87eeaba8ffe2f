"""Outcomes from the log and over HTTP. One that was sent wins."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from tests.pipeline.model.base import TOKEN, Model, sessions

values = st.sampled_from([None, 0, 1, 2.5])


class Outcomes(Model):
    def __init__(self):
        self.sent = {}
        super().__init__()

    @rule(which=sessions, value=values)
    def log_outcome(self, which, value):
        self.session(which).say("outcome.recorded", {"name": "score", "value": value})

    @rule(which=sessions, value=values, crash=st.booleans())
    def send_outcome(self, which, value, crash):
        session = self.session(which)
        body = {"outcomes": [{"sessionId": session.log.id, "name": "score", "value": value}]}
        answer = self.rig.client(TOKEN).simulate_post("/v1/outcomes", json=body).json
        if session.variant or session.is_skipped or session.seen or session.log.path.exists():
            assert answer == {"recorded": 1, "unknown": []}
        if answer["recorded"]:
            self.sent[session] = value
        if crash:
            self.restart()

    def check_outcomes(self, scrape):
        def value_of(session):
            late_too = (event for event in session.seen if event["type"] == "outcome.recorded")
            logged = [None, *(event["data"]["value"] for event in late_too)]
            return self.sent.get(session, logged[-1])

        for result in self.result["variants"]:
            found = [v for v in map(value_of, self.members(result["key"])) if v is not None]
            shown = result["outcomes"].get("score", {"sessions": 0, "sum": 0})
            assert (shown["sessions"], shown["sum"]) == (len(found), sum(found))
