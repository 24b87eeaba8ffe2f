"""The real program, run with a rendered container's arguments, variables and files."""

import json
import queue
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from tests.deploy.helm import SCENARIOS
from tests.deploy.pod import NAME, Pod
from tests.support.logs import Log
from tests.support.process import COMMAND, ENVIRONMENT, Served, eventually, run

SECRETS = {
    "ab-token": {"token": "a-token-that-sees-everything"},
    "ab-tokens": {"tokens.yaml": "team: {token: a-token-for-one-principal}"},
    "otlp-headers": {"headers": "x-api-key=hush"},
}
NO_COLLECTOR = ("--set", "otlp.endpoint=")


@pytest.fixture
def start(cleanup):
    def start(pod):
        arguments, env = pod.outside_a_container()
        served = Served(*arguments, env=env)
        cleanup.callback(served.kill)
        return served.ready()

    return start


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_scenarios_config_is_valid(helm, tmp_path, scenario):
    manifests = helm.scenario(scenario, *NO_COLLECTOR)
    _, env = Pod(manifests, tmp_path, SECRETS).outside_a_container()
    listed = run("info", "--json", env=env)
    assert listed.stderr == ""
    files = manifests.all("ConfigMap")["r-ab-exporter-experiments"]["data"]
    assert len(json.loads(listed.stdout)["abs"]) == len(files)


def test_it_serves_the_right_totals_and_follows_an_upgrade(helm, tmp_path, start):
    pod = Pod(helm.scenario("agent"), tmp_path, SECRETS)
    arms = {"concise-weather": "short", "reasoning": "on"}
    log = Log(pod.volume("state")).start(arms).turn(tools=3, errors=1).turn(status="error")
    served = start(pod)
    scrape = served.scrape()
    assert scrape("turns_total", variant="short") == 2
    assert scrape("turn_failures_total", variant="short") == 1
    assert scrape("cost_usd_total", variant="short") == 0.25
    assert scrape("turns_total", variant="stable") == 0
    assert scrape("custom_total", variant="short") == 4
    assert scrape("custom_total", variant="on") == 1
    assert (scrape.dropped(), scrape.errors()) == ({}, {})

    relabel = "experiments.concise-weather.variants.short.label=Terse"
    pod.update(helm.scenario("agent", "--set", relabel))
    served.shows("variant_info", 1, label="Terse")

    log.turn()
    served.process.terminate()
    served.logged("for a last scrape")
    assert served.scrape()("turns_total", variant="short") == 3
    assert served.process.wait(30) == 0


def test_a_root_may_be_a_folder_of_the_volume(helm, tmp_path, start):
    pod = Pod(helm.scenario("shared-root"), tmp_path)
    Log(pod.volume("state") / "agents" / "weather").start().turn()
    assert start(pod).scrape()("turns_total") == 1


def test_the_default_install_counts_its_simulated_agent(helm, tmp_path, start, cleanup):
    pod = Pod(helm.render(), tmp_path)
    served = start(pod)
    arguments, env = pod.outside_a_container("agent")
    agent = cleanup.enter_context(subprocess.Popen([*COMMAND, *arguments], env=ENVIRONMENT | env))
    cleanup.callback(agent.kill)
    eventually(lambda: served.scrape()("sessions_total", experiment="simulated"))


def test_otlp_has_the_pods_name_and_the_secrets_headers(helm, tmp_path, start, cleanup):
    received = queue.Queue()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.put((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    collector = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Collector))
    threading.Thread(target=collector.serve_forever, args=[0.01], daemon=True).start()
    cleanup.callback(collector.shutdown)
    endpoint = f"otlp.endpoint=http://127.0.0.1:{collector.server_port}"
    start(Pod(helm.scenario("otlp", "--set", endpoint, "-n", "prod"), tmp_path, SECRETS)).stop()

    headers, body = received.get(timeout=30)
    (metrics,) = ExportMetricsServiceRequest.FromString(body).resource_metrics
    resource = {a.key: a.value.string_value for a in metrics.resource.attributes}
    assert (resource["service.namespace"], resource["service.instance.id"]) == ("prod", NAME)
    assert headers["x-api-key"] == "hush"
