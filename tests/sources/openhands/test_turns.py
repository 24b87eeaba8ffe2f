"""How statuses, tools and tags become turns, calls and arms."""

import pytest

from tests.sources.openhands.conversation import TAGS


def outcome(scrape):
    names = ("turns_total", "turn_failures_total", "turn_cancellations_total", "open_turns")
    return tuple(map(scrape, names))


@pytest.mark.parametrize(
    ("end", "expected", "reason"),
    [
        ("finished", (1, 0, 0, 0), "turn.completed"),
        ("error", (1, 1, 0, 0), "turn.failed"),
        ("stuck", (1, 1, 0, 0), "turn.failed"),
        ("paused", (1, 1, 1, 0), "turn.failed"),
    ],
)
def test_a_run_is_a_turn_whose_usage_counts_however_it_ends(rig, end, expected, reason):
    rig.go_live()
    rig.conversation().run(end)
    scrape = rig.settle()
    assert outcome(scrape) == expected
    tokens = [scrape(f"{k}_tokens_total") for k in ("input", "output", "cache_read", "cache_write")]
    assert (tokens, scrape("cost_usd_total")) == ([100, 10, 80, 5], 0.25)
    assert [sample["reason"] for sample in rig.samples()] == [reason]


def test_the_counters_wait_for_the_end_of_a_turn(rig):
    conversation = rig.live_conversation().status("running").tool().save()
    scrape = rig.start()
    assert (scrape("open_turns"), scrape("tool_calls_total")) == (1, 0)
    conversation.status("finished")
    scrape = rig.settle()
    assert (scrape("open_turns"), scrape("tool_calls_total")) == (0, 1)


def test_waiting_for_confirmation_only_stops_the_clock(rig):
    conversation = rig.conversation().run("waiting_for_confirmation")
    assert outcome(rig.start()) == (0, 0, 0, 1)
    conversation.wait(600).status("idle").run()
    scrape = rig.settle()
    assert (outcome(scrape), scrape("wall_time_seconds_total")) == ((1, 0, 0, 0), 6)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("end", "failures"), [("finished", 0), ("stuck", 1)])
def test_a_run_that_a_stop_hook_reopens_is_one_turn(rig, restart, end, failures):
    rig.go_live()
    conversation = rig.conversation().run()
    if restart:
        assert rig.start()("turns_total") == 1
    conversation.stop_hook(blocked=True).event("MessageEvent").run(end)
    scrape = rig.settle()
    assert outcome(scrape) == (1, failures, 0, 0)
    assert (scrape("tool_calls_total"), scrape("input_tokens_total")) == (2, 200)
    assert (scrape("wall_time_seconds_total"), len(rig.samples())) == (9, 1)


def test_a_stop_hook_that_agrees_reopens_nothing(rig):
    rig.conversation().run().stop_hook(blocked=False).run()
    assert rig.start()("turns_total") == 2


def test_an_error_event_is_no_failure(rig):
    conversation = rig.conversation().status("running").event("ConversationErrorEvent")
    conversation.status("finished").run("error")
    conversation.event("ConversationErrorEvent").event("ConversationErrorEvent")
    assert outcome(rig.start()) == (2, 1, 0, 0)


@pytest.mark.parametrize(
    ("after", "seconds"), [("AgentErrorEvent", 2), ("ConversationErrorEvent", 63)]
)
def test_the_downtime_after_a_crash_is_not_timed_but_a_slow_error_is(rig, after, seconds):
    conversation = rig.conversation().status("running").tool().wait(60).status("error")
    rig.start()
    conversation.event(after)
    assert rig.settle()("wall_time_seconds_total") == seconds


def test_events_are_ordered_by_number_and_a_clock_that_went_back_adds_no_time(rig):
    rig.conversation().status("running").wait(-3600).status("finished")
    scrape = rig.start()
    assert (outcome(scrape), scrape("wall_time_seconds_total")) == ((1, 0, 0, 0), 0)
    assert scrape.dropped() == {"bad_field": 1}


