"""Renders the chart with a real Helm."""

import shutil

from ruamel.yaml import YAML

from tests.deploy.tools import PROJECT, attempt, find, isolated, missing, succeed

CHART = PROJECT / "helm" / "ab-exporter"
SCENARIOS = {p.name.removesuffix("-values.yaml"): p for p in sorted((CHART / "ci").iterdir())}


class Helm:
    def __init__(self, major, home):
        self.path = find("helm", f"helm{major}")
        self._home, self._env = home, isolated(home)
        if not self("version", "--short").stdout.startswith(f"v{major}."):
            missing(f"Helm {major}")

    def __call__(self, *arguments, values=None):
        return succeed(self.path, *arguments, input=values, env=self._env)

    def render(self, values="", *flags, chart=CHART):
        """`values` is the text of a values file."""
        return Manifests(self("template", "r", chart, "-f", "-", *flags, values=values).stdout)

    def scenario(self, name, *flags):
        return self.render(SCENARIOS[name].read_text(), *flags)

    def refusal(self, values, *flags):
        command = (self.path, "template", "r", CHART, "-f", "-", *flags)
        done = attempt(*command, input=values, env=self._env)
        assert done.returncode, "the values were accepted"
        return done.stderr

    def example(self):
        """A copy of the example chart, with its dependency built."""
        copy = self._home / "charts"
        if not copy.exists():
            shutil.copytree(CHART.parent, copy)
            self("dependency", "update", copy / "example")
        return copy / "example"


class Manifests:
    def __init__(self, text):
        self.objects = [o for o in YAML(typ="safe").load_all(text) if o]

    def all(self, kind):
        return {o["metadata"]["name"]: o for o in self.objects if o["kind"] == kind}

    def one(self, kind):
        (only,) = self.all(kind).values()
        return only

    @property
    def template(self):
        return self.one("StatefulSet")["spec"]["template"]

    @property
    def pod(self):
        return self.template["spec"]

    @property
    def claims(self):
        return self.one("StatefulSet")["spec"]["volumeClaimTemplates"]

    def container(self, name="ab-exporter"):
        (only,) = (
            container
            for container in self.pod.get("initContainers", []) + self.pod["containers"]
            if container["name"] == name
        )
        return only
