"""What the Recorder costs the agent's own process."""

import statistics
import sys
import time

from benchmarks import full_root
from benchmarks.measure import Bench, command, p99, row
from exporter import Recorder

_TURNS = 5000


def imports_and_turns(bench: Bench) -> None:
    statements = ("pass", "import exporter", "from exporter import Recorder")
    seconds = bench.side_by_side(**{s: command(sys.executable, "-c", s) for s in statements})
    for statement in statements[1:]:
        row(f"`{statement}`", f"{(seconds[statement] - seconds['pass']) * 1000:.0f} ms")
    for experiments in (2, 20):
        root, config = full_root.write(bench.folder / f"recorded-{experiments}", 0, experiments, 0)
        time.sleep(3)  # a config that has just changed is read in full
        session = Recorder(root, config).session("ses_1", user_id="ada")
        taken = []
        for _ in range(_TURNS):
            started = time.perf_counter()
            with session.turn() as turn:
                for _ in range(5):
                    turn.tool_result("search")
                turn.usage(input_tokens=900, output_tokens=80, cost_usd=0.01, model="large")
            taken.append((time.perf_counter() - started) * 1e6)
        assert (root / "sessions/ses_1/events.ndjson").read_text().count("turn.completed") == _TURNS
        row(
            f"A Recorder's turn with five tool calls, in {experiments} experiments",
            f"median {statistics.median(taken):.0f} µs, p99 {p99(taken):.0f} µs",
        )
