"""`GET /v1/abs` with the setting `prometheus`."""

import pytest
from msgspec import structs

from exporter.errors import UserError
from exporter.fleet import cache
from exporter.fleet.results import Fleet
from exporter.report.document import Scope, experiment_results


class Served:
    """A sidecar with one experiment, `exp`, whose Prometheus answers as `answer` does."""

    def __init__(self, rig):
        rig.declare("variants: {a: {instructions: PRIVATE}, b: {}}")
        rig.log().start()
        rig.start(prometheus="http://127.0.0.1:1")
        self._rig, self._client = rig, rig.client()
        self.asked = 0
        self.answer = lambda: None

    def fleet_results(self, reports, declared, now, asker):
        self.asked += 1
        self.answer()
        (own,) = experiment_results(self._rig.snapshot, declared.experiments, 0)
        return Fleet([structs.replace(own, skipped=self.asked)], Scope("fleet"))

    def get(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return self._client.simulate_get("/v1/abs", headers=headers).json


@pytest.fixture
def served(rig, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "operator")
    served = Served(rig)
    monkeypatch.setattr(cache.Replicas, "reports", lambda self, timeout: None)
    monkeypatch.setattr(cache, "fleet_results", served.fleet_results)
    return served


def test_with_no_prometheus_the_scope_is_this_replica(rig):
    rig.start()
    scope = rig.client().simulate_get("/v1/abs").json["scope"]
    assert scope == {"kind": "replica", "problem": None}


def test_the_fleet_is_asked_for_again_after_a_few_seconds_or_a_new_config(rig, served):
    assert served.get()["scope"] == {"kind": "fleet", "problem": None}
    assert served.get()["experiments"][0]["skipped"] == 1
    rig.now += 6
    assert served.get()["experiments"][0]["skipped"] == 2
    rig.reload()
    assert served.get()["experiments"][0]["skipped"] == 3


def test_a_kept_answer_reveals_nothing_to_the_next_caller(served):
    assert "PRIVATE" in str(served.get("operator"))
    assert "PRIVATE" not in str(served.get())


def test_while_prometheus_is_away_this_replica_answers_and_says_so(rig, served):
    def refuse():
        raise UserError("inside.example refused")

    served.answer = refuse
    assert served.get("operator")["scope"] == {
        "kind": "replica",
        "problem": "inside.example refused",
    }
    anonymous = served.get()
    assert anonymous["scope"]["problem"] and "inside.example" not in str(anonymous)
    assert (anonymous["experiments"][0]["variants"][0]["sessions"], served.asked) == (1, 1)

    served.answer = lambda: None
    rig.now += 6
    assert served.get()["scope"]["kind"] == "fleet"


def test_other_callers_do_not_wait_for_the_one_that_asks(rig, served):
    meanwhile = []
    served.answer = lambda: meanwhile.append(served.get()["scope"]["kind"])
    for seconds in (0, 6, 3600):
        rig.now += seconds
        served.get()
    assert (meanwhile, served.asked) == (["replica", "fleet", "replica"], 3)
