"""Tokens and cost, which are written apart from the events and later than they."""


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
