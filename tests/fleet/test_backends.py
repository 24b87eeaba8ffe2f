"""A fleet's results from the backends that teams have, and under the labels that those add."""

import json

import pytest

from exporter.outputs.analysis_metrics import HEARTBEAT
from exporter.outputs.otlp.messages import export_requests, own_resource
from exporter.outputs.self_metrics import all_families
from tests.fleet import managed
from tests.fleet.fleets import assert_same, experiments
from tests.support.otlp import stored_as_it_is
from tests.support.process import eventually, run
from tests.support.victoria import TOKEN, Victoria

pytestmark = pytest.mark.slow


@pytest.fixture
def year(past):
    """One replica stopped a year ago, one on the edge of two searches, and one still runs."""
    past.run(0, days_ago=365)
    past.run(1, days_ago=30)
    past.run(2)
    return past


def test_victoria_metrics_behind_vmauth_with_a_token_in_a_variable(year, monkeypatch):
    url = year.victoria().url
    monkeypatch.setenv("AB_EXPORTER_PROMETHEUS_TOKEN", TOKEN)
    assert_same(experiments("--prometheus", url), year.expected())


def test_a_managed_prometheus_with_a_token_and_a_tenant_in_files(year, tmp_path, cleanup):
    url = managed.managed(year.serve(), cleanup)
    (tmp_path / "token").write_text(f"{managed.TOKEN}\n")
    (tmp_path / "headers").write_text(f"\ufeffX-Scope-OrgID={managed.TENANT}\r\nX-Other=1\r\n")
    files = [f"--prometheus-{name}-file={tmp_path / name}" for name in ("token", "headers")]
    assert_same(experiments("--prometheus", url, *files), year.expected())


def test_a_rotated_token_is_used_at_once_and_a_refused_one_is_never_shown(past, tmp_path, caplog):
    past.run(0, 1, 2)
    rig, file = past.parts[0], tmp_path / "token"
    url = past.victoria().url
    rig.start(prometheus=url, prometheus_token_file=str(file), dev=True)

    def scope():
        rig.now += 6
        answer = rig.client().simulate_get("/v1/abs", host="127.0.0.1", remote_addr="127.0.0.1")
        assert "SECRET" not in answer.text + caplog.text
        return answer.json["scope"]

    assert "cannot read prometheus_token_file" in scope()["problem"]
    file.write_text("SECRET-expired")
    assert "the token (prometheus_token_file" in scope()["problem"]
    file.write_text(TOKEN)
    assert scope()["kind"] == "fleet"
    env = {"AB_EXPORTER_PROMETHEUS_TOKEN": TOKEN, "AB_EXPORTER_PROMETHEUS_HEADERS": "a=SECRET"}
    listed = run("info", "--prometheus", url, "--prometheus-token-file", file, env=env)
    assert url in listed.stdout and "SECRET" not in listed.stdout + listed.stderr


def test_victoria_metrics_scrapes_and_holds_back_its_latest_samples(rig, serve, tmp_path, cleanup):
    rig.log().start().turn()
    served = serve().ready()
    job = {"job_name": "a", "static_configs": [{"targets": [served.url.removeprefix("http://")]}]}
    config = tmp_path / "scrape.yaml"
    config.write_text(json.dumps({"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}))
    flags = f"-promscrape.config={config}", "-search.latencyOffset=3s"
    server = Victoria(tmp_path / "victoria", cleanup, *flags)
    between_scrapes = f"time() - {HEARTBEAT} > 0.06"
    eventually(lambda: server.flush() or server.query(between_scrapes))
    found = experiments("--prometheus", server.direct)
    assert_same(found, experiments("--state-root", rig.root))


def test_otlp_stored_as_it_is_tells_namespaces_apart(past, monkeypatch):
    past.run(0, 1, 2)
    past.samples.clear()
    for rig, namespace in zip(past.parts, ("prod", "prod", "staging"), strict=True):
        monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", f"service.namespace={namespace}")
        families = all_families(rig.sidecar.published())
        for request in export_requests(families, own_resource(), rig.now):
            past.samples += stored_as_it_is(request)
    for labels, *_ in past.samples:  # the first replica has a namesake in staging
        if labels.get("sidecar") and labels["service.namespace"] == "staging":
            labels["sidecar"] = next(s["sidecar"] for s, *_ in past.samples if "sidecar" in s)
    url = past.victoria().direct
    assert_same(experiments("--prometheus", url), past.expected())
    (picked, _) = experiments("--prometheus", f"{url}#service.namespace=prod")
    assert picked["fleet"]["replicas"] == 2


@pytest.mark.parametrize("honor_labels", [False, True])
def test_a_pods_labels_are_not_taken_for_ours(past, honor_labels):
    names = "name", "experiment", "agent", "ledger", "sidecar", "metrics", "since", "label", "term"
    target = dict.fromkeys((*names, "variant", "family"), "pod")
    like_ours = {"experiment": "exp", "variant": "b", "name": "score"}
    past.run(0, target=target, honor_labels=honor_labels)
    past.run(1, target=target | like_ours, honor_labels=honor_labels)
    past.run(2)
    assert_same(past.report(), past.expected())
