"""How long results take with every feature in use: over HTTP, from logs and from a fleet."""

import json
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from random import Random

from benchmarks import full_root, traffic
from benchmarks.measure import EXPORTER, Bench, command, p99, peak_megabytes, row, serving
from tests.fleet.past import Past
from tests.support.process import eventually

_HEADERS = {"Authorization": "Bearer bench", "Accept-Encoding": "gzip"}
_REPLICAS = 50


def routes(bench: Bench) -> None:
    sessions, folder = bench.sized(100_000), bench.folder / "routes"
    root, config = full_root.write(folder, sessions, 20, bench.seed)
    what, env = f"{sessions:,} sessions, 20 experiments, under load", {"AB_EXPORTER_TOKEN": "bench"}
    with serving(root, folder / "data", "--config", config, env=env) as served:
        eventually(lambda: "ready: " in served.output, timeout=600)

        def call(path: str, body: object = None) -> bytes:
            data = None if body is None else json.dumps(body).encode()
            status, answer, _ = served.get(path, data, _HEADERS)
            assert status == 200, answer
            return answer

        def enroll(number: int) -> None:
            call("/v1/enrollments", {"sessionId": f"new_{number}", "userId": f"user-{number}"})

        def break_down(number: int) -> None:
            """Each of another experiment, so that no answer is one that was kept."""
            assert b"plan-3" in call(f"/v1/abs?experiment=exp-{number}&by=plan")

        with traffic.streaming(root, bench.seed, experiments=20):
            for name, request, times in (
                ("/metrics", lambda _: call("/metrics"), 100),
                ("/v1/abs", lambda _: call("/v1/abs"), 100),
                ("an enrollment", enroll, 200),
                ("a breakdown", break_down, 3),
            ):
                row(f"{what}: {name}", _latency(request, times))


def commands(bench: Bench) -> None:
    for sessions in (bench.sized(2_000), bench.sized(20_000)):
        folder = bench.folder / f"commands-{sessions}"
        root, config = full_root.write(folder, sessions, 2, bench.seed)
        rows = (f"{path.name},{n % 2}\n" for n, path in enumerate((root / "sessions").iterdir()))
        (file := folder / "outcomes.csv").write_text("sessionId,resolved\n" + "".join(rows))
        for name, arguments, statuses in (
            ("report", ["report"], (0,)),
            ("decide", ["decide", "exp-0"], (0, 3, 4)),
            ("report --by", ["report", "--by", "plan"], (0,)),
            ("report --outcomes", ["report", "--outcomes", file], (0,)),
            ("report --sessions", ["report", "--sessions"], (0,)),
        ):
            folders = "--state-root", root, "--config", config
            run = command(*EXPORTER, *arguments, *folders, statuses=statuses)
            peak, seconds = peak_megabytes(run), statistics.median(run() for _ in range(3))
            row(f"{name}, {sessions:,} sessions", f"{seconds:.2f} s, {peak:.0f} MB")


def fleet(bench: Bench) -> None:
    """Each replica's last scrape is a copy of one sidecar's, in a real Prometheus."""
    for experiments in (1, 3):
        folder, sessions = bench.folder / f"fleet-{experiments}", bench.sized(2_000)
        root, config = full_root.write(folder, sessions, experiments, bench.seed)
        with serving(root, folder / "data", "--config", config) as served:
            samples, now = served.ready().scrape().samples, int(time.time())

        def check(output: str) -> None:
            for experiment in json.loads(output)["experiments"]:
                assert experiment["fleet"]["replicas"] == _REPLICAS

        with ExitStack() as cleanup:
            past = Past(folder / "past", cleanup)
            for replica in map(str, range(_REPLICAS)):
                for sample in samples:
                    own = dict.fromkeys(sample.labels.keys() & {"ledger", "sidecar"}, replica)
                    target = {"__name__": sample.name, "job": "agent", "instance": replica}
                    past.samples.append((sample.labels | own | target, sample.value, now))
            arguments = "report", "--prometheus", past.serve(), "--format", "json"
            run = command(*EXPORTER, *arguments, check=check)
            seconds = statistics.median(run() for _ in range(3))
        what = f"{_REPLICAS} replicas, {experiments} experiments, {len(past.samples):,} series"
        row(f"report --prometheus, {what}", f"{seconds:.2f} s")


def _latency(request: Callable[[int], object], times: int) -> str:
    random, taken = Random(0), []
    for number in range(times):
        time.sleep(random.uniform(0, 0.1))  # so that no rhythm of the sidecar's is favoured
        started = time.perf_counter()
        request(number)
        taken.append((time.perf_counter() - started) * 1000)
    return f"median {statistics.median(taken):.0f} ms, p99 {p99(taken):.0f} ms"
