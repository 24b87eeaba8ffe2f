"""What the spans of a turn count as."""

import pytest

from exporter.core.problems import Problems
from exporter.core.users import bucket_of
from exporter.sources.traces.decode import Decoder
from exporter.sources.traces.encodings import JSON, PROTOBUF
from tests.support.spans import (
    START,
    agent,
    as_json,
    as_protobuf,
    chain,
    exception,
    flag,
    model,
    plain,
    span,
    tool,
    trace,
)

ABORT = {"error": "aborted", "events": [exception("asyncio.CancelledError")]}
CUT = model(tokens=())
REFUSED = model(tokens=(), error="500")
NAMES = {
    "turns": "turns_total",
    "failures": "turn_failures_total",
    "cancellations": "turn_cancellations_total",
    "tools": "tool_calls_total",
    "tool_errors": "tool_errors_total",
    "open": "open_turns",
}


def totals(scrape, **labels):
    found = {short: scrape(name, **labels) for short, name in NAMES.items()}
    found["cents"] = round((scrape("cost_usd_total", **labels) or 0) * 100, 6)
    unpriced = (scrape(f"unpriced_{kind}_total", **labels) or 0 for kind in ("turns", "failures"))
    return {name: n for name, n in (found | {"unpriced": sum(unpriced)}).items() if n}


def inference(kind, *children, **attributes):
    named = {f"llm.{name.replace('__', '.')}": value for name, value in attributes.items()}
    return span({"openinference.span.kind": kind, "session.id": "s1", **named}, *children)


CANCELLED = {"failures": 1, "cancellations": 1}
TURNS = {
    "tools": (
        agent(model(), tool(), tool(error="x"), model()),
        {"cents": 2, "tools": 2, "tool_errors": 1},
    ),
    "cached tokens": (agent(model(tokens=(1000, 100, 1000))), {"cents": 0.5}),
    "its own cost": (agent(model(cost=0.5)), {"cents": 50}),
    "OpenInference": (
        chain(chain(inference("LLM", model_name="gpt-4o", token_count__prompt=2000))),
        {"cents": 1},
    ),
    "a subagent": (
        agent(model(), tool(agent(model(session="new"), tool(), session="new"))),
        {"cents": 2, "tools": 2},
    ),
    "a failed subagent": (
        agent(tool(agent(REFUSED, error="500")), model()),
        {"cents": 1, "tools": 1, "tool_errors": 1},
    ),
    "a failure": (agent(model(), REFUSED, error="500"), {"cents": 1, "failures": 1}),
    "a failed inner agent": (agent(chain(agent(REFUSED, error="500"))), {"failures": 1}),
    "a step that is tried again": (chain(chain(REFUSED, error="500"), model()), {"cents": 1}),
    "a marked cancellation": (agent(model(), **ABORT), {"cents": 1, **CANCELLED}),
    "a cancelled tool": (agent(model(), tool(**ABORT)), {"cents": 1, "tools": 1, **CANCELLED}),
    "a tool cancelled in words": (
        agent(model(), tool(error="Function span cancelled:")),
        {"cents": 1, "tools": 1, **CANCELLED},
    ),
    "a tool that timed out": (agent(tool(**ABORT), model()), {"cents": 1, "tools": 1}),
    "a cut stream": (agent(model(), CUT), {"cents": 1, "unpriced": 1, **CANCELLED}),
    "no usage": (agent(model(tokens=(), finish=["stop"])), {"unpriced": 1}),
    "no model": (agent(), {"unpriced": 1}),
    "merged tools": (
        agent(model(), tool(), tool(), tool(name="execute_tool (merged)")),
        {"cents": 1, "tools": 2},
    ),
    "a call traced twice": (agent(model(model())), {"cents": 1}),
    "a wrapper with no usage": (agent(model(model(), tokens=())), {"cents": 1}),
    "two turns": (plain(agent(model()), agent(model())), {"turns": 2, "cents": 2}),
    "the session on an enclosing span": (
        plain(agent(model(), session=None), session="s1"),
        {"cents": 1},
    ),
}


