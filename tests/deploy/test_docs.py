"""The manual's examples, given to the tools that they are for."""

import re
import shutil

from tests.deploy.helm import CHART
from tests.deploy.tools import PROJECT, succeed
from tests.support.process import require

KUBERNETES = (PROJECT / "docs" / "kubernetes.md").read_text()
MONITORING = (PROJECT / "docs" / "monitoring.md").read_text()
RULES = CHART / "files" / "alerts.yaml"


def examples(page):
    return re.findall(r"(?s)```yaml\n(.*?)```", page)


def test_helm_accepts_the_values(helm):
    sidecar, standalone = map(helm.render, examples(KUBERNETES))
    assert sidecar.all("PodMonitor")
    assert standalone.pod["affinity"]


def test_prometheus_accepts_the_config(tmp_path):
    static, _ = examples(MONITORING)  # Debian builds Prometheus without Kubernetes discovery
    shutil.copy(RULES, tmp_path)
    (tmp_path / "prometheus.yml").write_text(static)
    succeed(require("promtool"), "check", "config", tmp_path / "prometheus.yml")


def test_each_alert_is_listed_with_its_delay():
    rules = re.findall(r"(?s)alert: (\w+).*?\n +for: (\d+)m", RULES.read_text())
    assert re.findall(r"\| `(Ab\w+)` \|.*\| (\d+) min \|", MONITORING) == rules
