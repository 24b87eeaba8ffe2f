"""Every turn counts once, however its spans come."""

import random
from contextlib import closing

import pytest

from exporter.config.loader import Config
from exporter.ledger import journal, traces
from exporter.ledger.database import remove
from exporter.ledger.schema import FILE
from exporter.pipeline.once import fold_once
from exporter.sources.traces import assemble
from tests.sources.traces.test_turns import ABORT, REFUSED, TURNS, totals
from tests.support.spans import START, agent, as_json, chain, flag, model, plain, tool, trace

HOUR = 3610
ONE = {"turns": 1, "cents": 1}


def every_kind():
    return [span for tree, _ in TURNS.values() for span in trace(plain(tree, events=[flag("a")]))]


def every_total():
    found = {}
    for _, expected in TURNS.values():
        for name, count in ({"turns": 1} | expected).items():
            found[name] = found.get(name, 0) + count
    return found


def rows(rig, table):
    with closing(journal.Journal(rig.data, read_only=True)) as file, file.using() as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


@pytest.mark.parametrize("seed", range(3))
def test_spans_may_come_shuffled_twice_and_across_restarts(rig, seed):
    spans = every_kind() * 2
    random.Random(seed).shuffle(spans)
    for start in range(0, len(spans), 40):
        rig.send(spans[start : start + 40]).start()
    assert totals(rig.settle(10)) == every_total()
    assert len(rig.samples()) == every_total()["turns"]


def test_a_turn_counts_within_ten_seconds_of_its_root_and_not_before(rig):
    *children, root = trace(chain(chain(model()), events=[flag("a")]))
    assert totals(rig.count(children, seconds=600)) == {}
    assert totals(rig.count([root], seconds=7)) == ONE


@pytest.mark.parametrize("fields", [{"flags": 0x300}, {"flags": 0, "kind": 2}])
def test_a_parent_in_another_process_is_not_waited_for(rig, fields):
    tree = plain(agent(model()), events=[flag("a")], parentSpanId="f" * 16, **fields)
    assert totals(rig.count(trace(tree))) == ONE


def test_a_turn_may_end_long_after_the_request_that_began_it(rig):
    *turn, request = trace(plain(agent(model()), events=[flag("a")]))
    rig.count([request], seconds=1800)
    assert totals(rig.count(turn)) == ONE


@pytest.mark.parametrize(
    ("child", "more"),
    [
        (model(), {"cents": 2}),
        (model(tokens=(), finish=["stop"]), {"unpriced": 1}),
        (tool(**ABORT), {"tools": 1, "failures": 1, "cancellations": 1}),
        (agent(REFUSED, error="500"), {"failures": 1}),
    ],
    ids=["a call", "an unpriced call", "a cancelled tool", "a failed agent"],
)
def test_what_comes_after_its_turn_is_added(rig, child, more):
    first, *late, root = trace(agent(model(), child, events=[flag("a")]))
    assert totals(rig.count([first, root])) == ONE
    rig.count(late)
    assert totals(rig.count(late)) == ONE | more
    assert len(rig.samples()) == 1


def test_flags_that_come_after_their_turns_give_the_arm_both(rig):
    tree = agent(model(), chain(events=[flag("a")]))
    first, second = trace(tree), trace(tree, START + 100)
    late = [second.pop(1), first.pop(1)]
    rig.count(first + second)
    rig.count(late[:1])
    assert totals(rig.count(late[1:])) == {"turns": 2, "cents": 2}


def test_a_turn_is_unpriced_only_once(rig):
    silent = model(tokens=(), finish=["stop"])
    first, late, root = trace(agent(silent, silent, events=[flag("a")]))
    rig.count([first, root])
    assert totals(rig.count([late])) == {"turns": 1, "unpriced": 1}


def test_spans_are_forgotten_and_still_count_once(rig):
    spans = trace(agent(model(), tool(agent(model())), model(), events=[flag("a")]))
    late = spans.pop(-2)
    before = totals(rig.count(spans))
    rig.settle(HOUR)
    assert rows(rig, "traces") == 0
    assert totals(rig.count([*spans[:-1], late], seconds=HOUR)) == before | {"cents": 3}
    assert totals(rig.count(spans, seconds=HOUR)) == before | {"cents": 3}


def test_a_turn_whose_enclosing_span_never_comes_counts_after_the_wait(rig):
    rig.enroll()
    *spans, _ = trace(plain(agent(model()), chain(chain(model()))))
    assert totals(rig.count(spans, seconds=3000)) == {}
    scrape = rig.settle(610)
    assert (totals(scrape), scrape.dropped()["missing_parent"]) == ({"turns": 2, "cents": 2}, 2)


@pytest.mark.parametrize(
    "tree", [agent(model(), tool()), chain(chain(model()), chain(tool()))], ids=["calls", "steps"]
)
def test_a_turn_whose_own_span_never_comes_is_open_and_its_cost_counts(rig, tree):
    rig.enroll()
    *children, root = trace(tree)
    scrape = rig.count(children, seconds=HOUR)
    assert totals(scrape) == {"open": 1, "cents": 1, "tools": 1}
    assert scrape.dropped()["missing_turn"] == 1
    rig.settle(HOUR)
    scrape = rig.count([root])
    assert totals(scrape) == {"turns": 1, "cents": 1, "tools": 1}


def test_a_lost_turn_keeps_gaining_calls_when_others_name_a_session(rig):
    step = chain(model(), model(), session=None, events=[flag("a")])
    first, second, step, other, _ = trace(agent(step, model(cost=1)))
    rig.count([first, step], seconds=HOUR)
    assert totals(rig.count([second, other], seconds=HOUR))["cents"] == 2


