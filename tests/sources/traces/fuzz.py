"""Fuzzes a request's way from bytes to a session's row. Run it with `make fuzz`."""

import sys
import tempfile
from pathlib import Path

import atheris
from msgspec import json

with atheris.instrument_imports(include=["exporter"]):
    from exporter.core.facts import SessionKey
    from exporter.core.fold import fold
    from exporter.core.plan import Plan
    from exporter.core.problems import Problems
    from exporter.core.session import NO_CURSOR, Session
    from exporter.sources.prices import Prices
    from exporter.sources.traces.assemble import Patience, assemble
    from exporter.sources.traces.decode import Decoder
    from exporter.sources.traces.encodings import JSON, PROTOBUF, BadRequest
    from exporter.sources.traces.records import Change, Span
    from exporter.sources.traces.source import Traces

from tests.support import spans as s

DECODER = Decoder()
PRICES = Prices({})
KEY = SessionKey("traces", "", "s1")


class Log:
    def __init__(self):
        self.stored = []

    def changes(self, *_):
        return dict(enumerate(self.stored, 1))


def stored(value, kind):
    return json.decode(json.encode(value), type=kind)


def ids(turn):
    return {*turn.calls, *turn.tools} if turn else set()


def check(body):
    encoding = JSON if body.startswith(b"{") else PROTOBUF
    try:
        received = DECODER.decode(body, encoding, {"exp": ("a", "b")}, 1, Problems())
    except BadRequest as error:
        assert "CANARY" not in str(error)
        return
    for trace, spans in received.traces.items():
        spans, counted, log = stored(spans, list[Span]), [], Log()
        for some in (spans[: len(spans) // 2], spans):
            changes = assemble(trace, some, counted, 1 << 40, Patience(0, 0), Problems()).changes
            counted += [change.turn for change in stored(changes, list[Change])]
            log.stored += changes
        calls = [id for change in log.stored for id in ids(change.turn) - ids(change.before)]
        assert len(calls) == len(set(calls))
        if counted:
            reading = Traces(log, PRICES).read(KEY, NO_CURSOR, None, 0, 1 << 20, Problems())
            session = fold(Session(), reading.facts, Plan()).session
            assert all(count >= 0 for count in session.settled.values())
        again = assemble(trace, spans * 2, counted, 1 << 40, Patience(0, 0), Problems()).changes
        for change in again:  # spans that come twice add no turn and no call
            assert change.before
            assert ids(change.turn) == ids(change.before)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ab-exporter-fuzz-") as corpus:
        cancelled = s.tool(error="x", events=[s.exception("AbortError")])
        subagent = s.tool(s.agent(s.model(tokens=(), error="x"), error="x", session="sub"))
        trees = [
            s.plain(s.agent(s.model(cost=0.1), cancelled), events=[s.flag("a")]),
            s.chain(s.chain(s.model(s.model(), tokens=(5, 1, 2))), s.chain(subagent)),
            s.agent(s.model(tokens=()), events=[s.flag(None, value='"b"')], session="\U0001f600"),
        ]
        for number, spans in enumerate(map(s.trace, trees)):
            Path(corpus, f"{number}.json").write_bytes(s.as_json(spans))
            Path(corpus, f"{number}.pb").write_bytes(s.as_protobuf(spans))
        atheris.Setup([*sys.argv, corpus], check)
        atheris.Fuzz()
