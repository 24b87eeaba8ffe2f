"""`auto_stop`, on one sidecar and on three."""

import json
import random
import time
from datetime import UTC, datetime
from itertools import count

import pytest

from exporter import Recorder
from exporter.analysis.summary import summaries
from exporter.errors import UserError
from exporter.fleet.results import Fleet
from exporter.ledger import journal, schema
from exporter.ledger.database import Unavailable, remove
from tests.support.process import Served, eventually, free_port, run
from tests.support.rig import Folders

PLAIN = (
    "variants: {a: {}, b: {}}\nsplit: {by: session_hash}\ndecision:\n  goal: costUsdPerSession\n"
)
WATCHED = PLAIN + "  auto_stop: true\n"
FAILURE_RATES = {"a": 0.02, "b": 0.4}
DAY = 86_400


def add_turn(log, variant, draw):
    log.turn(status="error" if draw.random() < FAILURE_RATES[variant] else None)


def ask(rig, session_id):
    body = {"sessionId": session_id}
    return rig.client("secret").simulate_post("/v1/enrollments", json=body).json["abs"]["exp"]


def served(rig, prefix):
    return {ask(rig, f"{prefix}_{number}") for number in range(12)}


def check(rig):
    rig.settle(10)
    rig.sidecar._auto_stop.check(rig.sidecar.config, rig.snapshot)


def configure(rig, text):
    rig.declare(text)
    rig.reload()
    check(rig)


def ended(rig):
    return rig.client().simulate_get("/v1/abs").json["experiments"][0]["ended"]


@pytest.fixture
def harmful(rig, monkeypatch):
    """A sidecar whose sessions show that b should stop. It has yet to look."""
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    rig.declare(WATCHED)
    draw = random.Random(1)
    for number in range(200):
        variant = "ab"[number % 2]
        add_turn(rig.live_log(f"old_{number}").start({"exp": variant}), variant, draw)
    rig.start()
    return rig


def test_a_stop_forces_the_control_and_is_told_everywhere(harmful, caplog):
    assert (served(harmful, "before"), ended(harmful)) == ({"a", "b"}, None)
    check(harmful)
    check(harmful)
    assert served(harmful, "before") == served(harmful, "old") == served(harmful, "new") == {"a"}
    assert caplog.text.count("auto_stop has ended the experiment 'exp'. Stop b: ") == 1
    assert harmful.settle()("auto_stop_timestamp_seconds", variant="b") < harmful.now
    found = ended(harmful)
    assert (found["by"], found["variant"], found["stop"]["variant"]) == ("auto_stop", "a", "b")
    assert "failure rate is" in found["stop"]["evidence"] in found["text"]
    assert harmful.scrape().errors() == {}


