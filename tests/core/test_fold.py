"""What events add to the arms, and when."""

from datetime import timedelta

import pytest

from exporter.core.counters import MAX_NAMES
from exporter.core.snapshot import MAX_DAYS
from tests.support.logs import START


def test_every_metric_of_an_arm(rig):
    log = rig.live_log().start().turn(tools=3, errors=1).turn(cost=None)
    log.turn(status="error").turn(status="cancelled").append(*log.turn_lines()[:-1])
    scrape = rig.start()
    expected = {
        "sessions_total": 1,
        "sessions_skipped_total": 0,
        "turns_total": 4,
        "turn_failures_total": 2,
        "turn_cancellations_total": 1,
        "tool_calls_total": 6,
        "tool_errors_total": 1,
        "input_tokens_total": 200,
        "output_tokens_total": 20,
        "cache_read_tokens_total": 160,
        "cache_write_tokens_total": 10,
        "cost_usd_total": 0.25,
        "unpriced_turns_total": 1,
        "unpriced_failures_total": 2,
        "wall_time_seconds_total": 14,
        "turn_duration_seconds_sum": 14,
        "turn_duration_seconds_count": 4,
        "open_turns": 1,
    }
    assert {name: scrape(name, experiment="exp") for name in expected} == expected
    assert scrape("turn_duration_seconds_bucket", le="2.0") == 0
    assert scrape("turn_duration_seconds_bucket", le="5.0") == 4
    assert scrape("tool_errors_by_tool_total", tool="search") == 1
    assert scrape.dropped() == {}


def test_counters_move_by_whole_turns_and_open_turns_at_once(rig):
    log = rig.live_log().start()
    rig.start()
    *running, end = log.turn_lines(tools=2)
    log.append(*running)
    scrape = rig.settle()
    assert (scrape("open_turns"), scrape("tool_calls_total")) == (1, 0)
    log.append(end)
    scrape = rig.settle()
    assert (scrape("open_turns"), scrape("tool_calls_total")) == (0, 2)


def test_a_new_arm_has_all_its_series_at_zero_and_they_never_expire(rig):
    rig.declare("variants: {a: {}, b: {}}\nderive: {calls: {event: action.result}}")
    rig.log("ses_old").start({"exp": "a"}).turn()
    rig.start()
    log = rig.log().start({"exp": "undeclared"})
    before = rig.settle()
    log.turn(tools=0)
    after = rig.settle(seconds=400 * 86_400)
    assert before.arm_series().keys() == after.arm_series().keys()
    assert before("turns_total", variant="undeclared") == before("turns_total", variant="b") == 0


def test_skips_have_no_metrics_and_evals_are_nowhere(rig):
    rig.log("ses_other").start({})
    rig.start()
    rig.log("ses_skipped").start({"exp": None}).turn()
    rig.log("ses_eval").start({}).turn()
    scrape = rig.settle()
    assert scrape("sessions_skipped_total") == 1
    assert scrape("turns_total") is None
    assert rig.samples() == []


def test_each_experiment_counts_the_events_after_its_assignment(rig):
    log = rig.log().start({"early": "a"}).turn()
    started, _, before, after, end = log.turn_lines(tools=2)
    log.append(started, before, log.line("ab.assigned", {"experiment": "late", "variant": "b"}))
    scrape = rig.start()
    assert scrape("turns_total", experiment="late") == 0
    assert scrape("tool_calls_total", experiment="late") == 0
    log.append(after, end)
    scrape = rig.settle()
    assert [scrape("tool_calls_total", experiment=name) for name in ("early", "late")] == [3, 1]
    assert [scrape("turns_total", experiment=name) for name in ("early", "late")] == [2, 1]
    assert scrape("open_turns", experiment="late") == 0


def test_two_agents_experiments_of_one_name_stay_apart(rig):
    rig.log(agent="weather").start().turn(tools=2)
    rig.log(agent="slack").start().turn().turn()
    scrape = rig.start()
    assert (scrape("turns_total", agent="weather"), scrape("turns_total", agent="slack")) == (1, 2)


