"""Traces: the sidecar's CPU against only parsing the same requests, and at a steady rate."""

import gc
import random
import time

import psutil
import requests
from msgspec import json
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from benchmarks.measure import EXPORTER, Bench, cpu_seconds, row
from tests.support import spans as s
from tests.support.process import Served

_BATCH = 512  # spans in a request, as the SDKs send them
_RATE = 2000
_TURNS_IN_A_SESSION = 4


def at_full_speed_and_steadily(bench: Bench) -> None:
    turns = bench.sized(7500)
    spans = _spans(random.Random(bench.seed), turns)
    batches = [spans[start : start + _BATCH] for start in range(0, len(spans), _BATCH)]
    for name, media, encode, walk in (
        ("protobuf", "application/x-protobuf", s.as_protobuf, _walk_protobuf),
        ("JSON", "application/json", s.as_json, _walk_json),
    ):
        bodies = list(map(encode, batches))
        gc.freeze()  # or the parsing would pay for collecting among our own spans
        parsing = min(_cpu_of(walk, bodies) for _ in range(3))
        flat_out, _ = _serve(bench, bodies, media, turns, pause=0)
        steady, megabytes = _serve(bench, bodies, media, turns, pause=_BATCH / _RATE)
        size = sum(map(len, bodies)) / len(spans)
        row(
            f"{len(spans):,} spans of {size:,.0f} bytes in {name}, until a scrape shows them",
            f"{flat_out:.2f} s of CPU, {flat_out / parsing:.1f}x parsing them ({parsing:.2f} s). "
            f"At {_RATE:,} a second, {steady * _RATE / len(spans):.0%} of a core "
            f"and {megabytes:.0f} MB",
        )


def _spans(rng: random.Random, turns: int) -> list[dict]:
    """Eight to a turn, each with as many attributes and as much text as frameworks give one."""
    spans = []
    for number in range(turns):
        session = f"ses_{number // _TURNS_IN_A_SESSION}"
        flag = s.flag("ab"[number // _TURNS_IN_A_SESSION % 2], session)
        work = [s.model(tokens=(rng.randrange(1000, 9000), 200, 500)), s.tool()] * 3
        trace = f"{rng.getrandbits(128):032x}"
        for span in s.trace(s.plain(s.agent(*work, session=session), events=[flag])):
            more = [
                {"key": f"other.attribute.{n}", "value": {"stringValue": "x" * (8 << n % 6)}}
                for n in range(12)
            ]
            spans.append(span | {"traceId": trace, "attributes": span["attributes"] + more})
    return spans


def _walk_protobuf(body: bytes) -> None:
    for resource in TracesData.FromString(body).resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                for attribute in span.attributes:
                    value = attribute.value
                    _ = attribute.key, getattr(value, value.WhichOneof("value"))


def _walk_json(body: bytes) -> None:
    for resource in json.decode(body)["resourceSpans"]:
        for scope in resource["scopeSpans"]:
            for span in scope["spans"]:
                for attribute in span["attributes"]:
                    _ = attribute["key"], *attribute["value"].values()


def _cpu_of(walk, bodies: list[bytes]) -> float:
    started = time.process_time()
    for body in bodies:
        walk(body)
    return time.process_time() - started


def _serve(bench: Bench, bodies: list[bytes], media: str, turns: int, pause: float):
    """The sidecar's CPU seconds, and its megabytes. A first turn loads what it imports."""
    config = bench.folder / "traces-config"
    config.mkdir(exist_ok=True)
    (config / "ab.yaml").write_text("name: exp\nvariants: {a: {}, b: {}}")
    data = bench.folder / f"traces-{time.time_ns()}"
    flags = ("--traces", "--dev", "--config", config, "--data-dir", data)
    served = Served("serve", *flags, command=EXPORTER)
    try:
        with requests.Session() as http:
            url, http.trust_env = f"{served.ready().url}/v1/traces", False
            encode = s.as_json if "json" in media else s.as_protobuf
            first = encode(s.trace(s.agent(s.model(), events=[s.flag("a")])))
            http.post(url, first, headers={"Content-Type": media}).raise_for_status()
            served.shows("turns_total", 1)
            before, started = cpu_seconds(served), time.monotonic()
            for number, body in enumerate(bodies):
                time.sleep(max(started + number * pause - time.monotonic(), 0))
                http.post(url, body, headers={"Content-Type": media}).raise_for_status()
        deadline = time.monotonic() + 120
        while served.scrape()("turns_total") != turns + 1:
            assert time.monotonic() < deadline
            time.sleep(1)
        memory = psutil.Process(served.process.pid).memory_info().rss
        return cpu_seconds(served) - before, memory / 1e6
    finally:
        served.stop()