@pytest.mark.parametrize("through_prometheus", [False, True])
def test_agents_share_alpha(rig, monkeypatch, through_prometheus):
    def write(agent, numbers, failing):
        for number in numbers:
            variant = "ab"[number % 2]
            log = rig.log(f"{agent}_{number}", agent=agent).start({"exp": variant})
            log.turn(status="error" if variant == "b" and number // 2 in failing else None)

    def as_a_fleet(url, config, ledger):
        own = summaries(rig.snapshot, config.declared.designs, rig.now)
        return Fleet([], None, list(own))

    rig.declare(WATCHED)
    for agent in range(20):
        write(f"quiet{agent}", range(2), ())
    write("bot", range(200), range(18))
    rig.start()
    results = rig.client().simulate_get("/v1/abs").json["experiments"]
    (own,) = (result for result in results if result["agent"] == "bot")
    assert own["analysis"]["decisions"][0]["status"] == "stop"
    if through_prometheus:
        rig.start(prometheus=f"http://127.0.0.1:{free_port()}")
        monkeypatch.setattr(rig.sidecar._fleet, "results", as_a_fleet)
    check(rig)
    assert rig.scrape()("auto_stop_timestamp_seconds") is None
    write("bot", range(200, 240), range(120))
    check(rig)
    assert rig.scrape()("auto_stop_timestamp_seconds", variant="b")


def test_without_the_key_nothing_stops(harmful):
    configure(harmful, PLAIN)
    assert served(harmful, "new") == {"a", "b"}


def test_it_outlasts_its_evidence_its_key_and_the_ledger(harmful):
    check(harmful)
    before = ended(harmful)
    harmful.close()
    remove(harmful.data / schema.FILE)
    for log in harmful.root.glob("sessions/*/events.ndjson"):
        log.unlink()
    harmful.declare(PLAIN)
    harmful.start()
    assert (served(harmful, "new"), ended(harmful)) == ({"a"}, before)


def test_force_overrules_it(harmful):
    check(harmful)
    configure(harmful, WATCHED + "force: b")
    assert (served(harmful, "forced"), ended(harmful)["by"]) == ({"b"}, "force")
    configure(harmful, WATCHED)
    assert served(harmful, "later") == {"a"}


def test_only_a_since_after_its_day_lifts_it(harmful):
    def since(seconds):
        return f"since: {datetime.fromtimestamp(harmful.now + seconds, UTC).date()}"

    check(harmful)
    configure(harmful, WATCHED + since(-10 * DAY))
    assert served(harmful, "still") == {"a"}
    configure(harmful, WATCHED + since(DAY))
    assert (served(harmful, "again"), ended(harmful)) == ({"a", "b"}, None)
    assert harmful.scrape()("auto_stop_timestamp_seconds") is None


def test_one_that_cannot_be_stored_is_in_force_and_is_stored_later(harmful, monkeypatch):
    def full(*_):
        raise Unavailable("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "add_stops", full)
        check(harmful)
    assert (served(harmful, "new"), harmful.scrape().errors()) == ({"a"}, {"auto_stop": 1})
    check(harmful)
    harmful.start()
    assert served(harmful, "later") == {"a"}


def test_a_replica_does_not_decide_alone_while_prometheus_is_away(harmful):
    harmful.start(prometheus=f"http://127.0.0.1:{free_port()}")
    check(harmful)
    assert served(harmful, "new") == {"a", "b"}


def test_the_recorder_refuses_it(rig):
    rig.declare(WATCHED)
    with pytest.raises(UserError, match=r"exp\.yaml: decision\.auto_stop: the Recorder cannot"):
        Recorder(rig.root, rig.config)


@pytest.mark.slow
def test_a_report_with_the_data_folder_says_how_it_ended(harmful):
    check(harmful)
    paths = "--state-root", harmful.root, "--config", harmful.config, "--data-dir", harmful.data
    assert "has ended: `auto_stop` has served a to" in run("report", *paths).stdout


class Replica(Folders):
    def __init__(self, base, port, url, cleanup):
        super().__init__(base)
        self.declare(WATCHED)
        self._port, self._url, self._cleanup = port, url, cleanup

    def start(self):
        paths = "--state-root", self.root, "--config", self.config, "--data-dir", self.data
        options = {"port": self._port, "env": {"AB_EXPORTER_TOKEN": "secret"}}
        self.process = Served("serve", *paths, "--prometheus", self._url, **options)
        self._cleanup.callback(self.process.kill)
        return self

    def ask(self, session_id):
        body = json.dumps({"sessionId": session_id}).encode()
        _, answer, _ = self.process.get("/v1/enrollments", body, {"Authorization": "Bearer secret"})
        return json.loads(answer)["abs"]["exp"]

    def results(self):
        return json.loads(self.process.ready().get("/v1/abs")[1])["experiments"][0]

    @property
    def has_stopped(self):
        return "auto_stop has ended" in self.process.output


@pytest.mark.slow
def test_three_sidecars_stop_together_and_stay_stopped(tmp_path, cleanup, prometheus):
    ports = [free_port() for _ in range(4)]
    server = prometheus(*ports)
    *fleet, newcomer = (Replica(tmp_path / str(p), p, server.url, cleanup) for p in ports)
    for replica in [replica.start() for replica in fleet]:
        replica.process.ready()

    draw, in_b, decided_at = random.Random(1), [], None
    for number in count():
        replica, name = fleet[number % 3], f"ses_{number}"
        variant = replica.ask(name)
        add_turn(replica.log(name).start({}), variant, draw)
        in_b += [(replica, name)] * (variant == "b")
        if number % 5 == 0 and not decided_at:
            shown = replica.results()
            if shown["fleet"] and [d["status"] for d in shown["analysis"]["decisions"]] == ["stop"]:
                decided_at = number
        if all(replica.has_stopped for replica in fleet):
            break
        assert number < 1000
        time.sleep(0.2)  # five new sessions a second
    assert number - (decided_at or number) < 300  # a minute's sessions

    def assert_b_is_not_served(prefix):
        assert {replica.ask(name) for replica, name in in_b} == {"a"}
        assert {r.ask(f"{prefix}_{n}") for r in fleet for n in range(10)} == {"a"}

    assert_b_is_not_served("new")
    server.sees("count(agent_ab_auto_stop_timestamp_seconds)", 3)
    first = server.value("min(agent_ab_auto_stop_timestamp_seconds)")
    newcomer.start()
    eventually(lambda: newcomer.has_stopped)
    newcomer.process.shows("auto_stop_timestamp_seconds", first)
    assert "`auto_stop` has served a" in run("report", "--prometheus", server.url).stdout

    server.stop()
    for replica in fleet:
        replica.process.kill()
    remove(fleet[0].data / schema.FILE)
    for replica in [replica.start() for replica in fleet]:
        assert replica.results()["ended"]["by"] == "auto_stop"
    assert_b_is_not_served("later")
