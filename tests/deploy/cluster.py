"""A real kube-apiserver on loopback. It has no nodes, so no pod runs."""

import json
import secrets
import subprocess

from tests.deploy.tools import attempt, find, isolated, succeed
from tests.support.process import eventually, free_port, require

_OPERATOR_KINDS = ("PodMonitor", "ServiceMonitor", "PrometheusRule")


class Cluster:
    def __init__(self, folder, stack):
        self.kubeconfig = folder / "kubeconfig"
        self._folder, self._stack = folder, stack
        self._kubectl, self._env = find("kubectl", "kubernetes"), isolated(folder)
        store, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._start(
            "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peers}",
            "--unsafe-no-fsync",
        )
        port, token, key = free_port(), secrets.token_hex(), folder / "accounts.key"
        succeed(require("openssl"), "genrsa", "-out", key, 2048)
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self._write_kubeconfig(port, token)
        server = self._start(
            "kube-apiserver",
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={port}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/tokens.csv",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=test",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount",
        )

        def is_ready():
            assert server.poll() is None, (folder / "kube-apiserver.log").read_text()
            return attempt(self._kubectl, "get", "--raw=/readyz", env=self._env).returncode == 0

        eventually(is_ready, timeout=120)
        for kind in _OPERATOR_KINDS:
            self.create(_resource_definition(kind))
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")

    def kubectl(self, *arguments, **options):
        return succeed(self._kubectl, *arguments, env=self._env, **options)

    def create(self, manifest, *flags):
        return self.kubectl("create", "-f", "-", *flags, input=json.dumps(manifest))

    def get(self, kinds, namespace):
        return json.loads(self.kubectl("get", kinds, "-n", namespace, "-o", "json").stdout)["items"]

    def restricted_namespace(self):
        name = f"test-{secrets.token_hex(4)}"
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        metadata = {"name": name, "labels": labels}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        return name

    def _start(self, name, *flags):
        with (self._folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen([find(name, "kubernetes"), *flags], stdout=log, stderr=log)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def _write_kubeconfig(self, port, token):
        server = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority": f"{self._folder}/apiserver.crt",
        }
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))


def _resource_definition(kind):
    """Stands in for one of the Prometheus Operator's, and accepts any fields."""
    group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
