"""Real sidecars, scraped by a real Prometheus."""

import json
import random
import shutil
import time
from datetime import timedelta

import pytest
from pytest import approx

from tests.support.logs import START, USAGE
from tests.support.process import Served, free_port, run
from tests.support.rig import Folders

EXPERIMENT = """
variants: {a: {label: First}, b: {}}
split: {by: random}
alpha: 0.1
derive:
  score: {event: scored, value: data.score}
"""


class Fleet:
    """Three replicas with a third of the sessions each, and one root that has them all."""

    def __init__(self, base, cleanup, prometheus):
        self._cleanup = cleanup
        self.whole, *self.parts = (Folders(base / name) for name in ("whole", "0", "1", "2"))
        self.declare(EXPERIMENT, self.whole, *self.parts)
        rng = random.Random(1)
        for number in range(360):
            # The first replica's sessions end early, so it thins its days out differently.
            self.write(number, number % 3, rng.randrange(90 if number % 3 else 40), rng.random())
        self.ports = [free_port() for _ in range(4)]
        self.prometheus = prometheus(*self.ports)
        self.sidecars = {}

    def declare(self, text, *folders):
        for folder in folders:
            folder.declare(text)

    def write(self, number, part, day, seed):
        for folders in (self.whole, self.parts[part]):
            rng = random.Random(seed)
            log = folders.log(f"ses_{number}", agent="bot", start=START + timedelta(day))
            variant = rng.choice("ab")
            log.start({"exp": variant, 'found "it"\n': rng.choice(["new", "stable", None])})
            for _ in range(rng.randint(1, 3)):
                log.append(log.line("scored", {"score": rng.uniform(-1, 2)})).turn(
                    tools=rng.randint(1, 4),
                    errors=rng.random() < 0.2,
                    status="error" if rng.random() < 0.05 else None,
                    cost=rng.lognormvariate(-3 if variant == "a" else -2, 0.5),
                    usage=USAGE | {"outputTokens": rng.randrange(1000)},
                )

    def start(self, part, *flags, port=None):
        folders = self.parts[part]
        paths = "--state-root", folders.root, "--config", folders.config, "--data-dir", folders.data
        served = Served("serve", *paths, *flags, port=self.ports[port or part])
        self._cleanup.callback(served.kill)
        self.sidecars[part] = served

    def start_all(self):
        for part in range(3):
            self.start(part)
        self.settle()

    def settle(self):
        """Waits until each running sidecar has been scraped since now."""
        for sidecar in self.sidecars.values():
            sidecar.ready()
        fresh = f"count(ab_exporter_heartbeat_timestamp_seconds > {time.time()})"
        self.prometheus.sees(fresh, len(self.sidecars))

    def stop(self, part):
        self.sidecars.pop(part).stop()

    def report(self, *flags):
        return experiments("--prometheus", self.prometheus.url, *flags)

    def expected(self):
        return experiments("--state-root", self.whole.root, "--config", self.whole.config)


def experiments(*flags):
    done = run("report", "--format", "json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["experiments"]


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    parts = (leaves(item, (*path, key)) for key, item in items if key != "fleet")
    return {place: leaf for part in parts for place, leaf in part.items()}


def assert_same(found, expected):
    assert leaves(found) == approx(leaves(expected), rel=1e-9)


@pytest.fixture
def fleet(tmp_path, cleanup, prometheus):
    return Fleet(tmp_path, cleanup, prometheus)


def test_a_fleet_equals_one_report_as_replicas_stop_move_and_rebuild(fleet):
    fleet.start_all()
    expected = fleet.expected()
    assert "higher cost per session" in expected[0]["analysis"]["conclusion"]
    assert_same(fleet.report(), expected)
    assert_same(fleet.report("--config", fleet.whole.config), expected)

    for part in range(3):
        fleet.stop(part)
    fleet.write(1000, 1, 91, 0.5)
    fleet.start(1, port=3)
    shutil.rmtree(fleet.parts[2].data)
    fleet.start(2)
    fleet.settle()
    found = fleet.report()
    assert_same(found, fleet.expected())
    assert found[0]["fleet"] == {"replicas": 3, "notes": []}


def test_excluding_history_changes_the_totals_but_not_the_analysis(fleet):
    fleet.start_all()
    fleet.stop(0)
    fleet.start(0, "--history", "exclude")
    fleet.settle()
    found = fleet.report()[0]
    assert_same(found["analysis"], fleet.expected()[0]["analysis"])
    assert sum(variant["sessions"] for variant in found["variants"]) == 240


def test_nothing_is_left_of_a_former_window_rule_label_or_split(fleet):
    fleet.start_all()
    changed = "{variants: {a: {}, b: {label: B}}, since: 2026-03-11, metrics: [custom.score], "
    changed += "derive: {score: {event: scored}}}"
    fleet.declare(changed, fleet.whole, *fleet.parts)
    fleet.stop(0)
    shutil.rmtree(fleet.parts[0].data)  # so its revision of the rule is 1, and the others' is 2
    fleet.start(0)
    fleet.prometheus.sees('count(agent_ab_custom_total{revision="2"})', 4)
    fleet.settle()
    assert_same(fleet.report(), fleet.expected())


def test_a_stopped_replica_counts_only_where_its_window_and_rule_still_fit(fleet):
    fleet.start_all()
    fleet.stop(0)

    def after(change, series):
        fleet.declare(change, fleet.whole, *fleet.parts)
        fleet.prometheus.sees(f"count(agent_ab_{series})", 2)
        return fleet.report()[0]

    found = after(EXPERIMENT + "until: 2026-05-01", 'analysis_info{until!=""}')
    assert_same(found, fleet.expected()[0])

    found = after(
        EXPERIMENT.replace("data.score", "index"), 'custom_total{revision="2",variant="a"}'
    )
    assert "score leaves out 1 of 3 replicas" in found["fleet"]["notes"][0]
    assert found["analysis"]["arms"][0]["means"]["custom.score"] > 3

    found = after(EXPERIMENT + "since: 2026-03-02\nuntil: 2026-03-30", 'analysis_info{since!=""}')
    assert "leaves out 1 of 3 replicas" in found["fleet"]["notes"][0]
    running = fleet.prometheus.value('sum(agent_ab_analysis_sessions{experiment="exp"})')
    assert sum(arm["sessions"] for arm in found["analysis"]["arms"]) == running


def test_a_ramp_is_noticed_across_replicas(fleet):
    for number in range(150):
        log = fleet.parts[number % 3].log(
            f"late_{number}", agent="bot", start=START + timedelta(95)
        )
        log.start({"exp": "b"})
    fleet.start_all()
    ratio = fleet.report()[0]["analysis"]["sampleRatio"]
    assert ratio == {"mismatch": True, "steadySince": "2026-06-05"}