def test_a_lost_step_does_not_lose_its_calls(rig):
    call, _, root = trace(agent(chain(model()), events=[flag("a")]))
    rig.count([call, root])
    assert totals(rig.settle(HOUR))["cents"] == 1


def test_a_lost_ledger_is_rebuilt_as_history(rig):
    rig.enroll("s2")
    rig.count(every_kind() + trace(agent(model(), session="s2")))
    *children, root = trace(agent(model(), tool(**ABORT)))
    rig.count([root])
    before = totals(rig.count(children))
    rig.close()
    remove(rig.data / FILE)
    assert totals(rig.start()) == before
    assert (totals(rig.start(history="exclude")), rig.samples()) == ({}, [])
    assert totals(rig.count(trace(agent(model())))) == ONE


def test_the_first_traces_are_live_even_across_a_restart(rig):
    rig.send(trace(agent(model(), events=[flag("a")]))).start(history="exclude")
    assert totals(rig.settle(10)) == ONE


def test_counting_goes_on_after_the_journal_is_lost(rig):
    rig.count(trace(agent(model(), events=[flag("a")])) + trace(agent(model())))
    rig.close()
    remove(rig.data / journal.FILE)
    rig.start()
    assert totals(rig.count(trace(agent(model())))) == {"turns": 3, "cents": 3}


def test_a_report_has_the_same_totals(rig):
    rig.count(every_kind())
    config = Config(rig.sidecar.config.settings, rig.sidecar.config.declared)
    (ours,), (theirs,) = fold_once(config).arms.values(), rig.snapshot.arms.values()
    assert ours.settled == theirs.settled


def test_logs_and_traces_count_side_by_side(rig):
    rig.log("s1").start().turn(tools=0)
    rig.start(state_root=str(rig.root))
    scrape = rig.count(trace(agent(model(), events=[flag("a")])))
    assert (scrape("sessions_total"), totals(scrape)) == (2, {"turns": 2, "cents": 26})


def test_a_new_rule_leaves_the_totals_as_they_are(rig):
    rig.count(trace(agent(model(), events=[flag("a")])))
    rig.declare("variants: {a: {}, b: {}}\nderive: {n: {event: action.result}}")
    rig.reload()
    assert totals(rig.settle()) == ONE


def test_a_stop_counts_the_last_turn_at_once(rig):
    rig.send(trace(agent(model(), events=[flag("a")]))).loop.drain()
    assert totals(rig.scrape()) == ONE


def test_turns_are_kept_as_long_as_their_sessions_row(rig):
    rig.start(session_retention_days=2)
    rig.count(trace(agent(model(), events=[flag("a")])))
    rig.settle(86_400)
    rig.count(trace(agent(model())))
    rig.settle(130_000)
    assert rows(rig, "turns") == 2
    assert totals(rig.settle(86_400)) == {"turns": 2, "cents": 2}
    assert rows(rig, "turns") == rows(rig, "entries") == 0


def test_a_trace_with_too_many_spans_is_counted_and_dropped(rig, monkeypatch):
    monkeypatch.setattr(assemble, "MAX_SPANS", 5)
    rig.enroll()
    *spans, _ = trace(plain(*[agent(model())] * 3))
    assert totals(rig.count(spans)) == {"turns": 3, "cents": 3}
    assert rows(rig, "traces") == 0


@pytest.mark.slow
def test_when_room_is_short_finished_traces_go_and_then_senders_wait(rig, monkeypatch):
    monkeypatch.setattr(traces, "MAX_SPAN_BYTES", 2000)
    for _ in range(20):
        rig.count(trace(agent(model(), events=[flag("a")])))
    answers = [rig.post(as_json(trace(agent(model()))[:1])) for _ in range(20)]
    assert (answers[0].status_code, answers[-1].status_code) == (200, 503)
    assert answers[-1].headers["Retry-After"] == "1"
    assert rig.scrape()("turns_total") == 20


def test_a_turn_during_which_the_clock_stepped_back_counts_once(rig):
    (turn,) = trace(agent(events=[flag("a")]))
    turn["endTimeUnixNano"] = str((START - 1) * 10**9)
    rig.count([turn])
    assert rig.count([turn])("turns_total") == 1


@pytest.mark.parametrize(
    ("call", "cost", "unpriced", "unmetered"),
    [
        (model(cost=1), "$1.00", 0, 0),
        (model(name="not a name"), "not recorded", 1, 0),
        (model(tokens=(), finish=["stop"]), "not recorded", 1, 1),
    ],
    ids=["priced", "only tokens", "neither"],
)
@pytest.mark.parametrize("is_late", [False, True])
def test_what_a_turn_lacks_is_the_same_if_its_call_comes_late(
    rig, is_late, call, cost, unpriced, unmetered
):
    call, root = trace(agent(call, events=[flag("a")]))
    rig.count([root] if is_late else [call, root])
    rig.count([call])
    (arm,) = rig.snapshot.arms.values()
    keys = "unpricedTimeMs", "unmeteredTurns", "unmeteredTimeMs"
    found = [arm.settled.get(key, 0) for key in keys]
    assert found == [unpriced * 3e6, unmetered, unmetered * 3e6]
    (result,) = rig.client().get("/v1/abs").json["experiments"]
    assert result["variants"][0]["costText"] == cost
    assert result["analysis"]["arms"][0]["meanTexts"]["costUsdPerSession"] == cost