@pytest.mark.parametrize(("tree", "expected"), TURNS.values(), ids=TURNS)
def test_a_turn_counts_as_it_went(rig, tree, expected):
    rig.enroll()
    scrape = rig.count(trace(tree))
    assert (totals(scrape), scrape.dropped()) == ({"turns": 1} | expected, {})


def test_a_turn_makes_a_sample_with_its_own_time(rig):
    rig.count(trace(plain(agent(model(), tool()), events=[flag("a")])))
    (sample,) = rig.samples()
    assert (sample["sessionId"], sample["variant"]) == ("s1", "a")
    assert (sample["metrics"]["wallTimeMs"], sample["metrics"]["inputTokens"]) == (5000, 1000)


def test_both_encodings_give_the_same_spans():
    spans = [span for tree, _ in TURNS.values() for span in trace(plain(tree, events=[flag("a")]))]

    def decode(body, encoding):
        return Decoder().decode(body, encoding, {"exp": ["a"]}, START, Problems())

    received = decode(as_json(spans), JSON)
    assert received == decode(as_protobuf(spans), PROTOBUF)
    assert sum(map(len, received.traces.values())) == len(spans)


@pytest.mark.parametrize(
    ("tree", "user"),
    [
        (span({"user.id": "ada"}, agent(model(), events=[flag("a")])), "ada"),
        (agent(span({"user.id": 7}, model()), events=[flag("a")]), "7"),
        (span({"user.id": "ada"}, agent(model(), events=[flag("a", subject="team")])), "team"),
        (agent(model(), events=[flag("a", subject="s1")]), None),
    ],
    ids=["above", "beneath", "a flag's subject wins", "a flag for the session"],
)
def test_spans_name_the_user(rig, tree, user):
    rig.declare("variants: {a: {}, b: {}}")
    rig.reload()
    series = rig.count(trace(tree)).series("agent_ab_analysis_bucket_sum")
    assert {s.labels["bucket"] for s in series if s.value} == (
        {str(bucket_of(user))} if user else set()
    )


@pytest.mark.parametrize(
    "tree",
    [
        agent(model(), events=[flag("a"), flag("a")]),
        agent(chain(model(), events=[flag(None, value='"a"')])),
        plain(plain(agent(model())), events=[flag("a", subject="a user")]),
        plain(agent(model()), events=[flag("b", subject="s2"), flag("a")]),
    ],
    ids=["on the turn", "beneath it, by value", "above it", "among other sessions'"],
)
def test_a_flag_gives_the_arm(rig, tree):
    assert totals(rig.count(trace(tree)), variant="a") == {"turns": 1, "cents": 1}


@pytest.mark.parametrize(
    ("events", "dropped"),
    [
        ([flag("a", key="other")], {}),
        ([flag("a", reason="error")], {}),
        ([flag("a", reason="disabled")], {}),
        ([flag(None, value="CANARY prompt")], {"undeclared_variant": 1}),
        ([flag("a", subject="s2"), flag("a", subject="s3")], {"unclear_flag": 1}),
    ],
    ids=["not an experiment", "a fallback", "switched off", "not a variant", "other sessions'"],
)
def test_a_doubtful_flag_gives_no_arm(rig, events, dropped):
    scrape = rig.count(trace(plain(agent(model()), events=events)))
    assert (totals(scrape), scrape.dropped()) == ({}, dropped)


@pytest.mark.parametrize(("flagged_at", "turns"), [(START - 100, 2), (START + 100, 1)])
def test_an_arm_gets_the_turns_from_its_flag_on(rig, flagged_at, turns):
    rig.count(trace(agent(model())))
    assert rig.count(trace(agent(model(), events=[flag("a")]), flagged_at))("turns_total") == turns


