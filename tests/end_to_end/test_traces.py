"""The real server takes traces: large bodies, and kills at any moment."""

import random
import select
import socket
from contextlib import closing

import pytest

from tests.sources.traces.test_once import every_kind, every_total
from tests.sources.traces.test_turns import totals
from tests.support.process import Served, eventually
from tests.support.spans import agent, as_json, flag, model, trace

HEADERS = {"Content-Type": "application/json"}


@pytest.fixture
def serve(rig, cleanup):
    rig.declare("variants: {a: {}, b: {}}")
    prices = "prices: {gpt-4o: {input: 5, output: 50, cache_read: 0}}"
    (rig.config / "exporter.yaml").write_text(prices)

    def start(*flags):
        folders = ("--config", rig.config, "--data-dir", rig.data)
        served = Served("serve", "--traces", "--dev", *folders, *flags)
        cleanup.callback(served.kill)
        return served.ready()

    return start


def begin_request(served, length, path="/v1/traces"):
    host, port = served.url.removeprefix("http://").split(":")
    connection = socket.create_connection((host, int(port)), timeout=20)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode())
    return connection


def test_what_was_answered_outlasts_a_kill(serve):
    spans = every_kind() * 2
    random.Random(1).shuffle(spans)
    for part in (spans[0::3], spans[1::3], spans[2::3]):
        served = serve()
        assert served.get("/v1/traces", as_json(part), HEADERS)[0] == 200
        served.kill()
    served = serve()
    eventually(lambda: totals(served.scrape()) == every_total())


def test_only_traces_may_be_large_and_only_up_to_their_limit(serve):
    served = serve("--max-trace-bytes", 3_000_000)
    body = as_json(trace(agent(model(), events=[flag("a")], name="x" * 2_000_000)))
    assert served.get("/v1/traces", body, HEADERS)[0] == 200
    for path, length in (("/v1/traces", 3_000_001), ("/v1/enrollments", 100_000)):
        with closing(begin_request(served, length, path)) as connection:
            assert b" 413 " in connection.recv(100)
    assert served.scrape().dropped() == {"refused_traces": 1}


def test_too_many_bodies_at_once_are_told_to_wait(serve, cleanup):
    served = serve("--max-trace-bytes", 10_000)
    connections = [cleanup.enter_context(begin_request(served, 10_000)) for _ in range(3)]
    for connection in connections:
        connection.sendall(b" " * 9000)
    (refused,), _, _ = select.select(connections, [], [], 20)
    assert b" 503 " in refused.recv(100)
    assert served.get("/v1/traces", b"{}", HEADERS)[0] == 200
