"""A fleet in a rolling upgrade, whose replicas differ in their release, metrics or rules."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from exporter.core import metrics
from exporter.ledger.database import remove
from exporter.ledger.schema import FILE
from tests.core.test_metrics import CACHED
from tests.fleet.fleets import assert_same, experiments
from tests.support.logs import START, USAGE
from tests.support.scrape import Scrape

pytestmark = pytest.mark.slow

# What 0.1.0 exported for ROLLING and `write_sessions(folders, range(120))`, less its histograms.
RECORDED = Path(__file__).with_name("scrape_of_0.1.0.txt")
METRICS_OF_0_1_0 = (
    *("turnsPerSession", "openTurnsPerSession", "costUsdPerSession", "failureRate"),
    *("toolCallsPerTurn", "wallTimeMsPerTurn", "toolErrorRate", "costUsdPerCompletedTurn"),
    *("inputTokensPerCompletedTurn", "outputTokensPerCompletedTurn", "custom.calls"),
)
ROLLING = "variants: {a: {}, b: {}}\nderive: {calls: {event: action.result}}"
PYTHON = """from exporter import define_ab
experiment = define_ab(variants={"a": {}, "b": {}}, derive={"n": lambda event: event.index})"""


def write_sessions(folders, numbers):
    """RECORDED was made from these, so they must stay as they are."""
    for n in numbers:
        log = folders.log(f"rolling_{n}", start=START + timedelta(n % 3))
        log.start({"rolling": "ab"[n % 2] if n % 11 else None})
        for turn in range(1 + n % 3):
            status = {0: "error", 1: "cancelled"}.get((n + turn) % 17)
            usage = USAGE | {"outputTokens": n * 7 % 100}
            cost = (1 + n % 7) * (1 + n % 2) / 100
            log.turn(tools=1 + n % 4, errors=n % 5 == 0, status=status, cost=cost, usage=usage)


def named(name, results):
    return next(result for result in results if result["name"] == name)


def means(result, metric):
    return [arm["means"][metric] for arm in result["analysis"]["arms"]]


def comparison(result, metric):
    return next(c for c in result["analysis"]["comparisons"] if c["metric"] == metric)


def test_a_replica_of_the_first_release_and_one_of_today_give_the_fleets_result(past):
    for folders, numbers in ((past.whole, range(240)), (past.parts[0], range(120, 240))):
        folders.declare(ROLLING, "rolling.yaml")
        write_sessions(folders, numbers)
    past.run(0)
    now = past.parts[0].now
    for name, labels, value, *_ in Scrape(RECORDED.read_text()).samples:
        if "heartbeat" in name:
            labels, value = labels | {"created": f"{datetime.fromtimestamp(now, UTC):%F}"}, now
        target = {"__name__": name, "job": "agent", "instance": "old"}
        past.samples.append((target | labels, value, now))
    found, expected = named("rolling", past.report()), named("rolling", past.expected())
    assert found["fleet"]["replicas"] == 2
    for metric in METRICS_OF_0_1_0:
        assert_same(means(found, metric), means(expected, metric))
    # Not cost or time: 0.1.0 did not export all that their verdicts need.
    for metric in ("turnsPerSession", "failureRate", "toolCallsPerTurn", "custom.calls"):
        assert_same(comparison(found, metric), comparison(expected, metric))
    assert comparison(found, "toolCallsPerTurn")["verdict"] == "higher"
    for ours, whole in zip(found["variants"], expected["variants"], strict=True):
        for total in ("turns", "turnFailures", "toolErrors", "costUsd", "wallTimeMs", "custom"):
            assert_same(ours["metrics"][total], whole["metrics"][total])


def test_a_replica_that_lacks_a_metrics_sums_is_left_out_of_that_metric_alone(past, monkeypatch):
    past.run(0)
    monkeypatch.setattr(metrics, "METRICS", (*metrics.METRICS, CACHED))
    past.run(1, 2)
    found, expected = past.report()[0], past.expected()[0]
    (note,) = found["fleet"]["notes"]
    assert f"{CACHED.title} leaves out 1 of 3 replicas" in note
    for metric in expected["analysis"]["arms"][0]["means"].keys() - {CACHED.key}:
        assert_same(means(found, metric), means(expected, metric))

    def upgraded(name, variant):
        return sum(rig.scrape()(name, experiment="exp", variant=variant) for rig in past.parts[1:])

    per_call = [
        upgraded("cache_read_tokens_total", v) / upgraded("tool_calls_total", v) for v in "ab"
    ]
    assert_same(means(found, CACHED.key), per_call)
    assert means(found, CACHED.key) != means(expected, CACHED.key)


@pytest.mark.parametrize("with_config", [False, True])
def test_a_stopped_replica_counts_for_a_rule_after_an_edit_that_changed_no_value(past, with_config):
    def declare(text):
        for folders in (past.whole, *past.parts):
            (folders.config / "ab/exp.yaml").unlink(missing_ok=True)
            folders.declare(text, "exp.py")

    declare(PYTHON)
    past.run(0, 1, 2)
    declare(f"# a comment\n{PYTHON}")
    past.parts[2].close()
    remove(past.parts[2].data / FILE)  # so the latest one seen has never had the former text
    past.run(1, 2)
    flags = ("--config", past.whole.config) if with_config else ()
    found = experiments("--prometheus", past.serve(), *flags)
    assert found[0]["fleet"]["notes"] == []
    assert_same(found, past.expected())


def test_a_ratio_that_covers_only_some_sessions_survives_the_trip(past, monkeypatch):
    rig = past.parts[0]
    past.run(0, days_ago=3, session_retention_days=1)
    for log in sorted(rig.root.glob("bot/sessions/*/events.ndjson"))[:20]:
        log.unlink()
    rig.start()
    rig.settle(seconds=2 * 86_400)
    monkeypatch.setattr(metrics, "METRICS", (*metrics.METRICS, CACHED))
    past.run(0)
    assert rig.scrape()("analysis_moment", experiment="exp", term=f"{CACHED.ratio}.n") == 40
    found, own = past.report()[0], rig.client().simulate_get("/v1/abs").json["experiments"][0]
    assert_same(found["analysis"], own["analysis"])
    assert found["fleet"]["notes"] == []


@pytest.mark.parametrize(
    ("option", "title"), [("hung_turn_seconds", "Hung turns"), ("slow_turn_seconds", "over 60 s")]
)
def test_a_replica_with_another_limit_on_turns_is_left_out_of_that_metric(past, option, title):
    for rig in (past.whole, *past.parts[1:]):
        rig.declare(f"{(rig.config / 'ab/exp.yaml').read_text()}\n{option}: 60")
    past.run(0, 1, 2)
    (note,) = experiments("--prometheus", past.serve(), "--config", past.whole.config)[0]["fleet"][
        "notes"
    ]
    assert title in note and "leaves out 1 of 3 replicas" in note
