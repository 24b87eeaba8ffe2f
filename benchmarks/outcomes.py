"""A large file of outcomes, sent to a sidecar while a live session goes on."""

import os
import subprocess
import time

from benchmarks.measure import EXPORTER, Bench, cpu_seconds, row, serving
from tests.support.logs import Log
from tests.support.process import ENVIRONMENT


def from_a_file(bench: Bench) -> None:
    root, _ = bench.root("many", 100_000)
    ids, file = os.listdir(root / "sessions"), bench.folder / "outcomes.csv"
    file.write_text("sessionId,merged\n" + "".join(f"{id},{hash(id) % 2}\n" for id in ids))
    live = Log(bench.folder / "live", "ses_live")
    live.path = root / "sessions/ses_live/events.ndjson"
    with serving(root, bench.folder / "outcomes-data", "--dev") as served:
        served.ready()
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
