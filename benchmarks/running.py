"""A running sidecar: restarts, freshness, footprint and the time that its routes take."""

import http.client
import os
import re
import shutil
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from random import Random

import psutil

from benchmarks import traffic
from benchmarks.measure import Bench, core_share, p99, row, serving
from exporter.ledger.schema import FILE
from exporter.ledger.view import LedgerView
from exporter.pipeline.scheduler import ACTIVE_SECONDS
from exporter.sources.sweep import MAX_RECENT
from tests.support.logs import Log
from tests.support.process import Served, eventually

# Calls a function that ends a turn, and waits for a scrape to show the turn.
Seen = Callable[[Callable[[], object]], None]


def restart(bench: Bench) -> None:
    root, totals = bench.root("many")
    data, what = _replayed(root), f"{bench.sized(100_000):,} sessions"

    def until(reached: Callable[[Served], object]) -> float:
        started = time.perf_counter()
        with serving(root, data) as served:
            reached(served)
            return time.perf_counter() - started

    turns = sum(arm["turns"] for arm in totals.values())
    seconds = bench.side_by_side(
        scraped=lambda: until(lambda served: served.shows("turns_total", turns)),
        ready=lambda: until(Served.ready),
    )
    row(f"{what}: restart", "totals in {scraped:.2f} s, ready in {ready:.2f} s".format(**seconds))


def idle(bench: Bench) -> None:
    """After a first replay, when it is largest, and with more recent sessions than it watches."""
    (root, _), (conversations, _) = bench.root("many"), bench.conversations()
    for what, folder, files in (
        (f"{bench.sized(100_000):,} sessions", root, "sessions/*/events.ndjson"),
        (f"{bench.sized(10_000):,} OpenHands conversations", conversations, "*/events"),
    ):
        for path in islice(folder.glob(files), 2 * MAX_RECENT):
            os.utime(path, (time.time() - 10 * ACTIVE_SECONDS,) * 2)
        with serving(folder, _data_of(folder, new=True)) as served:
            process = psutil.Process(_ready(served).process.pid)
            time.sleep(5)  # until the recent ones are watched
            share, memory = core_share(served, bench.seconds), process.memory_info().rss / 1e6
            row(f"{what}: idle", f"{share:.2%} of a core, {memory:.0f} MB, {process.num_fds()} fds")


def under_load(bench: Bench) -> None:
    root, _ = bench.root("many", experiments=20)
    what = f"{bench.sized(100_000):,} sessions, 20 experiments, under load"
    with serving(root, _data_of(root)) as served:
        _ready(served)
        with traffic.streaming(root, bench.seed, experiments=20):
            row(f"{what}: CPU", f"{core_share(served, bench.seconds):.1%} of a core")
            log = Log(root, f"probe_{time.time_ns()}", start=datetime.now(UTC))
            log.start({"probe": "a"})
            with closing(LedgerView(_data_of(root) / FILE)) as view:
                latency = _of_streaming_turns(log, 200, _scraped_once_stored(served, view))
            row(f"{what}: turn to scrape, scraped once the turn is stored", latency)
            latency = _of_streaming_turns(log, 100, _until_scraped(served))
            row(f"{what}: turn to scrape, scraped without a pause", latency)


def freshness(bench: Bench) -> None:
    root, _ = bench.root("many")
    data, what = _replayed(root), f"{bench.sized(100_000):,} sessions"
    with serving(root, data, "--no-notifications") as served:
        _freshness(f"{what}, notifications off", served.ready(), root, 100)
    with serving(root, data) as served:
        _freshness(what, served.ready(), root, 200)
        with traffic.streaming(root, bench.seed):
            row(f"{what}, under load: CPU", f"{core_share(served, bench.seconds):.1%} of a core")
            _freshness(f"{what}, under load", served, root, 200)
    for sessions in (10_000, 100_000):
        root, _ = bench.root("many", sessions)
        row(f"{bench.sized(sessions):,} sessions: turn to scrape, long idle", _after_idling(root))


def _data_of(root: Path, *, new: bool = False) -> Path:
    data = root.with_name(f"{root.name}-data")
    if new:
        shutil.rmtree(data, ignore_errors=True)
    return data


def _ready(served: Served) -> Served:
    eventually(lambda: "ready: " in served.output, timeout=600)
    return served


