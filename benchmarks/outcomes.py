"""A large file of outcomes, sent to a sidecar while a live session goes on."""

import subprocess
import time

from benchmarks.measure import EXPORTER, Bench, cpu_seconds, row, serving
from tests.support.logs import Log
from tests.support.process import ENVIRONMENT, eventually


def from_a_file(bench: Bench) -> None:
    root, file = bench.folder / "scored", bench.folder / "outcomes.csv"
    ids = [f"ses_{number:024x}" for number in range(bench.sized(100_000))]
    for number, id in enumerate(ids):
        log = Log(root, id)
        log.append(log.opening({"exp-0": "ab"[number % 2]}), *log.turn_lines()).idle()
    file.write_text("sessionId,merged\n" + "".join(f"{id},{hash(id) % 2}\n" for id in ids))
    live = Log(root, "ses_live")
    with serving(root, bench.folder / "outcomes-data", "--dev") as served:
        eventually(lambda: "ready: " in served.output, timeout=600)
        live.start({"live": "a"})
        served.shows("sessions_total", 1, experiment="live")
        started, before, delays = time.perf_counter(), cpu_seconds(served), []
        command = [*EXPORTER, "outcomes", file, "--to", served.url]
        with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.DEVNULL) as sender:
            while True:
                written = time.perf_counter()
                live.turn()
                scrape = served.shows("turns_total", live.turns, experiment="live")
                delays.append(time.perf_counter() - written)
                in_arms = scrape("sessions_total", experiment="exp-0")
                if scrape("outcome_sessions", experiment="exp-0") == in_arms:
                    break
                assert not sender.poll()
                time.sleep(0.2)
        seconds, busy = time.perf_counter() - started, cpu_seconds(served) - before
    row(
        f"{len(ids):,} outcomes from a file, until a scrape shows them all",
        f"{seconds:.1f} s ({busy:.1f} s of CPU); a live turn showed within {max(delays):.2f} s",
    )
