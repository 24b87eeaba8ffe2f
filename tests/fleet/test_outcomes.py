"""Outcomes that are sent to three real sidecars, and read back through a real Prometheus."""

import random
import subprocess
import time

from tests.fleet.fleets import EXPERIMENT, SESSIONS, Fleet, assert_same, experiments
from tests.support.process import COMMAND, ENVIRONMENT, Served, free_port, run

TOKEN = {"AB_EXPORTER_TOKEN": "secret"}
RULE = """outcomes:
  merged: {better: higher, missing: 0, wait_days: 3}
  rating: {better: higher}
decision: {goal: outcome.rating, guardrails: {outcome.merged: 5pp}}
"""


def test_repeated_replaced_and_interrupted_outcomes_decide_as_one_report(
    tmp_path, cleanup, prometheus
):
    ports, fleet, rng = [free_port() for _ in range(3)], Fleet(tmp_path), random.Random(1)
    server = prometheus(*ports)
    fleet.declare(EXPERIMENT + RULE)

    def start(part):
        folders = fleet.parts[part]
        paths = "--state-root", folders.root, "--config", folders.config, "--data-dir", folders.data
        served = Served("serve", *paths, "--prometheus", server.url, port=ports[part], env=TOKEN)
        cleanup.callback(served.kill)
        return served

    def file(name, merges, times=1):
        """`merges` is the chance of that in b. A row comes `times` times, with other values."""
        rows = ["sessionId,merged,rating", "ses_unknown,1,1"]
        for number in [*range(SESSIONS)] * times:
            is_b = random.Random(number).choice("ab") == "b"
            merged = rng.random() < (merges if is_b else 0.9)
            rows.append(f"ses_{number},{merged},{rng.randint(1, 5)}")
        (tmp_path / name).write_text("\n".join(rows))
        return tmp_path / name

    sidecars = [sidecar.ready() for sidecar in list(map(start, range(3)))]
    to = [f"--to=http://127.0.0.1:{port}" for port in ports]
    first, last = file("first.csv", 0.9, times=200), file("last.csv", 0.2)

    command, env = [*COMMAND, "outcomes", first, *to], ENVIRONMENT | TOKEN
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL):
        server.sees("count(count by (ledger) (agent_ab_outcome_sessions > 0))", 3)
        sidecars[0].kill()
        sidecars[0] = start(0).ready()
    for _ in range(2):
        sent = run("outcomes", last, *to, env=TOKEN)
        assert (sent.returncode, sent.stdout) == (0, "ses_unknown\n"), sent.stderr
    sidecars[1].kill()  # what was answered is on disk
    start(1).ready()
    server.sees(f"count(ab_exporter_heartbeat_timestamp_seconds > {time.time()})", 3)

    whole = "--state-root", fleet.whole.root, "--config", fleet.whole.config, "--outcomes", last
    assert_same(experiments("--prometheus", server.url), experiments(*whole))
    ours, theirs = run("decide", "exp", *whole), run("decide", "exp", "--prometheus", server.url)
    assert (theirs.returncode, theirs.stdout) == (ours.returncode, ours.stdout)
    assert ours.returncode == 3
    # A restart spares the minute for which a sidecar keeps the fleet's last answer.
    gauge = f'agent_ab_decision{{scope="fleet", status="stop", instance="127.0.0.1:{ports[2]}"}}'
    sidecars[2].kill()
    start(2).ready()
    server.sees(gauge, 1)
