"""Real sidecars, scraped by a real Prometheus."""

import json
import time
from unittest.mock import ANY

from tests.fleet.fleets import Fleet, assert_same, experiments
from tests.support.process import Served, free_port


def test_a_fleet_equals_one_report_after_one_replica_stops_and_one_moves(
    tmp_path, cleanup, prometheus
):
    ports = [free_port() for _ in range(4)]
    server, fleet = prometheus(*ports), Fleet(tmp_path)

    def start(part, port):
        folders = fleet.parts[part]
        paths = "--state-root", folders.root, "--config", folders.config, "--data-dir", folders.data
        served = Served("serve", *paths, "--prometheus", server.url, port=port)
        cleanup.callback(served.kill)
        return served

    def scraped(*sidecars):
        for sidecar in sidecars:
            sidecar.ready()
        fresh = f"count(ab_exporter_heartbeat_timestamp_seconds > {time.time()})"
        server.sees(fresh, len(sidecars))
        return experiments("--prometheus", server.url)

    stopped, moved, steady = (start(part, ports[part]) for part in range(3))
    expected = fleet.expected()
    assert "higher cost per session" in expected[0]["analysis"]["conclusion"]
    assert_same(scraped(stopped, moved, steady), expected)

    stopped.stop()
    moved.stop()
    fleet.write(1000, 1, day=91)
    found, expected = scraped(start(1, ports[3]), steady), fleet.expected()
    assert_same(found, expected)
    assert found[0]["fleet"] == {"replicas": 3, "notes": [], "silent": []}

    answer = json.loads(steady.get("/v1/abs")[1])
    assert answer["scope"] == {
        "kind": "fleet",
        "problem": None,
        "asOf": ANY,
        "stale": False,
        "missing": [],
    }
    assert_same(answer["experiments"][0]["analysis"], expected[0]["analysis"])
