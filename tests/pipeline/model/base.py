"""What all parts share: the sessions, the config, the clock, and when the checks run."""

import json
import shutil
import tempfile
from datetime import UTC, date, datetime
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from tests.support.logs import compact
from tests.support.rig import Rig

DAY = 86_400
MAX_SESSIONS = 5
TOKEN = "secret"
_LONGEST_CHORE_SECONDS = 16  # so that a sweep also looks for hung turns

sessions = st.integers(0, MAX_SESSIONS - 1)


class Session:
    """An event counts once it has been seen in the file, unless a later one was seen before."""

    def __init__(self, rig, name):
        self._rig = rig
        self.log = rig.log(name)
        self.pieces = []  # the file: its bytes, each with their event, or None if they are torn
        self.written = []  # every event that was ever made
        self.seen = []
        self.inherited = []  # the events that a fork copied from its parent
        self.variant = None
        self.joined = None
        self.is_skipped = False
        self.counted_turns = None  # once it has been told to leave
        self.enrolled_user = None
        self.has_enrolled = False
        self.is_intact = True  # the file exists, and has never lost a line

    @property
    def day(self):
        return datetime.fromtimestamp(self.joined, UTC).date()

    def piece(self, kind, data=None, turn=None):
        """The next event, which happens now. It is not in the file yet."""
        at = datetime.fromtimestamp(self._rig.now, UTC).isoformat()
        event = self.log.event(kind, data, turn) | {"at": at}
        self.written.append(event)
        return compact(event), event

    def add(self, *pieces):
        self.pieces += pieces
        self.log.append(*(text for text, _ in pieces))

    def say(self, kind, data=None, turn=None):
        self.add(self.piece(kind, data, turn))

    def observe(self):
        for _, event in self.pieces:
            if event and not (self.seen and event["index"] <= self.seen[-1]["index"]):
                self.seen.append(event)
                if event["type"] == "ab.assigned":
                    self.variant, self.joined = event["data"]["variant"], time_of(event)

    def events(self, *kinds):
        """Those that count in its arm."""
        return [event for event in self.seen[: self.cut] if event["type"] in kinds]

    def beginnings(self):
        """Where in `seen` each turn begins. One with no start begins at its end."""
        places = {}
        for place, event in enumerate(self.seen):
            if event["type"].startswith("turn."):
                places.setdefault(event.get("turnId", place), place)
        return list(places.values())

    @property
    def cut(self):
        """Where in `seen` the first turn that does not count begins, if it has."""
        later = () if self.counted_turns is None else self.beginnings()[self.counted_turns :]
        return later[0] if later else None


def time_of(event):
    return datetime.fromisoformat(event["at"]).timestamp()


class Model(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.rig = Rig(self.folder)
        self.rig.now = (self.rig.now // DAY + 1) * DAY  # so that every run has the same days
        self.options = {}  # the experiment's keywords, each as Python source
        self.sessions = []
        self.declare()
        self.new_session("a")
        self.new_session("b")
        self.rig.start(session_retention_days=365, sample_retention_days=365)
        self.check()

    def teardown(self):
        try:
            self.sweep()
        finally:
            self.rig.close()
            shutil.rmtree(self.folder)

    def session(self, which):
        return self.sessions[which % len(self.sessions)]

    @property
    def forced(self):
        return json.loads(self.options.get("force", "null"))

    def members(self, variant):
        return [session for session in self.sessions if session.variant == variant]

    def analysed(self, variant):
        since = date.fromisoformat(json.loads(self.options.get("since", '"1970-01-01"')))
        return [session for session in self.members(variant) if session.day >= since]

    def declare(self):
        options = "".join(f", {name}={source}" for name, source in self.options.items())
        definition = f"define_ab(variants=dict(a={{}}, b={{}}), split=lambda _: 'b'{options})"
        self.rig.declare(f"from exporter import define_ab\nexperiment = {definition}", "exp.py")

    def configure(self, **options):
        """Takes effect at once, before any log is read again. None removes an option."""
        self.options = {name: v for name, v in (self.options | options).items() if v is not None}
        self.declare()
        self.rig.reload()

    def check(self):
        scrape = self.rig.settle(_LONGEST_CHORE_SECONDS)
        for session in self.sessions:
            session.observe()
        self.result = self.rig.client().simulate_get("/v1/abs").json["experiments"][0]
        for name in dir(self):
            if name.startswith("check_") and not hasattr(RuleBasedStateMachine, name):
                getattr(self, name)(scrape)

    def check_sessions(self, scrape):
        assert scrape.errors() == {}
        for variant in "ab":
            assert scrape("sessions_total", variant=variant) == len(self.members(variant))
            assert scrape("analysis_sessions", variant=variant) == len(self.analysed(variant))

    @rule(variant=st.sampled_from(["a", "b", None]))
    def new_session(self, variant):
        """With no variant, it is in no experiment until it is enrolled."""
        if len(self.sessions) < MAX_SESSIONS:
            self.sessions.append(session := Session(self.rig, f"ses_{len(self.sessions)}"))
            session.say("session.started")
            if variant:
                session.say("ab.assigned", {"experiment": "exp", "variant": variant})

    @rule(seconds=st.sampled_from([45, 3590, DAY]))
    def wait(self, seconds):
        self.rig.now += seconds

    @rule(days_ago=st.sampled_from([None, -1, 0, 1]))
    def set_since(self, days_ago):
        day = datetime.fromtimestamp(self.rig.now - (days_ago or 0) * DAY, UTC).date()
        self.configure(since=None if days_ago is None else f'"{day}"')

    @rule()
    def sweep(self):
        self.check()

    @rule()
    def restart(self):
        self.rig.start()
        self.check()
