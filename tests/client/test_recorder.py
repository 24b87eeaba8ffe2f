import asyncio
import fcntl
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count

import pytest

from exporter import Recorder, UserError
from exporter.client import event_log

ALWAYS = "variants: {{a: {{}}, b: {{instructions: {0}}}}}\nsplit: {{by: always, variant: b}}"


@pytest.fixture
def recorder(rig):
    rig.declare(ALWAYS.format("Be brief."))
    return Recorder(rig.root, rig.config, clock=count(1_800_000_000).__next__)


def events(rig):
    return [json.loads(line) for line in rig.log().path.read_text().splitlines()]


def test_the_sidecar_counts_what_is_recorded(rig, recorder):
    session = recorder.session("ses_1", channel_id="slack")
    rig.start()
    with session.turn() as turn:
        turn.tool_result("search", is_error=True)
        turn.usage(input_tokens=10, cache_read_tokens=4, cost_usd=0.25)
        turn.usage(input_tokens=5, output_tokens=2, cost_usd=0.25)
    with session.turn():
        pass
    assert rig.settle().dropped() == {}
    sample = rig.samples()[-1]
    assert (sample["variant"], sample["channelId"]) == ("b", "slack")
    assert {key: value for key, value in sample["metrics"].items() if value} == {
        "turns": 2,
        "toolCalls": 1,
        "toolErrors": 1,
        "inputTokens": 15,
        "outputTokens": 2,
        "cacheReadTokens": 4,
        "costUsd": 0.5,
        "unpricedTurns": 1,
        "wallTimeMs": 3000,
    }


def test_instructions_are_joined_in_the_order_of_the_experiments_names(rig, recorder):
    rig.declare(ALWAYS.format("Cite sources.") + "\nname: another", "z.yaml")
    rig.declare("variants: {a: {}, b: {}}", "unsplit.yaml")
    rig.declare(ALWAYS.format("Old.") + "\nretired: true", "retired.yaml")
    session = recorder.session("ses_1")
    assert session.abs == {"another": "b", "exp": "b"}
    assert session.instructions == "Cite sources.\n\nBe brief."


@pytest.mark.parametrize(
    ("error", "status"), [(ValueError, "error"), (asyncio.CancelledError, "cancelled")]
)
def test_a_turn_that_raises_is_recorded_as_failed_without_its_message(rig, recorder, error, status):
    with pytest.raises(error), recorder.session("ses_1").turn():
        raise error("CANARY")
    last = events(rig)[-1]
    assert (last["type"], last["data"]) == (
        "turn.failed",
        {"code": error.__name__, "status": status},
    )


@pytest.mark.parametrize("error", [KeyError, asyncio.CancelledError])
def test_what_a_failed_or_cancelled_turn_spent_is_counted(rig, recorder, error):
    with pytest.raises(error), recorder.session("ses_1").turn() as turn:
        turn.usage(input_tokens=10, cost_usd=5)
        raise error
    scrape = rig.start()
    names = ("turn_failures", "input_tokens", "cost_usd", "unpriced_failures")
    assert [scrape(f"{name}_total") for name in names] == [1, 10, 5, 0]


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("cost", [None, 0])
def test_a_turn_with_an_unpriced_call_costs_at_least_the_others(rig, recorder, cost, fails):
    with recorder.session("ses_1").turn() as turn:
        turn.usage(input_tokens=10, cost_usd=0.25)
        turn.usage(input_tokens=5, cost_usd=cost)
        if fails:
            turn.fail()
    scrape = rig.start()
    names = ("input_tokens", "cost_usd", "unpriced_failures" if fails else "unpriced_turns")
    assert [scrape(f"{name}_total") for name in names] == [15, 0.25, 1]


PRICED = {"input_tokens": 10, "cost_usd": 0.25}
AT_LEAST = {"totalUsd": 0.25, "isPartial": True}


@pytest.mark.parametrize(
    ("calls", "cost"),
    [
        ([PRICED, {"output_tokens": 1}], AT_LEAST),
        ([{"cache_read_tokens": 1, "cost_usd": 0}, PRICED], AT_LEAST),
        ([PRICED, {"cost_usd": float("nan")}], AT_LEAST),
        ([PRICED, {"input_tokens": 0}, {"cost_usd": 0}], {"totalUsd": 0.25}),
        ([PRICED, {"input_tokens": None, "cost_usd": None}], AT_LEAST),
        ([{"input_tokens": 10, "cost_usd": 0}], None),
        ([{"cost_usd": 0}], {"totalUsd": 0}),
    ],
)
def test_a_cost_is_whole_only_if_every_call_with_tokens_has_one(rig, recorder, calls, cost):
    with recorder.session("ses_1").turn() as turn:
        for call in calls:
            turn.usage(**call)
    assert events(rig)[-1]["data"].get("cost") == cost


def test_usage_that_comes_after_its_turn_is_warned_of(recorder, caplog):
    with recorder.session("ses_1").turn() as turn:
        turn.usage(**PRICED)
    assert not caplog.text
    turn.usage(**PRICED)
    assert "came after its turn" in caplog.text


def test_reopening_keeps_the_arms_whatever_the_config_now_says(rig, recorder):
    with recorder.session("ses_1").turn():
        pass
    rig.declare(ALWAYS.format("Be brief.").replace("variant: b", "variant: a"))
    rig.declare(ALWAYS.format("New."), "later.yaml")
    reopened = Recorder(rig.root, rig.config).session("ses_1")
    assert (reopened.abs, reopened.instructions) == ({"exp": "b"}, "Be brief.")
    with reopened.turn():
        pass
    assert [event["index"] for event in events(rig)] == list(range(6))
    assert recorder.session("ses_2").abs == {"exp": "a", "later": "b"}