def test_a_sample_is_dated_in_utc_whatever_the_servers_zone(rig):
    rig.go_live()
    rig.conversation(zone=-7).run()
    rig.settle()
    assert rig.samples()[0]["at"] == "2026-03-01T00:00:04Z"


def test_a_non_zero_exit_is_no_tool_error(rig):
    conversation = rig.conversation().status("running").tool(exit_code=1).tool(is_error=True)
    conversation.event("ActionEvent").event("AgentErrorEvent").status("finished")
    scrape = rig.start()
    assert (scrape("tool_calls_total"), scrape("tool_errors_total")) == (3, 2)


def test_a_subagents_usage_counts_and_its_tool_calls_do_not(rig):
    conversation = rig.conversation()
    type(conversation)(conversation.path / "subagents", 2).run()
    conversation.status("running").call("task:1")
    conversation.tool().save().status("finished")
    scrape = rig.start()
    assert (scrape("tool_calls_total"), scrape("input_tokens_total")) == (1, 200)


@pytest.mark.parametrize("key", ["experimentid", "experiment_id"])
def test_both_spellings_of_the_tag_assign(rig, key):
    rig.conversation(tags={key: "other", "variant": "b"})
    assert rig.start()("sessions_total", experiment="other", variant="b") == 1


def test_the_first_tags_stick_and_are_credited_with_the_whole_conversation(rig):
    conversation = rig.conversation(tags={}).run()
    assert rig.start()("sessions_total") is None
    conversation.wait(1).tag()
    assert rig.settle()("turns_total", variant="a") == 1
    conversation.run().tag({"experimentid": "other", "variant": "b"})
    scrape = rig.start()
    assert (scrape("turns_total", variant="a"), scrape("sessions_total")) == (2, 1)


def test_an_experiment_tag_without_a_variant_is_reported_once(rig):
    conversation = rig.conversation(tags=TAGS | {"variant": ""}).run()
    rig.start()
    conversation.run()
    scrape = rig.settle()
    assert (scrape("sessions_total"), scrape.dropped()) == (None, {"bad_assignment": 1})


def test_derive_takes_openhands_kinds_and_a_new_rule_recounts(rig):
    rig.conversation().run(exit_code=2).run(exit_code=0).run(exit_code=3)
    rig.start()
    rig.declare(
        "variants: {a: , b: }\n"
        "derive: {exits: {event: ObservationEvent, value: data.observation.exit_code}}"
    )
    rig.reload()
    scrape = rig.settle()
    assert (scrape("custom_total"), scrape("turns_total")) == (5, 3)


@pytest.mark.parametrize("zone", [1, 3])
def test_a_change_of_daylight_saving_time_adds_no_time(rig, zone):
    conversation = rig.conversation(zone=2).status("running").tool().save()
    conversation.zone = zone
    conversation.status("finished")
    assert rig.start().dropped() == {}
    (arm,) = rig.snapshot.arms.values()
    assert arm.settled["wallTimeMs"] == 3_000_000


def test_an_acp_agents_tool_call_counts_once_however_often_it_is_updated(rig):
    conversation = rig.conversation().status("running")
    for call, status in [("1", "in_progress"), ("2", "failed"), *[("1", "completed")] * 2]:
        conversation.event("ACPToolCallEvent", tool_call_id=call, status=status, tool_kind="edit")
    conversation.status("finished")
    scrape = rig.start()
    assert (scrape("tool_calls_total"), scrape("tool_errors_total")) == (2, 1)


def test_a_failure_has_its_code_once_and_a_cost_its_model(rig, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    conversation = rig.conversation()
    conversation.model = "large"
    conversation.run("stuck").run("error")
    rig.start()
    for _ in range(2):
        conversation.event("ConversationErrorEvent", code="LLMRateLimitError", detail="CANARY")
    rig.settle()
    variant = rig.client("secret").get("/v1/abs").json["experiments"][0]["variants"][0]
    assert variant["failuresByCode"] == {"LLMRateLimitError": 1, "stuck": 1}
    assert variant["costUsdByModel"] == {"large": 0.5}
