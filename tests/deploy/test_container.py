"""The real program, run with a rendered container's arguments, variables and files."""

import json
import queue
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from exporter.config.settings import Settings
from exporter.fleet.credentials import prometheus_headers
from tests.deploy.helm import SCENARIOS
from tests.deploy.pod import NAME, Pod
from tests.sources.openhands.conversation import Conversation
from tests.support import spans
from tests.support.logs import Log
from tests.support.process import COMMAND, ENVIRONMENT, Served, eventually, run

SECRETS = {
    "ab-token": {"token": "a-token-that-sees-everything"},
    "ab-tokens": {"tokens.yaml": "team: {token: a-token-for-one-principal}"},
    "mimir": {"token": "hush", "headers": "X-Scope-OrgID=team"},
    "openhands": {"session-api-key": "hush"},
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


def test_the_agents_variables_lead_its_traces_to_the_exporter(helm, tmp_path, start):
    pod = Pod(manifests := helm.scenario("traces"), tmp_path, SECRETS)
    assert [claim["metadata"]["name"] for claim in manifests.claims] == ["ab-ledger"]
    served, env = start(pod), pod.env(manifests.container("agent"))
    path = env["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"].removeprefix(env["AB_EXPORTER_URL"])
    headers = dict([env["OTEL_EXPORTER_OTLP_TRACES_HEADERS"].split("=")])
    flag = spans.flag("small", key="small-model")
    body = spans.as_json(spans.trace(spans.agent(spans.model(name="my-finetune"), events=[flag])))
    assert served.get(path, body, headers | {"Content-Type": "application/json"})[0] == 200
    served.shows("cost_usd_total", 0.0042, variant="small")


def test_standalone_needs_no_claim_and_no_node_for_traces(helm):
    pod = helm.scenario("traces", "--set", "mode=standalone,agent.image=").pod
    assert "affinity" not in pod
    assert "state" not in [mount["name"] for mount in pod["containers"][0]["volumeMounts"]]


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


def test_the_secrets_for_prometheus_are_found(helm, tmp_path):
    _, env = Pod(helm.scenario("otlp", *NO_COLLECTOR), tmp_path, SECRETS).outside_a_container()
    settings = json.loads(run("info", "--json", env=env).stdout)["settings"]
    headers = prometheus_headers(Settings(**settings))
    assert headers == {"authorization": "Bearer hush", "x-scope-orgid": "team"}


def test_a_root_may_be_a_folder_of_the_volume(helm, tmp_path, start):
    pod = Pod(helm.scenario("shared-root"), tmp_path)
    Log(pod.volume("state") / "agents" / "weather").start().turn()
    assert start(pod).scrape()("turns_total") == 1


def test_the_secrets_tokens_enroll_sessions_and_see_their_own(helm, tmp_path, start):
    pod = Pod(helm.scenario("agent"), tmp_path, SECRETS)
    served = start(pod)
    agents = pod.env(pod.manifests.container("agent"))["AB_EXPORTER_TOKEN"]
    teams = "a-token-for-one-principal"

    def call(path, token, body=None):
        status, answer, _ = served.get(path, body, {"Authorization": f"Bearer {token}"})
        assert status == 200, answer
        return json.loads(answer)

    def sees(token):
        return {session["sessionId"] for session in call("/v1/abs", token)["sessions"]}

    for session, token in (("agents", agents), ("teams", teams)):
        call("/v1/enrollments", token, json.dumps({"sessionId": session}).encode())
    eventually(lambda: sees(agents) == {"agents", "teams"})
    assert sees(teams) == {"teams"}
    assert served.get("/v1/enrollments", b'{"sessionId": "anyones"}')[0] == 401


def test_the_openhands_scenario_counts_what_its_server_writes(helm, tmp_path, start):
    pod = Pod(helm.scenario("openhands"), tmp_path, SECRETS)
    served = start(pod)  # before the server has made its folder, as in a new pod
    _, env = pod.outside_a_container("agent")
    tags = {"experimentid": "review-plugin", "variant": "next"}
    Conversation(Path(env["OH_CONVERSATIONS_PATH"])).run(end="error").tag(tags)

    scrape = served.shows("turn_failures_total", 1, variant="next")
    assert scrape("tool_calls_total", variant="next") == 1
    assert scrape("variant_share", variant="next") == 0.2


def test_the_simulated_agent_is_counted_until_a_real_one_comes(helm, tmp_path, start, cleanup):
    pod = Pod(helm.render(), tmp_path)
    served = start(pod)
    arguments, env = pod.outside_a_container("agent")
    agent = cleanup.enter_context(subprocess.Popen([*COMMAND, *arguments], env=ENVIRONMENT | env))
    cleanup.callback(agent.kill)
    eventually(lambda: served.scrape()("sessions_total", experiment="simulated"))
    agent.terminate()
    assert agent.wait(30) == 0
    served.kill()

    upgraded = Pod(helm.render("agent: {image: mine}"), tmp_path)
    assert upgraded.manifests.claims == pod.manifests.claims  # an upgrade may not change them
    Log(upgraded.volume("state")).start()
    assert start(upgraded).scrape()("sessions_total") == 1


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
