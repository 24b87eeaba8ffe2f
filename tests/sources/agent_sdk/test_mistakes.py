"""What a writer gets slightly wrong either counts anyway, or is named."""

import os
from datetime import UTC, datetime

import pytest

from tests.support.logs import USAGE


@pytest.mark.parametrize("name", ["events.ndjson.1.gz", "events.jsonl", "events-2.ndjson"])
@pytest.mark.parametrize("has_log", [False, True])
def test_a_file_that_looks_like_a_log_is_named(rig, caplog, name, has_log):
    log = rig.log().start()
    for other in (name, "events.ndjson.tmp", "meta.json"):
        log.path.with_name(other).touch()
    if not has_log:
        log.path.unlink()
    assert list(rig.start().dropped()) == ["unread_file"]
    assert f": {name!r} in {str(log.path.parent)!r}" in caplog.text


def test_a_log_that_is_rotated_while_it_is_followed_is_named(rig, caplog):
    log = rig.log().start().turn()
    rig.start()
    log.path.rename(log.path.with_name("events.ndjson.1"))
    log.turn()
    assert rig.settle()("turns_total") == 2
    assert "'events.ndjson.1'" in caplog.text


@pytest.mark.parametrize("value", ["nan", "inf", "-inf"])
def test_a_number_that_is_not_finite_costs_only_its_field(rig, value):
    rig.declare("variants: {a: {}, b: {}}\nderive: {n: {event: turn.completed}}")
    log = rig.log().start({'"NaN" Infinity': "NaN", "exp": "a"})
    log.replace(log.path.read_bytes().replace(b'"}}', b'","p":NaN}}'))
    log.turn(usage=USAGE | {"inputTokens": float(value)})
    scrape = rig.start()
    names = ("turns", "input_tokens", "output_tokens")
    assert [scrape(f"{name}_total", variant="NaN") for name in names] == [1, 0, 10]
    assert (scrape("custom_total"), scrape.dropped()) == (1, {"bad_field": 1})


def test_usage_under_other_keys_is_named(rig, caplog):
    rig.log().start().turn(usage={"input_tokens": 5}).turn(usage={})
    assert rig.start().dropped() == {"unknown_usage": 1}
    assert "its keys are 'input_tokens', but only inputTokens" in caplog.text


def test_assignments_that_all_follow_their_turn_are_explained(rig):
    logs = [rig.log(f"ses_{number}").turn().start() for number in range(3)]
    rig.start()
    assert "logs the assignment after the turn" in rig.health.notice
    logs[0].turn()
    rig.settle(seconds=60)
    assert rig.health.notice is None


def test_the_notice_names_the_settings_for_an_assignments_keys(rig):
    log = rig.log().start({})
    log.append(log.line("ab.assigned", {"name": "exp", "arm": "a"}))
    rig.start()
    assert "assignment_experiment_field and assignment_variant_field" in rig.health.notice


@pytest.mark.parametrize("agent, turns", [("slack", 2), ("memory", 2), ("kv", 2), ("evals", 1)])
def test_a_folder_that_has_sessions_is_an_agent_unless_it_holds_evals(rig, agent, turns):
    rig.log().start().turn()
    rig.log("ses_2", agent=agent).start().turn()
    assert rig.start()("turns_total") == turns


def test_a_turn_behind_nuls_counts_when_they_are_filled_in(rig):
    log = rig.log().start()
    rig.start()
    size, late = log.path.stat().st_size, b"".join(log.turn_lines())
    log.append(bytes(len(late))).turn().turn().turn()
    rig.settle()
    with log.path.open("r+b") as file:
        file.seek(size)
        file.write(late)
    scrape = rig.settle()
    assert (scrape("turns_total"), scrape("wall_time_seconds_total")) == (4, 12)
    assert scrape.dropped() == {}


def test_nuls_that_stay_hold_a_growing_log_up_for_only_a_minute(rig, monkeypatch):
    log = rig.log().start()
    rig.start()
    log.turn().append(bytes(100)).turn()
    assert rig.settle()("turns_total") == 1
    monkeypatch.setattr("time.time", lambda: rig.now + 61)
    os.utime(log.turn().path, (rig.now + 61,) * 2)
    scrape = rig.settle()
    assert (scrape("turns_total"), scrape.dropped()) == (3, {"damaged_line": 1})


@pytest.mark.parametrize("hours", [-8, 8])
def test_a_turn_in_local_time_hangs_after_a_real_hour(rig, hours):
    log = rig.log(start=datetime.fromtimestamp(rig.now + hours * 3600, UTC)).start()
    log.append(log.turn_lines()[0].replace(b'Z"', b'"'))
    rig.start()
    key = next(iter(rig.loop._sweep.recent(rig.now)))
    for seconds, hung in ((60, 0), (3600, 1)):
        rig.settle(seconds=seconds)
        assert rig.loop._books.session(key).hung_turns(3600) == hung


@pytest.mark.parametrize(
    "turn, unmetered, unpriced",
    [
        ({}, 0, 0),
        ({"usage": None}, 1, 0),
        ({"usage": {"inputTokens": 0}}, 1, 0),
        ({"status": "error"}, 1, 1),
        ({"usage": {"input_tokens": 5}, "cost": 0}, 1, 1),
        ({"usage": {"inputTokens": 0}, "cost": 0}, 0, 0),
    ],
)
def test_a_turn_with_no_tokens_is_unmeasured_unless_it_was_free(rig, turn, unmetered, unpriced):
    rig.log().start().turn(**turn)
    scrape = rig.start()
    assert scrape("analysis_moment", term="unmeteredTurns") == unmetered
    assert bool(scrape("analysis_moment", term="unmeteredTimeMs")) == unmetered
    assert scrape("analysis_moment", term="allUnpricedTurns") == unpriced


def test_a_turn_whose_start_is_not_logged_is_untimed(rig):
    log = rig.log().start().turn()
    log.append(*log.turn_lines()[1:])
    assert rig.start()("analysis_moment", term="untimedTurns") == 1


@pytest.mark.parametrize("status", ["canceled", "CANCELLED"])
def test_a_cancellation_may_be_spelt_otherwise(rig, status):
    rig.log().start().turn(status=status)
    assert rig.start()("turn_cancellations_total") == 1


def test_a_tool_error_under_another_key_is_named(rig, caplog):
    log = rig.log().start()
    log.append(log.line("action.result", {"toolName": "search", "is_error": True}))
    assert rig.start().dropped() == {"bad_field": 1}
    assert "isError, which this line spells is_error" in caplog.text
