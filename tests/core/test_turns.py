"""What a turn spent, and when what it did is counted."""

import pytest

from tests.support.logs import USAGE

FEEDBACK = "variants: {a: {}, b: {}}\nderive: {liked: {event: feedback}}\n"


def hung(scrape):
    return scrape("analysis_moment", term="openTurns")


@pytest.mark.parametrize("status", ["error", "cancelled"])
def test_what_a_failed_turn_spent_is_counted(rig, status):
    log = rig.log().start()
    log.append(log.line("turn.failed", {"status": status, "usage": USAGE, "cost": {"totalUsd": 2}}))
    scrape = rig.start()
    names = "cost_usd_total", "input_tokens_total", "turn_failures_total", "unpriced_failures_total"
    assert [scrape(name) for name in names] == [2, 100, 1, 0]
    assert scrape("analysis_moment", term="costUsd") == 2 * 10**9


@pytest.mark.parametrize(
    ("kind", "series"),
    [("turn.completed", "unpriced_turns_total"), ("turn.failed", "unpriced_failures_total")],
)
@pytest.mark.parametrize(
    ("usage", "cost", "unpriced"),
    [
        (USAGE, {"totalUsd": 0}, 1),
        ({}, {"totalUsd": 0}, 0),
        (USAGE, {"totalUsd": 0.5, "isPartial": True}, 1),
        (USAGE, {"totalUsd": 0.5}, 0),
    ],
)
def test_a_partial_cost_or_none_for_tokens_is_unpriced(rig, kind, series, usage, cost, unpriced):
    log = rig.log().start()
    log.append(log.line(kind, {"usage": usage, "cost": cost}))
    scrape = rig.start()
    assert (scrape(series), scrape("cost_usd_total")) == (unpriced, cost["totalUsd"])


def test_what_comes_between_turns_counts_at_once_and_within_one_at_its_end(rig):
    rig.declare(FEEDBACK)
    log = rig.live_log().start().turn()
    rig.start()
    log.append(log.line("feedback"))
    scrape = rig.settle()
    assert scrape("custom_total") == 1
    assert scrape("analysis_custom_moment", term="value") == 10**9
    *running, end = log.turn_lines()
    log.append(log.line("feedback"), *running, log.line("feedback"))
    assert rig.settle()("custom_total") == 2
    log.append(end)
    assert rig.settle()("custom_total") == 3


def test_a_running_turn_is_no_evidence_until_it_hangs(rig):
    log = rig.live_log().start()
    *running, end = log.turn_lines(tools=2)
    log.append(*running)
    rig.start()
    scrape = rig.settle(seconds=3500)
    assert (scrape("open_turns"), hung(scrape), scrape("tool_calls_total")) == (1, 0, 0)
    scrape = rig.settle(seconds=200)
    assert (scrape("open_turns"), hung(scrape), scrape("tool_calls_total")) == (1, 1, 2)
    log.append(end)
    scrape = rig.settle()
    assert (scrape("open_turns"), hung(scrape), scrape("tool_calls_total")) == (0, 0, 2)


def test_each_experiment_says_when_a_turn_has_hung(rig):
    rig.declare("variants: {a: {}, b: {}}\nhung_turn_seconds: 60", "strict.yaml")
    log = rig.live_log().start({"strict": "a", "usual": "a"})
    log.append(*log.turn_lines()[:-1])
    rig.start()
    series = rig.settle(seconds=100).series("analysis_moment", term="openTurns", variant="a")
    assert {s.labels["experiment"]: s.value for s in series} == {"strict": 1, "usual": 0}


def test_a_tools_errors_are_at_zero_from_its_first_result(rig):
    rig.log().start().turn(tools=1, errors=0)
    assert rig.start()("tool_errors_by_tool_total", tool="search") == 0


def test_a_recount_finds_what_came_in_a_session_that_has_had_no_turn(rig):
    log = rig.log().start()
    log.append(log.line("feedback"))
    rig.start()
    rig.declare(FEEDBACK)
    assert rig.start()("custom_total") == 1
