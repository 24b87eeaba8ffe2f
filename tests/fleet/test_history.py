"""Weeks in the life of a fleet, as a real Prometheus holds them."""

from datetime import UTC, datetime
from unittest.mock import ANY

import pytest

from exporter.errors import UserError
from exporter.fleet import replicas
from exporter.fleet.scrape import read_replica
from tests.fleet.fleets import EXPERIMENT, SESSIONS, assert_same, experiments
from tests.support.logs import START

pytestmark = pytest.mark.slow


def analysed(experiment):
    return sum(arm["sessions"] for arm in experiment["analysis"]["arms"])


def test_a_replica_gone_for_weeks_counts_and_a_rebuilt_one_counts_once(past):
    past.run(0, 1, 2, days_ago=60)
    past.lose_ledger(1)
    past.write(1000, 1, day=91)
    past.run(1, 2)
    url, expected = past.serve(), past.expected()
    found = experiments("--prometheus", url)
    assert_same(found, expected)
    assert_same(experiments("--prometheus", url, "--config", past.whole.config), expected)
    assert found[0]["fleet"] == {"replicas": 3, "notes": [], "silent": [ANY]}


@pytest.mark.parametrize("is_recent", [False, True])
def test_a_fleet_decides_as_one_root_does_with_no_config_at_hand(past, is_recent):
    for part in range(3 * is_recent):
        past.write(1000 + part, part, day=(datetime.now(UTC) - START).days - 1 - part)
    past.declare(
        EXPERIMENT + "slow_turn_seconds: 5\n"
        "decision: {guardrails: {slowTurnRate: 20pp, costUsdPerSession: 400%, failureRate: 15pp}}"
    )
    past.run(0, 1, 2)
    found = experiments("--prometheus", past.serve())
    assert_same(found, past.expected())
    (decision,) = found[0]["analysis"]["decisions"]
    assert (decision["status"], bool(decision["daysLeft"])) == ("wait", is_recent)
    assert ("no session has come since 2026-05-" in decision["text"]) != is_recent


def test_what_retention_may_have_lost_is_noted(past):
    past.run(0, 1, 2, days_ago=60)
    past.samples.clear()
    past.run(1, 2)
    (note,) = past.report()[0]["fleet"]["notes"]
    assert f"holds nothing before {datetime.fromtimestamp(past.parts[1].now, UTC):%F}" in note


def test_excluding_history_changes_the_totals_but_not_the_analysis(past):
    past.run(0, 1, 2)
    past.run(0, history="exclude")
    found = past.report()[0]
    assert_same(found["analysis"], past.expected()[0]["analysis"])
    assert sum(variant["sessions"] for variant in found["variants"]) == SESSIONS * 2 / 3


def test_nothing_is_left_of_a_former_window_rule_label_or_split(past):
    past.run(0, 1, 2)
    past.declare(
        "{variants: {a: {}, b: {label: B}}, since: 2026-03-11, metrics: [custom.score], "
        "derive: {score: {event: scored}}}"
    )
    past.lose_ledger(0)  # so its revision of the rule is 1, and the others' is 2
    past.run(0, 1, 2)
    assert_same(past.report(), past.expected())


def test_a_stopped_replica_counts_where_its_window_and_rule_still_fit(past):
    past.run(0)
    past.declare(EXPERIMENT.replace("data.score", "index") + "until: 2026-05-01")
    past.run(1, 2)
    found = past.report()[0]
    (note,) = found["fleet"]["notes"]
    assert "score leaves out 1 of 3 replicas" in note
    assert found["analysis"]["arms"][0]["means"]["custom.score"] > 3
    assert analysed(found) == analysed(past.expected()[0])


def test_a_stopped_replica_with_sessions_outside_a_new_window_is_left_out(past):
    past.run(0)
    past.declare(EXPERIMENT + "since: 2026-03-20")
    past.run(1, 2)
    found = past.report()[0]
    assert "analysis leaves out 1 of 3 replicas" in found["fleet"]["notes"][0]
    running = (rig.scrape()("analysis_sessions", experiment="exp") for rig in past.parts[1:])
    assert analysed(found) == sum(running)


def test_a_ramp_is_noticed_across_replicas(past):
    for number in range(90):
        log = past.parts[number % 3].log(
            f"late_{number}", agent="bot", start=datetime(2026, 6, 4, tzinfo=UTC)
        )
        log.start({"exp": "b"})
    past.run(0, 1, 2)
    ratio = past.report()[0]["analysis"]["sampleRatio"]
    assert ratio == {"mismatch": True, "steadySince": "2026-06-05"}


def test_labels_pick_a_fleet_and_a_replica_with_series_missing_is_noted(past):
    past.run(0, target={"job": "old"})
    past.drop("agent_ab_analysis_moment")
    past.run(1, target={"job": "staging"})
    past.run(2)
    url = past.serve()
    found = experiments("--prometheus", url)[0]["fleet"]
    assert (found["replicas"], "series are missing" in found["notes"][0]) == (2, True)
    picked = experiments("--prometheus", f"{url}#job=agent")[0]
    assert (picked["fleet"], analysed(picked)) == (
        {"replicas": 1, "notes": [], "silent": []},
        SESSIONS / 3,
    )
    with pytest.raises(UserError, match="series are missing"):
        replicas.Replicas(f"{url}#job=old").reports(30)


def test_a_server_reads_a_stopped_replica_once_and_still_counts_it(past, monkeypatch):
    past.run(0, days_ago=30)
    past.run(1)
    read = []
    monkeypatch.setattr(replicas, "read_replica", lambda *a: read.append(a) or read_replica(*a))
    kept = replicas.Replicas(past.serve(), clock=lambda: 0)
    assert kept.reports(30) == kept.reports(30)
    assert len(read) == 2
