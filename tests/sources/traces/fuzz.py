"""Fuzzes a request's way from bytes to turns. Run it with `make fuzz`."""

import sys
import tempfile
from pathlib import Path

import atheris
from msgspec import json

with atheris.instrument_imports(include=["exporter"]):
    from exporter.core.problems import Problems
    from exporter.sources.traces.assemble import Patience, assemble
    from exporter.sources.traces.decode import Decoder
    from exporter.sources.traces.encodings import JSON, PROTOBUF, BadRequest
    from exporter.sources.traces.records import Change, Span

from tests.support import spans as s

DECODER = Decoder()


def stored(value, kind):
    return json.decode(json.encode(value), type=kind)


def check(body):
    encoding = JSON if body.startswith(b"{") else PROTOBUF
    try:
        received = DECODER.decode(body, encoding, {"exp": ("a", "b")}, 1, Problems())
    except BadRequest as error:
        assert "CANARY" not in str(error)
        return
    for trace, spans in received.traces.items():
        spans, counted = stored(spans, list[Span]), []
        for some in (spans[: len(spans) // 2], spans):
            changes = assemble(trace, some, counted, 1 << 40, Patience(0, 0), Problems()).changes
            counted += [change.turn for change in stored(changes, list[Change])]
        turns = {turn.id: turn for turn in counted}.values()
        calls = [id for turn in turns for id in (*turn.calls, *turn.tools)]
        assert len(calls) == len(set(calls))
        again = assemble(trace, spans * 2, counted, 1 << 40, Patience(0, 0), Problems()).changes
        for change in again:  # spans that come twice add no turn and no call
            assert change.before
            assert change.turn.calls == change.before.calls
            assert change.turn.tools.keys() == change.before.tools.keys()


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
