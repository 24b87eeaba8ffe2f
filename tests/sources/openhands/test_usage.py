"""Tokens and cost, which are written apart from the events and later than they."""

import pytest


def price(rig):
    """The arm's dollars, its completed and its failed unpriced turns, and their seconds."""
    (arm,) = rig.snapshot.arms.values()
    keys = ("costUsd", "unpricedTurns", "unpricedFailures", "unpricedTimeMs")
    cost, completed, failed, time = (arm.settled.get(key, 0) for key in keys)
    return cost / 1e9, completed, failed, time / 1e6


def unmetered(rig):
    """The arm's turns with no recorded tokens, and their seconds."""
    (arm,) = rig.snapshot.arms.values()
    return arm.settled.get("unmeteredTurns", 0), arm.settled.get("unmeteredTimeMs", 0) / 1e6


@pytest.fixture(params=["live", "restarting", "replayed"])
def follow(request, rig):
    """Call it after each run. Whichever way they are read, the last call takes in all of them."""
    if request.param != "replayed":
        rig.go_live()

    def read(is_last=False):
        if request.param == "live":
            rig.settle()
        elif request.param == "restarting" or is_last:
            rig.start()
        if is_last:
            rig.lose_patience().settle()

    return read


def test_late_usage_reaches_the_counters_with_no_turn_and_no_sample(rig):
    rig.go_live()
    conversation = rig.conversation().status("running").tool().status("finished")
    assert rig.settle()("input_tokens_total") == 0
    conversation.wait(1).save()
    scrape = rig.settle()
    assert (scrape("input_tokens_total"), scrape("cost_usd_total")) == (100, 0.25)
    assert (scrape("turns_total"), scrape("unpriced_turns_total")) == (1, 0)
    assert len(rig.samples()) == 1


def test_late_usage_does_not_wait_for_a_turn_that_has_since_begun(rig):
    conversation = rig.live_conversation().status("running").tool().status("finished")
    rig.start()
    conversation.status("running").tool().save()
    assert rig.settle()("input_tokens_total") == 100


def test_turns_that_are_read_together_each_have_their_own_usage(rig):
    rig.go_live()
    rig.conversation().run().run(meter="second").run()
    rig.settle()
    metrics = [sample["metrics"] for sample in rig.samples()]
    assert [m["inputTokens"] for m in metrics] == [100, 200, 300]
    assert [m["costUsd"] for m in metrics] == [0.25, 0.5, 0.75]


def test_stats_events_are_not_usage(rig):
    stats = {"usage_to_metrics": {"default": {"accumulated_cost": 9}}}
    rig.conversation().run().event("ConversationStateUpdateEvent", key="stats", value=stats)
    assert rig.start()("cost_usd_total") == 0.25


def test_a_model_with_no_price_is_unpriced_and_not_free(rig):
    rig.conversation().run(meter="local", cost=0).run().run("error", meter="local", cost=0)
    scrape = rig.start()
    assert (scrape("unpriced_turns_total"), scrape("input_tokens_total")) == (1, 300)
    assert unmetered(rig) == (0, 0)


@pytest.mark.parametrize(("end", "seconds"), [("error", 2), ("stuck", 3), ("paused", 3)])
def test_a_failed_run_with_no_price_is_unpriced_for_its_time(rig, follow, end, seconds):
    conversation = rig.conversation().run(end)
    follow()
    conversation.run(end, meter="local", cost=0)
    follow(is_last=True)
    assert price(rig) == (0.25, 0, 1, seconds)


def test_a_run_that_fails_before_any_call_is_free(rig, follow):
    rig.conversation().status("running").status("error")
    follow(is_last=True)
    assert price(rig) == (0, 0, 0, 0)
    assert unmetered(rig) == (0, 0)


@pytest.mark.parametrize("meter", ["default", "condenser"])
def test_a_run_with_a_price_for_only_some_calls_is_unpriced(rig, follow, meter):
    conversation = rig.conversation().run()
    follow()
    conversation.status("running").call(meter, cost=0)
    conversation.save()
    follow()
    conversation.tool().save().status("finished")
    follow(is_last=True)
    assert price(rig) == (0.5, 1, 0, 3)


def test_runs_after_the_server_stopped_recording_are_unpriced(rig, follow):
    conversation = rig.conversation().run()
    follow()
    conversation.status("running").tool().status("finished")
    follow()
    conversation.status("running").tool().status("paused")
    follow(is_last=True)
    assert price(rig) == (0.25, 1, 1, 6)
    assert unmetered(rig) == (2, 6)


@pytest.mark.parametrize("cost", [0.125, 1])
@pytest.mark.parametrize("is_seen_empty", [False, True])
def test_totals_that_start_again_add_up(rig, cost, is_seen_empty):
    conversation = rig.conversation().run()
    rig.start()
    conversation.meters = {}
    if is_seen_empty:
        conversation.save()
        rig.settle()
    conversation.run(meter="resumed", cost=cost)
    rig.settle()
    conversation.run(meter="resumed", cost=cost)
    assert rig.start()("input_tokens_total") == 300
    assert price(rig) == (0.25 + 2 * cost, 0, 0, 0)


def test_what_the_server_forgot_before_it_was_read_is_unpriced(rig):
    conversation = rig.conversation().run()
    conversation.meters = {}
    conversation.run(meter="resumed")
    rig.start()
    assert price(rig) == (0.25, 1, 0, 3)


def test_a_turn_whose_usage_never_comes_is_unpriced_in_the_end(rig):
    rig.go_live()
    rig.conversation().status("running").tool().status("finished")
    assert rig.settle()("unpriced_turns_total") == 0
    assert rig.lose_patience().settle()("unpriced_turns_total") == 1


def test_usage_that_falls_and_returns_counts_once(rig):
    conversation = rig.conversation().run()
    state = conversation.path / "base_state.json"
    older = state.read_bytes()
    conversation.run()
    rig.start()
    state.write_bytes(older)
    assert rig.settle()("input_tokens_total") == 200
    conversation.run()
    assert rig.settle()("input_tokens_total") == 300


def test_a_wrong_number_costs_only_itself(rig):
    state = rig.conversation().run().path / "base_state.json"
    state.write_text(state.read_text().replace('_cost": 0.25', '_cost": NaN'))
    scrape = rig.start()
    assert (scrape("input_tokens_total"), scrape("cost_usd_total")) == (100, 0)
    assert scrape.dropped() == {"bad_field": 1}


@pytest.mark.parametrize(("rate", "dollars"), [(1000, 0.22), (0, 0)])
def test_a_model_that_the_server_cannot_price_is_estimated(rig, follow, rate, dollars):
    rig.start(prices={"ours": {"input": rate, "output": rate}})
    conversation = rig.conversation()
    conversation.model = "openai/ours"
    conversation.run(cost=0)
    follow()
    conversation.run(cost=0)
    follow(is_last=True)
    assert price(rig) == (dollars, 0, 0, 0)
