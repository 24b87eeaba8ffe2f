"""Sessions that name their user, and a unit that changes."""

from collections import Counter

from hypothesis import strategies as st
from hypothesis.stateful import rule

from exporter.core.users import bucket_of
from tests.pipeline.model.base import Model, sessions

users = st.sampled_from(["ann", "bob"])


class Users(Model):
    @rule(which=sessions, user=users)
    def name_user(self, which, user):
        self.session(which).say("session.started", {"userId": user})

    @rule(unit=st.sampled_from([None, "'user'", "'session'"]))
    def set_unit(self, unit):
        self.configure(unit=unit)

    @rule(waits=st.booleans())
    def set_waiting(self, waits):
        self.configure(outcomes="dict(score=dict(missing=0, wait_days=1))" if waits else None)

    def check_users(self, scrape):
        """The split is a function, so with no `unit` only the sessions with a user count."""

        def user_of(session):
            logged = (event["data"].get("userId") for event in session.inherited + session.seen)
            return next(filter(None, (session.enrolled_user, *logged)), None)

        unit, expected = self.options.get("unit"), Counter()
        for variant in "" if unit == "'session'" else "ab":
            names = (user_of(s) or (unit and s.log.id) for s in self.analysed(variant))
            expected.update((variant, str(bucket_of(name))) for name in names if name)
        assert expected == {
            (labels["variant"], labels["bucket"]): value
            for name, labels, value, *_ in scrape.samples
            if name.endswith("bucket_sum") and labels["term"] == "sessions" and value
        }
