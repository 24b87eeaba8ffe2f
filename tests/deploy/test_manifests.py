"""What the rendered objects promise."""

import json

import pytest
from ruamel.yaml import YAML

from exporter import __version__
from tests.deploy.helm import CHART

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def mounts(container):
    return {mount["name"]: mount for mount in container["volumeMounts"]}


def env(container):
    return {variable["name"]: variable for variable in container["env"]}


@pytest.mark.parametrize("scenario", ["simulated", "agent", "otlp", "openhands", "example"])
def test_a_sidecar_cannot_harm_its_agent(helm, scenario):
    is_example = scenario == "example"
    manifests = helm.render(chart=helm.example()) if is_example else helm.scenario(scenario)
    ours, agent = manifests.container(), manifests.container("agent")
    assert "--stay-up" in ours["args"]
    assert not [key for key in ours if key.endswith("Probe")]
    writable = [name for name, mount in mounts(ours).items() if not mount.get("readOnly")]
    assert writable == ["ab-ledger"]
    assert "ab-ledger" not in mounts(agent)
    assert agent["volumeMounts"][0]["name"] in mounts(ours)
    assert ours["securityContext"]["readOnlyRootFilesystem"]
    assert ours["securityContext"]["runAsUser"] == manifests.pod["securityContext"]["runAsUser"]
    assert manifests.pod["automountServiceAccountToken"] is False
    assert "ab-ledger" in [claim["metadata"]["name"] for claim in manifests.claims]


def test_the_sidecar_is_native_unless_told_otherwise(helm):
    (native,) = helm.render().pod["initContainers"]
    assert native["restartPolicy"] == "Always"
    old = helm.scenario("otlp", "--kube-version=1.28.9")
    assert [container["name"] for container in old.pod["containers"]] == ["agent", "ab-exporter"]
    assert "restartPolicy" not in old.container()
    assert "initContainers" not in old.pod


def test_standalone_joins_the_agents_node_and_keeps_other_affinity(helm):
    mine = {"topologyKey": "zone", "labelSelector": {}}
    affinity = {"podAffinity": {REQUIRED: [mine]}, "nodeAffinity": {}}
    manifests = helm.scenario("standalone", "--set-json", f"affinity={json.dumps(affinity)}")
    beside = {
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"app.kubernetes.io/name": "weather-agent"}},
    }
    assert manifests.pod["affinity"] == affinity | {"podAffinity": {REQUIRED: [mine, beside]}}
    assert manifests.pod["containers"] == [manifests.container()]
    claim = {"claimName": "weather-agent-state", "readOnly": True}
    assert {"name": "state", "persistentVolumeClaim": claim} in manifests.pod["volumes"]
    assert "affinity" not in helm.scenario("shared-root").pod


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("{runAsUser: 1000680000}", (1000680000, 1000680000, 1000680000)),
        ("{runAsUser: 1000, runAsGroup: 0, fsGroup: 7}", (1000, 0, 7)),
        ("{runAsUser: null}", (None, None, None)),  # OpenShift chooses them
    ],
)
def test_the_groups_follow_the_uid_unless_set(each_helm, given, expected):
    manifests = each_helm.render(f"podSecurityContext: {given}")
    pod, ours = manifests.pod["securityContext"], manifests.container()["securityContext"]
    assert tuple(map(pod.get, ("runAsUser", "runAsGroup", "fsGroup"))) == expected
    assert ours.get("runAsGroup") == pod.get("runAsGroup")


def test_the_ledger_has_the_states_storage_class_unless_set(helm):
    def classes(values):
        return [claim["spec"]["storageClassName"] for claim in helm.render(values).claims]

    assert classes("state: {storageClass: a}") == ["a", "a"]
    assert classes("state: {storageClass: a}\nledger: {storageClass: b}") == ["b", "a"]


def test_the_agent_can_find_the_exporter_and_its_token(helm):
    manifests = helm.scenario("agent", "--set", "exporter.port=9999")
    agent, ours = env(manifests.container("agent")), env(manifests.container())
    assert agent["AB_EXPORTER_URL"]["value"] == "http://127.0.0.1:9999"
    assert ours["AB_EXPORTER_LISTEN"]["value"] == "0.0.0.0:9999"
    assert agent["AB_EXPORTER_TOKEN"] == ours["AB_EXPORTER_TOKEN"]
    assert ours["AB_EXPORTER_TOKEN"]["valueFrom"]["secretKeyRef"]["optional"]


def test_a_users_variable_replaces_the_charts(helm):
    mine = {"name": "AB_EXPORTER_TOKEN", "value": "{{ mine }}"}
    manifests = helm.scenario("agent", "--set-json", f"agent.env=[{json.dumps(mine)}]")
    assert [v for v in manifests.container("agent")["env"] if v["name"] == mine["name"]] == [mine]


@pytest.mark.parametrize("via", ["annotations", "podMonitor", "serviceMonitor", "none"])
def test_there_is_one_way_to_the_exporter(helm, via):
    manifests = helm.scenario("agent", "--set", f"scrape.via={via}")
    pod, (port,) = manifests.template["metadata"], manifests.container()["ports"]
    ways = []
    if pod["annotations"].get("prometheus.io/scrape") == "true":
        assert pod["annotations"]["prometheus.io/port"] == str(port["containerPort"])
        ways.append("annotations")
    for monitor in manifests.all("PodMonitor").values():
        assert monitor["spec"]["selector"]["matchLabels"].items() <= pod["labels"].items()
        assert [e["port"] for e in monitor["spec"]["podMetricsEndpoints"]] == [port["name"]]
        ways.append("podMonitor")
    for monitor in manifests.all("ServiceMonitor").values():
        wanted, (endpoint,) = monitor["spec"]["selector"], monitor["spec"]["endpoints"]
        for service in manifests.all("Service").values():
            if wanted["matchLabels"].items() <= service["metadata"]["labels"].items():
                spec = service["spec"]
                assert spec["publishNotReadyAddresses"]
                assert spec["selector"].items() <= pod["labels"].items()
                assert spec["ports"] == [{"name": endpoint["port"], "port": port["containerPort"]}]
                ways.append("serviceMonitor")
    assert ways == ([] if via == "none" else [via])


def test_the_network_policy_guards_the_exporter_and_leaves_the_agent_open(helm):
    ours, agents = helm.scenario("agent").one("NetworkPolicy")["spec"]["ingress"]
    assert ours["ports"] == [{"port": 19464}]
    assert ours["from"]
    assert agents == {"ports": [{"port": 3000, "protocol": "TCP"}]}


def test_the_dashboard_and_the_rules_pass_through_unchanged(helm):
    manifests, files = helm.scenario("simulated"), CHART / "files"
    (text,) = manifests.all("ConfigMap")["r-ab-exporter-dashboard"]["data"].values()
    assert json.loads(text) == json.loads((files / "dashboard.json").read_text())
    assert manifests.one("PrometheusRule")["spec"] == YAML(typ="safe").load(files / "alerts.yaml")


def test_the_default_image_is_this_version(helm):
    assert helm.render().container()["image"] == f"ab-exporter:{__version__}"
    assert YAML().load(CHART / "Chart.yaml")["version"] == __version__
