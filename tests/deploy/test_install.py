"""The chart against a real API server, with both major versions of Helm."""

import json

import pytest

from tests.deploy.helm import CHART, SCENARIOS

KINDS = (
    "statefulsets,services,configmaps,networkpolicies,podmonitors,servicemonitors,prometheusrules"
)
NEW_CONFIG = {
    "experiments": {"added": {"control": "a", "variants": {"a": {}, "b": {}}}},
    "settings": {"max_arms": 9},
}


@pytest.fixture
def release(each_helm, cluster):
    """Runs a Helm command on one release, in a namespace that allows only restricted pods."""

    def command(verb, *arguments, values=None):
        where = ("--kubeconfig", cluster.kubeconfig, "--namespace", command.namespace)
        more = ("-f", "-") if values else ()
        return each_helm(verb, "r", *arguments, *where, *more, values=json.dumps(values))

    command.namespace = cluster.restricted_namespace()
    return command


@pytest.mark.parametrize("scenario", [None, *SCENARIOS])
def test_lint_finds_nothing(each_helm, scenario):
    values = ("-f", SCENARIOS[scenario]) if scenario else ()
    linted = each_helm("lint", "--strict", CHART, *values)
    assert "fail" not in linted.stderr.lower()  # lint only logs a template's refusal


@pytest.mark.parametrize("scenario", [*SCENARIOS, "example"])
def test_it_installs_upgrades_and_uninstalls(each_helm, cluster, release, scenario):
    is_example = scenario == "example"
    chart = (each_helm.example(),) if is_example else (CHART, "-f", SCENARIOS[scenario])

    def upgrade(values):
        done = release("upgrade", *chart, values={"ab-exporter": values} if is_example else values)
        assert done.stderr == ""
        (workload,) = cluster.get("statefulsets", release.namespace)
        return workload

    assert release("install", *chart).stderr == ""
    workload = upgrade(NEW_CONFIG)
    assert workload["metadata"]["generation"] == 1, "a new config would restart the agent"
    assert any("added.yaml" in c.get("data", ()) for c in cluster.get("cm", release.namespace))

    # Only a pod has its mounts checked, and is refused outright for its security context.
    admitted = cluster.create(_pod_of(workload), "--dry-run=server", "-n", release.namespace)
    assert admitted.stderr == ""

    assert upgrade({"image": {"tag": "next"}})["metadata"]["generation"] == 2
    release("uninstall")
    assert cluster.get(KINDS, release.namespace) == []


def test_a_new_volume_size_needs_the_statefulset_deleted_first(cluster, release):
    larger = {"state": {"size": "50Gi"}}
    release("install", CHART)
    with pytest.raises(AssertionError, match="Forbidden"):
        release("upgrade", CHART, values=larger)
    # Not --cascade=orphan as in the manual, which waits for a controller that does not run here.
    cluster.kubectl("delete", "statefulset", "r-ab-exporter", "-n", release.namespace)
    release("upgrade", CHART, values=larger)
    assert "50Gi" in json.dumps(cluster.get("statefulsets", release.namespace))


def test_a_pod_security_warning_would_be_seen(release):
    values = {"exporter": {"securityContext": {"allowPrivilegeEscalation": True}}}
    assert "PodSecurity" in release("install", CHART, values=values).stderr


def test_the_notes_say_so_until_a_real_agent_replaces_the_simulated_one(release):
    assert "SIMULATED" in release("install", CHART).stdout
    assert "SIMULATED" not in release("upgrade", CHART, "--set", "agent.image=mine").stdout


def test_the_tools_write_nothing_to_the_working_folder(cluster, release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    release("install", CHART)
    assert cluster.get("statefulsets", release.namespace)
    assert list(tmp_path.iterdir()) == []


def _pod_of(workload):
    spec = workload["spec"]["template"]["spec"]
    names = [
        claim["metadata"]["name"] for claim in workload["spec"].get("volumeClaimTemplates", [])
    ]
    claims = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
    spec = spec | {"volumes": spec["volumes"] + claims}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "r-0"}, "spec": spec}