def test_logs_are_looked_for_at_two_depths_only(rig):
    log = rig.log().start().turn()
    for elsewhere in ("sessions/ses_1/workspace", "evals", "a/b"):
        rig.log(agent=elsewhere).start().turn()
    (rig.root / "traces").mkdir()
    (rig.root / "traces/ses_1.ndjson").write_bytes(log.path.read_bytes())
    (rig.root / "sessions/.DS_Store").touch()
    scrape = rig.start()
    assert (scrape("turns_total"), scrape.dropped()) == (1, {})


def test_repeats_and_imitations_of_events_add_nothing(rig):
    log = rig.log().start()
    fake_end = log.event("turn.completed", {"isError": True})
    fake_delta = {"type": "message.appended", "data": {"delta": "x"}}
    log.append(
        log.line("actions.completed", {"results": [{"isError": True}]}),
        log.line("model_call.completed", {"usage": {"inputTokens": 999}}),
        log.line("action.result", {"isError": False, "output": fake_end}, "direct"),
        log.line("action.result", {"output": fake_delta}, "direct"),
        log.line("step.completed", {"status": 200, "cost": "none"}),
    ).turn(tools=0)
    scrape = rig.start()
    names = ("turns_total", "tool_calls_total", "tool_errors_total", "input_tokens_total")
    assert ([scrape(name) for name in names], scrape.dropped()) == ([1, 2, 0, 100], {})


def test_overlapping_turns_are_paired_by_their_ids(rig):
    log = rig.log().start()
    order = [("started", "x"), ("started", "y"), ("completed", "direct"), ("completed", "x")]
    log.append(*(log.line(f"turn.{kind}", {}, turn) for kind, turn in order))
    scrape = rig.start()
    assert (scrape("wall_time_seconds_total"), scrape("open_turns")) == (3, 1)


def test_money_adds_exactly(rig):
    log = rig.log().start()
    for _ in range(10):
        log.turn(cost=0.1)
    assert rig.start()("cost_usd_total") == 1


@pytest.mark.parametrize("tool", ["tell me the secret", "x" * 65])
def test_a_tool_name_that_could_be_prose_is_never_a_label(rig, tool):
    log = rig.log().start()
    log.append(log.line("action.result", {"toolName": tool, "isError": True})).turn(tools=0)
    assert [s.labels["tool"] for s in rig.start().series("tool_errors_by_tool_total")] == ["other"]


def test_tool_errors_past_the_limit_on_tools_go_to_other(rig):
    rig.log("ses_first").start()
    rig.start()
    for number in range(3):
        log = rig.log(f"ses_{number}").start()
        results = [
            {"toolName": f"tool_{number}_{n}", "isError": True} for n in range(MAX_NAMES + 5)
        ]
        log.append(*(log.line("action.result", result) for result in results)).turn(tools=0)
        scrape = rig.settle()
    assert len(scrape.series("tool_errors_by_tool_total")) == MAX_NAMES + 1
    assert scrape("tool_errors_by_tool_total") == scrape("tool_errors_total") == 3 * (MAX_NAMES + 5)


def test_sums_by_day_are_bounded_and_still_add_up(rig):
    for day in range(MAX_DAYS + 20):
        rig.log(f"ses_{day}", start=START - timedelta(days=day)).start()
    rig.start()
    rig.log("ses_late", start=START - timedelta(days=999)).start()
    rig.settle()
    rig.start()
    (arm,) = rig.snapshot.arms.values()
    assert len(arm.days) == MAX_DAYS
    assert sum(sums["sessions"].n for sums in arm.days.values()) == MAX_DAYS + 21


def test_other_names_for_the_assignment_event_can_be_mapped_after_the_fact(rig):
    log = rig.log().start({})
    log.append(log.line("split.chosen", {"test": {"id": "exp"}, "arm": "a"})).turn()
    assert rig.start()("turns_total") is None
    scrape = rig.start(
        assignment_event="split.chosen",
        assignment_experiment_field="test.id",
        assignment_variant_field="arm",
    )
    assert (scrape("turns_total", experiment="exp", variant="a"), rig.samples()) == (1, [])
