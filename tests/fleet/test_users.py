"""A fleet whose users move between replicas."""

import json
import time

import pytest

from tests.fleet.fleets import assert_same, experiments
from tests.fleet.test_releases import comparison, named
from tests.support.process import Served, eventually, free_port
from tests.support.rig import Folders
from tests.support.users import EXPERIMENT, SESSIONS, USERS, write_session


def test_three_sidecars_that_share_users_give_the_intervals_of_one_report(
    tmp_path, cleanup, prometheus
):
    whole, *parts = (Folders(tmp_path / name) for name in ("whole", "0", "1", "2"))
    for number in range(SESSIONS):
        part, day = number // USERS % 3, number % 7
        # The first replica's last days have no value, but the others show that values still came.
        for folders in (whole, parts[part]):
            write_session(folders, number, day, may_merge=part > 0 or day < 4)
    ports = [free_port() for _ in parts]
    server, sidecars = prometheus(*ports), []
    whole.declare(EXPERIMENT)
    for folders, port in zip(parts, ports, strict=True):
        folders.declare(EXPERIMENT)
        paths = "--state-root", folders.root, "--config", folders.config, "--data-dir", folders.data
        sidecars.append(Served("serve", *paths, "--prometheus", server.url, port=port))
        cleanup.callback(sidecars[-1].kill)
    for sidecar in sidecars:
        sidecar.ready()
    server.sees(f"count(ab_exporter_heartbeat_timestamp_seconds > {time.time()})", 3)

    expected = experiments("--state-root", whole.root, "--config", whole.config)
    assert expected[0]["analysis"]["unit"] == "user"
    assert comparison(expected[0], "costUsdPerSession")["verdict"] == "higher"
    for metric in ("custom.score", "outcome.rating", "outcome.found", "costUsdPer.merged"):
        assert comparison(expected[0], metric)["interval"]
    found = experiments("--prometheus", server.url)
    assert_same(found, expected)
    assert found[0]["fleet"] == {"replicas": 3, "notes": [], "silent": []}

    def served():  # it keeps the fleet's figures for a few seconds, and has asked for them before
        return json.loads(sidecars[0].get("/v1/abs")[1])["experiments"][0]

    eventually(lambda: served()["fleet"] == found[0]["fleet"])
    assert_same(served()["analysis"], expected[0]["analysis"])


@pytest.mark.slow
def test_a_replica_with_no_buckets_is_left_out_and_the_results_say_so(past):
    for folders in (past.whole, *past.parts):
        for log in folders.root.iterdir():
            log.rename(folders.root.parent / "aside")
        folders.declare("variants: {a: {}, b: {}}")
    for number in range(300):
        for folders in (past.whole, past.parts[0]) if number < 200 else past.parts[1:2]:
            write_session(folders, number, 0)
    past.run(0, 1)
    past.drop("agent_ab_analysis_bucket_sum", "ab_exporter_exported_series", instance="1")
    found, expected = named("exp", past.report()), named("exp", past.expected())
    for metric in ("costUsdPerSession", "failureRate", "outcome.rating"):
        assert_same(comparison(found, metric), comparison(expected, metric))
    assert "left out: 50 of 150 in a and 50 of 150 in b" in found["analysis"]["notes"][0]
    assert "leaves out 1 of 2 replicas, which report no sums by user" in found["fleet"]["notes"][0]


@pytest.mark.slow
def test_sums_by_user_leave_out_a_replica_with_another_limit_on_hung_turns(past):
    for folders, seconds in ((past.whole, 3600), (past.parts[0], 3600), (past.parts[1], 60)):
        for log in folders.root.iterdir():
            log.rename(folders.root.parent / "aside")
        folders.declare(f"variants: {{a: {{}}, b: {{}}}}\nhung_turn_seconds: {seconds}")
    for number in range(300):
        for folders in (past.whole, past.parts[0]) if number < 200 else past.parts[1:2]:
            write_session(folders, number, 0)
    past.run(0, 1)
    found = named("exp", experiments("--prometheus", past.serve(), "--config", past.whole.config))
    assert "left out: 50 of 150 in a and 50 of 150 in b" in found["analysis"]["notes"][0]
    assert "leaves out 1 of 2 replicas, which report no sums by user" in found["fleet"]["notes"][1]
