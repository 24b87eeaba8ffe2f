"""What the route answers, what it keeps, and what the sidecar says when nothing is counted."""

import gzip

import pytest

from exporter.sources.traces import decode, encodings
from tests.sources.traces.conftest import JSON
from tests.sources.traces.test_once import every_kind, rows
from tests.support.spans import agent, as_json, as_protobuf, flag, model, plain, span, tool, trace

PROTOBUF = {"Content-Type": "application/x-protobuf"}
GZIP = {"Content-Encoding": "gzip"}
TURN = agent(model(), events=[flag("a")])


def test_zipped_protobuf_is_taken(rig):
    answer = rig.post(gzip.compress(as_protobuf(trace(TURN))), PROTOBUF | GZIP)
    assert (answer.status_code, answer.content) == (200, b"")
    assert answer.headers["Content-Type"] == PROTOBUF["Content-Type"]
    assert rig.settle(10)("turns_total") == 1


@pytest.mark.parametrize(
    ("body", "headers", "status", "why"),
    [
        (b"CANARY", JSON, 400, "not JSON"),
        (b'{"resourceSpans": ["CANARY"]}', JSON, 400, "$.resourceSpans[0]"),
        (b'{"x":' + b"[" * 100_000, JSON, 400, "not JSON"),
        (b"\xffCANARY", PROTOBUF, 400, "protobuf"),
        (as_protobuf(trace(TURN))[:-1], PROTOBUF, 400, "protobuf"),
        (b"CANARY", JSON | GZIP, 400, "not gzip"),
        (gzip.compress(b"{}")[:-4], JSON | GZIP, 400, "not gzip"),
        (gzip.compress(b" " * 300_000), JSON | GZIP, 413, "max_trace_bytes"),
        (b"{}", JSON | {"Content-Encoding": "zstd"}, 415, "gzip"),
        (b"{}", {"Content-Type": "text/plain"}, 415, "application/json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_with_its_cause(rig, caplog, body, headers, status, why):
    rig.start(max_trace_bytes=200_000)
    answer = rig.post(body, headers)
    assert (answer.status_code, rig.scrape().dropped()) == (status, {"refused_traces": 1})
    assert why.encode() in answer.content
    assert "CANARY" not in f"{answer.content} {caplog.text}"


@pytest.mark.parametrize(("encode", "headers"), [(as_json, JSON), (as_protobuf, PROTOBUF)])
@pytest.mark.parametrize(
    ("tree", "status"),
    [
        (agent(model(), tool(), events=[flag("a")]), 413),
        (agent(events=[flag("a", value="x" * 300_000), *[{}] * 200]), 413),
        (agent(events=[flag("a", value="x" * 300_000)]), 200),
    ],
    ids=["many spans", "many parts of a span", "a long text"],
)
def test_a_request_of_too_many_parts_is_refused_whole(
    rig, monkeypatch, encode, headers, tree, status
):
    monkeypatch.setattr(decode, "MAX_REQUEST_SPANS", 2)
    monkeypatch.setattr(encodings, "MAX_PARTS", 200)
    answer = rig.post(encode(trace(tree)), headers)
    assert (answer.status_code, rows(rig, "traces")) == (status, status == 200)


def test_without_the_flag_there_is_no_route(rig):
    rig.start(traces=False, state_root=str(rig.root))
    assert rig.post(b"{}").status_code == 404


def test_a_span_with_bad_ids_is_rejected_alone(rig):
    bad = [trace(plain())[0] | ids for ids in ({"spanId": "CANARY" * 2 + "abcd"}, {"traceId": ""})]
    answer = rig.post(as_json(bad + trace(TURN)))
    assert answer.json["partialSuccess"]["rejectedSpans"] == "2"
    assert rig.settle(10)("turns_total") == 1


@pytest.mark.parametrize("tokens", [-1, "many", float("1e300"), [1]])
def test_a_bad_number_costs_only_itself(rig, tokens):
    scrape = rig.count(trace(agent(model(tokens=(tokens, 100)), events=[flag("a")])))
    assert (scrape("output_tokens_total"), scrape.dropped()) == (100, {"bad_field": 1})


def test_a_text_that_javascript_cut_inside_a_character_is_harmless(rig):
    cut = tool(error="\\ud83d \U0001f600 \ud83d", name="\ud83d")
    assert rig.count(trace(agent(cut, events=[flag("a")])))("tool_errors_total") == 1


def test_spans_that_are_each_others_parents_count_as_nothing(rig):
    child, parent = trace(TURN)
    assert rig.count([child, parent | {"parentSpanId": child["spanId"]}])("turns_total") == 0


def test_queries_are_not_kept(rig):
    rig.send(trace(span({"db.system.name": "postgresql"}, kind=3)))
    assert rows(rig, "traces") == 0


def test_no_text_and_no_user_is_kept(rig, caplog):
    texts = agent(
        model(name="CANARY said so"),
        tool(called="CANARY made this up"),
        span({"gen_ai.operation.name": "CANARY", "user.id": "CANARY"}),
        events=[flag("a", subject="CANARY", value="CANARY"), flag(None, value="CANARY")],
    )
    scrape = rig.count(every_kind() + trace(texts))
    stored = b"".join(path.read_bytes() for path in rig.data.iterdir() if path.name != "spare")
    assert b"gpt-4o" in stored
    assert b"CANARY" not in stored
    assert "CANARY" not in scrape.text + caplog.text + rig.client("secret").get("/v1/abs").text


@pytest.mark.parametrize(
    ("tree", "why"),
    [
        (None, "no traces have come"),
        (plain(model()), "no agent's turn"),
        (agent(parentSpanId="f" * 16), "wait for the spans above"),
        (agent(session=None), "no session id"),
        (agent(), "enroll each session"),
        (agent(events=[flag("a", key="exq")]), "no experiment is declared as 'exq'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_says_why_nothing_is_counted(rig, tree, why):
    rig.count(trace(tree) if tree else [])
    assert why in rig.health.notice
    rig.count(trace(TURN))
    assert rig.health.notice is None


def test_it_blames_nothing_while_the_first_turn_is_on_its_way(rig):
    rig.settle(10)
    rig.count(trace(TURN), seconds=5.5)
    assert rig.health.notice is None


def test_it_says_that_a_token_is_missing(rig):
    assert rig.post(as_json(trace(TURN)), token=None).status_code == 401
    assert rig.settle(10)("turns_total") == 0
    assert "token" in rig.health.notice
