"""The gauge of a decision, and that nothing ships on a part of a fleet."""

import threading

import pytest
from click.testing import CliRunner

from exporter.cli import main
from exporter.errors import UserError
from exporter.fleet import cache
from tests.support.process import eventually
from tests.support.scrape import Scrape

RULE = """variants: {a: , b: , c: }
decision:
  goal: costUsdPerSession
  guardrails: {failureRate: 60pp, cancellationRate: 60pp, openTurnsPerSession: 60pp}
"""


@pytest.fixture
def decided(rig):
    """b ships, and c must stop."""
    rig.declare(RULE)
    for number in range(180):
        variant, cost = [("a", 2), ("b", 1), ("c", 3)][number % 3]
        rig.log(f"ses_{number}").start({"exp": variant}).turn(cost=cost + number / 1000)
    return rig


def statuses(scrape, scope):
    series = scrape.series("decision", scope=scope)
    return {s.labels["variant"]: s.labels["status"] for s in series if s.value}


def decide(*arguments):
    return CliRunner().invoke(main, ["decide", *map(str, arguments)])


def test_decide_and_the_gauge_agree(decided):
    assert statuses(decided.start(), "replica") == {"b": "ship", "c": "stop"}
    root = "--state-root", decided.root, "--data-dir", decided.data
    inputs = *root, "--config", decided.config
    exits = [decide("exp", *inputs, *v).exit_code for v in ([], ["--variant=b"], ["--variant=c"])]
    assert exits == [3, 0, 3]
    for arguments, cause in [
        (("exq", *inputs), "no experiment 'exq'"),
        (("exp", "--variant=a", *inputs), "'b', 'c'"),
        (("exp", "--agent=bot", *inputs), "--agent must be"),
        (("exp", *root), "has no `decision`"),
    ]:
        result = decide(*arguments)
        assert result.exit_code == 2 and cause in result.stderr


def test_a_scrape_does_not_wait_for_prometheus_and_a_replica_alone_does_not_ship(
    decided, monkeypatch
):
    may_answer = threading.Event()

    def reports(self, timeout):
        assert may_answer.wait(10)
        raise UserError("it is away")

    monkeypatch.setattr(cache.Replicas, "reports", reports)
    decided.start(prometheus="http://127.0.0.1:1")
    scrape = Scrape(decided.client().simulate_get("/metrics").text)
    assert (statuses(scrape, "replica")["b"], statuses(scrape, "fleet")) == ("ship", {})
    analysis = decided.client().simulate_get("/v1/abs").json["experiments"][0]["analysis"]
    assert [decision["status"] for decision in analysis["decisions"]] == ["blocked", "stop"]
    assert [headline["tone"] for headline in analysis["headlines"]] == ["withheld", "worse"]
    assert "Ship" not in analysis["conclusion"]
    may_answer.set()
    assert eventually(lambda: decided.scrape().errors()) == {"request": 1}
