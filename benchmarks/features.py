"""What each feature costs, at a usual size and at ten times that."""

import statistics
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.measure import EXPORTER, Bench, command, cpu_seconds, peak_megabytes, row, serving
from benchmarks.replays import report
from tests.support.logs import Log
from tests.support.otlp import Receiver

EXAMPLE = Path(__file__).parents[1] / "config"
_YAML_RULES = """variants: {control: {}, treatment: {}}
derive:
  weatherCalls: {event: action.result, where: {data.toolName: get_weather}}
  cached: {event: turn.completed, value: data.usage.cacheReadTokens}
"""
_PYTHON_RULE = """from exporter import define_ab
experiment = define_ab(
    variants={"control": {}, "treatment": {}},
    derive={"characters": lambda event: len(event.data.get("delta", ""))},
)
"""


def start_up(bench: Bench) -> None:
    tiny, totals = bench.root("streaming", 10)
    seconds = bench.side_by_side(
        **{
            "--help": command(*EXPORTER, "--help"),
            "validate": command(*EXPORTER, "validate", "--config", EXAMPLE),
            "report on a few sessions": report("--state-root", tiny, totals=totals),
        }
    )
    for name, taken in seconds.items():
        row(name, f"{taken * 1000:.0f} ms")


def rules(bench: Bench) -> None:
    for what, file, text in (
        ("no rule", "exp-0.yaml", "variants: {control: {}, treatment: {}}"),
        ("two YAML rules", "exp-0.yaml", _YAML_RULES),
        ("a Python rule on every event", "exp-0.py", _PYTHON_RULE),
    ):
        config = bench.folder / what
        (config / "ab").mkdir(parents=True)
        (config / "ab" / file).write_text(text)
        for sessions in (400, 4_000):
            root, totals = bench.root("streaming", sessions)
            run = report("--state-root", root, "--config", config, totals=totals)
            _time(bench, f"report, {bench.sized(sessions):,} streaming, {what}", run)


def samples(bench: Bench) -> None:
    for count in (bench.sized(20_000), bench.sized(200_000)):
        root, data = bench.folder / f"turns-{count}", bench.folder / f"samples-{count}"
        log = Log(root).start()
        with serving(root, data) as served:
            served.ready()
            log.append(*(line for _ in range(count) for line in log.turn_lines()))
            served.shows("turns_total", count)

        def check(output: str, count: int = count) -> None:
            assert output.count("\n") == count

        run = command(*EXPORTER, "samples", "--data-dir", data, check=check)
        _time(bench, f"samples, {count:,}", run)


def catch_up(bench: Bench) -> None:
    """Turns that ended while the sidecar was down, each of which gives ten samples."""
    root, data = bench.folder / "outage", bench.folder / "outage-data"
    arms = {f"exp-{number}": "a" for number in range(10)}
    logs = [Log(root, f"ses_{number}").start(arms) for number in range(500)]
    with serving(root, data) as served:
        served.ready()
    for log in logs:
        log.append(*(line for _ in range(bench.sized(2000)) for line in log.turn_lines(tools=0)))
    turns = sum(log.turns for log in logs)

    def run(data: Path) -> None:
        with serving(root, data) as served:
            while "ready: " not in served.output:
                assert served.process.poll() is None, served.output
                time.sleep(0.2)
            assert served.scrape()("turns_total", experiment="exp-0") == turns

    for what, folder in (("catching up on", data), ("a first replay of", data / "new")):
        started, peak = time.perf_counter(), peak_megabytes(partial(run, folder))
        seconds = time.perf_counter() - started
        row(f"{what} {turns:,} turns in ten experiments", f"{seconds:.0f} s, {peak:.0f} MB")


def at_the_series_limit(bench: Bench) -> None:
    root = bench.folder / "arms"
    for number in range(500):
        Log(root, f"ses_{number}").start({f"exp-{number // 2}": "ab"[number % 2]}).turn(errors=1)
    with serving(root, bench.folder / "arms-data") as served:
        series, seconds = len(served.ready().scrape().samples), []
        for _ in range(bench.runs):
            started = time.perf_counter()
            served.get("/metrics")
            seconds.append(time.perf_counter() - started)
        row(f"500 arms, {series:,} series: /metrics", f"{statistics.median(seconds) * 1000:.0f} ms")
    for protocol in ("http/protobuf", "grpc"):
        with closing(Receiver(protocol)) as receiver:
            env = receiver.env | {"OTEL_METRIC_EXPORT_INTERVAL": "2000"}
            with serving(root, bench.folder / "arms-data", env=env) as served:
                before = served.ready().scrape()("ab_exporter_otlp_exports_total")
                before_cpu = cpu_seconds(served)
                time.sleep(20)
                busy = cpu_seconds(served) - before_cpu
                exports = served.scrape()("ab_exporter_otlp_exports_total") - before
            assert receiver.total("agent_ab_turns_total") == 500
        row(f"500 arms: an export over {protocol}", f"{busy / exports * 1000:.0f} ms of CPU")


def _time(bench: Bench, what: str, run) -> None:
    row(what, f"{bench.side_by_side(run=run)['run']:.2f} s, {peak_megabytes(run):.0f} MB")
