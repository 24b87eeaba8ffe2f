"""`force` comes and goes, and the sessions that ask meanwhile leave the experiment."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from tests.pipeline.model.base import Model, sessions


class Forcing(Model):
    """What a session that asks is served is checked in `Enrollments`."""

    @rule(variant=st.sampled_from([None, "a", "b"]))
    def set_force(self, variant):
        self.configure(force=variant and f'"{variant}"')

    @rule(which=sessions, crash=st.booleans(), is_kept=st.booleans())
    def ask_under_force(self, which, crash, is_kept):
        self.set_force("a")
        self.enroll(which, crash)
        if not is_kept:
            self.set_force(None)

    def check_ending(self, scrape):
        assert (self.result["ended"] or {}).get("variant") == self.forced
        assert scrape("sessions_skipped_total") == sum(s.is_skipped for s in self.sessions)
