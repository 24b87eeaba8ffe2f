"""The data folder on a real file system of 16 MiB, which only the sidecar's process has mounted."""

import json
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.process import COMMAND, eventually, require

TOKEN = {"AB_EXPORTER_TOKEN": "secret"}
HEADERS = {"Authorization": "Bearer secret", "Content-Type": "application/json"}


@pytest.fixture
def on_small_volume(rig, serve):
    """Starts the sidecar, and gives the path by which others reach its volume."""
    mount = 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"'
    within = [require("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, str(rig.data)]
    if subprocess.run([*within, "true"], capture_output=True).returncode:
        pytest.skip("this user may not mount a file system")

    def start():
        rig.declare("variants: {a: {}, b: {}}\nsplit: {by: random}")
        served = serve(command=[*within, *COMMAND], env=TOKEN).ready()
        return served, Path(f"/proc/{served.process.pid}/root{rig.data}")

    return start


def enroll(served, session_id):
    return served.get("/v1/enrollments", json.dumps({"sessionId": session_id}).encode(), HEADERS)[0]


def test_samples_give_way_while_every_turn_is_counted_and_enrollments_are_answered(
    rig, on_small_volume
):
    logs = [rig.log(f"ses_{number}").start() for number in range(100)]
    served, _ = on_small_volume()
    statuses = []

    def has_counted(turns):
        statuses.append(enroll(served, f"new_{len(statuses)}"))
        return served.scrape()("turns_total") == turns

    for done in range(1, 5):
        for log in logs:
            log.append(*(line for _ in range(250) for line in log.turn_lines(tools=0)))
        eventually(lambda turns=done * 25_000: has_counted(turns), timeout=40)
    scrape = served.scrape()
    assert (set(statuses), scrape.errors()) == ({200}, {})
    assert (scrape("input_tokens_total"), scrape("cost_usd_total")) == (10_000_000, 25_000)
    assert scrape("ab_exporter_volume_size_bytes") == 16 << 20
    within = [
        "nsenter",
        f"--target={served.process.pid}",
        "--user",
        "--mount",
        "--preserve-credentials",
    ]
    listing = subprocess.check_output([*within, *COMMAND, "samples", "--data-dir", rig.data])
    numbers = [int(json.loads(line)["id"][-10:]) for line in listing.splitlines()]
    evicted = scrape.dropped()["evicted_sample"]
    assert numbers == list(range(int(evicted) + 1, 100_001))
    assert len(numbers) > 5000


def test_a_volume_that_another_program_fills_recovers_by_itself(rig, on_small_volume):
    log = rig.log().start()
    served, data = on_small_volume()
    log.append(*(line for _ in range(10_000) for line in log.turn_lines(tools=0)))
    served.shows("turns_total", 10_000)
    with (data / "other").open("wb", buffering=0) as other, suppress(OSError):
        while True:
            other.write(bytes(4096))
    log.append(*(line for _ in range(1000) for line in log.turn_lines(tools=0)))
    assert served.shows("turns_total", 11_000).dropped()["evicted_sample"] > 0
    assert {enroll(served, f"new_{number}") for number in range(200)} == {200}