def _replayed(root: Path) -> Path:
    with serving(root, data := _data_of(root)) as served:
        _ready(served)
    return data


def _freshness(what: str, served: Served, root: Path, turns: int) -> None:
    """From the append that ends a turn to the end of the first scrape that shows it."""
    seen = _until_scraped(served)

    def new_session() -> Log:
        return Log(root, f"probe_{time.time_ns()}").start({"probe": "a"})

    quiet = [new_session() for _ in range(turns)]
    time.sleep(ACTIVE_SECONDS + 10)  # until they are watched instead of polled
    latency = _latency(lambda n: seen(quiet[n].turn), turns)
    row(f"{what}: turn to scrape, recent session", latency)
    active = new_session()
    latency = _latency(lambda _: seen(new_session().turn), turns)
    row(f"{what}: turn to scrape, new session", latency)
    row(f"{what}: turn to scrape, streaming session", _of_streaming_turns(active, turns, seen))


def _of_streaming_turns(log: Log, turns: int, seen: Seen) -> str:
    ends = []

    def stream(seconds: float) -> None:
        lines = list(log.turn_lines(tools=0))
        last = max(number for number, line in enumerate(lines) if b'"turn.' in line)
        log.append(*lines[:last])
        ends[:] = lines[last:]
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            log.append(log.line("message.appended", {"delta": "a", "text": "a"}))
            time.sleep(min(left, traffic.SESSIONS / traffic.EVENTS_PER_SECOND))

    return _latency(lambda _: seen(lambda: log.append(*ends)), turns, between=stream)


def _until_scraped(served: Served) -> Seen:
    count = _turn_counter(served)
    counted = count()

    def seen(end_turn: Callable[[], object]) -> None:
        nonlocal counted
        end_turn()
        counted += 1
        _wait_for(count, counted, pause=0.002)

    return seen


def _scraped_once_stored(served: Served, view: LedgerView) -> Seen:
    """Scrapes in a row keep the interpreter from the fold, as no real scraper would."""
    seen = _until_scraped(served)

    def end_and_wait(end_turn: Callable[[], object]) -> None:
        [(last,)] = view.query("SELECT coalesce(max(sequence), 0) FROM abs")
        end_turn()
        query = "SELECT count(*) FROM abs WHERE sequence > ? AND experiment = 'probe'"
        _wait_for(lambda: view.query(query, (last,))[0][0], 1, pause=0.002)

    return lambda end_turn: seen(lambda: end_and_wait(end_turn))


def _after_idling(root: Path) -> str:
    logs = [Log(root, f"ses_{n:02x}idle").start({"probe": "a"}).idle() for n in range(256)]
    with serving(root, _replayed(root)) as served:
        count = _turn_counter(served.ready())
        wanted, started = count() + len(logs), time.perf_counter()
        for log in logs:
            log.turn()
        _wait_for(count, wanted, pause=0.1)
        return f"{time.perf_counter() - started:.1f} s, the slowest of {len(logs)}"


def _wait_for(count: Callable[[], float], wanted: float, pause: float) -> None:
    deadline = time.monotonic() + 600
    while (found := count()) < wanted:
        assert time.monotonic() < deadline, "a turn was never counted"
        time.sleep(pause)
    assert found == wanted, "a turn was counted twice"


def _turn_counter(served: Served) -> Callable[[], float]:
    call, series = _caller(served), re.compile(rb'_turns_total{experiment="probe".* (.*)')
    return lambda: sum(map(float, series.findall(call("/metrics"))))


def _caller(served: Served) -> Callable[..., bytes]:
    address = served.url.removeprefix("http://")

    def call(path: str, body: str | None = None) -> bytes:
        connection = http.client.HTTPConnection(address)
        connection.request("POST" if body else "GET", path, body, {"Authorization": "Bearer bench"})
        answer = connection.getresponse()
        assert answer.status == 200
        return answer.read()

    return call


def _latency(
    act: Callable[[int], object], times: int, between: Callable[[float], None] = time.sleep
) -> str:
    random, seconds = Random(0), []
    for number in range(times):
        between(random.uniform(0, 0.2))  # so that no rhythm of the sidecar's is favoured
        started = time.perf_counter()
        act(number)
        seconds.append(time.perf_counter() - started)
    return f"median {sorted(seconds)[times // 2] * 1000:.0f} ms, p99 {p99(seconds) * 1000:.0f} ms"