def test_concurrent_first_calls_get_one_answer(rig, recorder):
    rig.declare("variants: {a: {}, b: {}}\nsplit: {by: random}")
    with ThreadPoolExecutor(20) as pool:
        answers = set(pool.map(lambda _: recorder.session("ses_1").abs["exp"], range(50)))
    assert (len(answers), len(events(rig))) == (1, 2)


def test_an_eval_runs_no_split_and_records_nothing(rig, recorder):
    session = recorder.session("ses_1", purpose="eval")
    with session.turn() as turn:
        turn.tool_result("search")
    assert (session.abs, session.instructions, list(rig.root.iterdir())) == ({}, "", [])


def test_the_agent_goes_on_when_the_log_cannot_be_written(rig, recorder, caplog):
    session = recorder.session("ses_1")
    with session.turn() as turn:
        turn.event("scored", {"score": object()})
        shutil.rmtree(rig.root)
        rig.root.touch()
    assert recorder.session("ses_2").abs == {}
    assert caplog.text.count("cannot record") == 4


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), -5, 10**13, "CANARY", object()])
def test_a_bad_usage_value_costs_only_itself(rig, recorder, caplog, bad):
    with recorder.session("ses_1").turn() as turn:
        turn.usage(input_tokens=10, cost_usd=0.25)
        turn.usage(input_tokens=bad, output_tokens=2, cost_usd=bad)
    usage = {"inputTokens": 10, "outputTokens": 2}
    cost = {"totalUsd": 0.25, "isPartial": True}
    assert events(rig)[-1]["data"] == {"usage": usage, "cost": cost}
    assert "left inputTokens out" in caplog.text
    assert "CANARY" not in caplog.text


def test_odd_values_neither_raise_nor_lose_the_turn(rig, recorder):
    circle = {}
    circle["self"] = circle
    with recorder.session("ses_1", channel_id=42).turn() as turn:
        turn.event("scored", circle)
        turn.event("scored", ["no mapping"])
        turn.tool_result("half\ud83d")
        turn.fail(ValueError("CANARY"))
    scrape = rig.start()
    assert (scrape("tool_calls_total"), scrape("turn_failures_total")) == (1, 1)
    assert (scrape.dropped(), events(rig)[-1]["data"]["code"]) == ({}, "ValueError")


def test_the_agents_exception_passes_through_untouched(recorder):
    @dataclass(frozen=True)
    class Frozen(Exception):
        pass

    with pytest.raises(Frozen), recorder.session("ses_1").turn():
        raise Frozen


def test_a_turn_that_was_stopped_and_then_raises_stays_cancelled(rig, recorder):
    with pytest.raises(KeyError), recorder.session("ses_1").turn() as turn:
        turn.fail("stopped", cancelled=True)
        raise KeyError
    assert events(rig)[-1]["data"] == {"code": "stopped", "status": "cancelled"}


@pytest.mark.parametrize(("cut", "arms"), [(1, {"exp": "b", "other": "b"}), (9, {"exp": "b"})])
def test_a_torn_log_gives_the_arms_that_are_counted(rig, recorder, cut, arms):
    rig.declare(ALWAYS.format("Cite."), "other.yaml")
    recorder.session("ses_1")
    os.truncate(rig.log().path, rig.log().path.stat().st_size - cut)
    for _ in range(2):
        session = recorder.session("ses_1")
        assert session.abs == arms
        with session.turn():
            pass
    assert rig.start()("turns_total", variant="b") == 2 * len(arms)


def test_a_damaged_line_does_not_hide_the_arms_after_it(rig, recorder):
    rig.log().append(b'[]\n{"type":"ab.assigned",\xff\n').start({"exp": "a"})
    assert recorder.session("ses_1").abs == {"exp": "a"}


def test_no_arm_is_credited_with_a_turn_that_ran_without_it(rig, recorder, tmp_path):
    recorder.session("ses_1")
    rig.root.rename(tmp_path / "away")
    rig.root.touch()
    session = recorder.session("ses_1")
    rig.root.unlink()
    (tmp_path / "away").rename(rig.root)
    with session.turn():
        pass
    assert (session.abs, rig.start()("turns_total")) == ({}, 0)


def test_a_lock_that_is_never_released_does_not_hang_the_agent(rig, recorder, monkeypatch):
    monkeypatch.setattr(event_log, "_LOCK_SECONDS", 0)
    recorder.session("ses_1")
    with rig.log().path.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        with recorder.session("ses_1").turn():
            pass
    assert rig.start()("turns_total", variant="b") == 1


def test_an_invalid_config_is_refused_at_first_and_passed_over_later(rig, recorder, caplog):
    rig.declare("variants: {}")
    assert recorder.session("ses_1").abs == recorder.session("ses_2").abs == {"exp": "b"}
    assert caplog.text.count("the config is invalid") == 1
    with pytest.raises(UserError, match="at least two variants"):
        Recorder(rig.root, rig.config)


@pytest.mark.parametrize("session_id", ["", "..", "../x", "a\0b", "x" * 201])
def test_a_session_id_must_be_a_folders_name(recorder, session_id):
    with pytest.raises(ValueError, match="folder's name"):
        recorder.session(session_id)