def test_a_turn_with_no_session_id_is_a_session_of_its_own(rig):
    turn = agent(model(), session=None)
    scrape = rig.count(trace(plain(turn, turn, events=[flag("a")])))
    assert scrape("sessions_total") == scrape("ab_exporter_sessions") == 2


def test_a_setting_names_the_sessions_attribute(rig):
    rig.start(trace_session_attribute="chat.id")
    rig.enroll("42")
    tree = span({"gen_ai.operation.name": "invoke_agent", "session.id": "x", "chat.id": 42})
    assert rig.count(trace(tree))("turns_total") == 1


def test_a_session_from_traces_takes_outcomes(rig):
    rig.count(trace(agent(model(), events=[flag("a")])))
    body = {"outcomes": [{"sessionId": "s1", "name": "rating", "value": 4}]}
    assert rig.client("secret").post("/v1/outcomes", json=body).json["recorded"] == 1
    assert rig.settle()("outcome_sum") == 4


def test_an_enrollment_cannot_name_an_agent(rig):
    assert rig.enroll(agent="support").status_code == 400


@pytest.mark.parametrize("user", ["ada", "ada" * 100])
def test_a_setting_names_the_users_attribute(rig, user):
    rig.declare("variants: {a: {}, b: {}}")
    rig.start(trace_user_attribute="account")
    tree = span({"user.id": "bo", "account": user}, agent(model(), events=[flag("a")]))
    series = rig.count(trace(tree)).series("agent_ab_analysis_bucket_sum")
    assert {s.labels["bucket"] for s in series if s.value} == {str(bucket_of(user))}


@pytest.mark.parametrize("id", ["slack/C1/17.2", "..", "long" * 100], ids=lambda id: id[:5])
def test_any_id_that_a_span_can_have_enrolls_and_takes_outcomes(rig, id):
    assert rig.enroll(id).json["abs"] == {"exp": "b"}
    assert totals(rig.count(trace(agent(model(), session=id)))) == {"turns": 1, "cents": 1}
    body = {"outcomes": [{"sessionId": id, "name": "rating", "value": 4}]}
    assert rig.client("secret").post("/v1/outcomes", json=body).json["recorded"] == 1
    assert rig.settle()("outcome_sum") == 4


@pytest.mark.parametrize(
    ("asked", "answered", "cents"),
    [
        ("our-deployment", "gpt-4o-mini-2024-07-18", 15),
        ("gpt-4-turbo", "gpt-4o-mini", 15),
        ("gpt-4o-mini", "weights.gguf", 15),
        ("gpt-4o", "gpt-4o-2024-08-06", 500),
    ],
    ids=["a deployment", "a router's fallback", "an unknown answer", "a price of our own"],
)
@pytest.mark.slow
def test_a_call_is_priced_by_the_model_that_answered(rig, asked, answered, cents):
    names = {"gen_ai.request.model": asked, "gen_ai.response.model": answered}
    call = span({"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 10**6, **names})
    rig.enroll()
    assert totals(rig.count(trace(agent(call)))) == {"turns": 1, "cents": cents}


@pytest.mark.parametrize(("tokens", "cents"), [(10**6, 14), (None, 1)])
@pytest.mark.slow
def test_embeddings_cost_what_their_tokens_do(rig, tokens, cents):
    usage = {"gen_ai.request.model": "text-embedding-3-large", "gen_ai.usage.input_tokens": tokens}
    embedding = span({"gen_ai.operation.name": "embeddings", **usage})
    rig.enroll()
    assert totals(rig.count(trace(agent(model(), embedding)))) == {"turns": 1, "cents": cents}


def test_the_named_attribute_above_a_turn_wins_over_the_frameworks_own_id(rig):
    rig.start(trace_session_attribute="session.id")
    rig.enroll()
    tree = plain(agent(model(), session="made up for this run"), session="s1")
    assert rig.count(trace(tree))("turns_total") == 1
