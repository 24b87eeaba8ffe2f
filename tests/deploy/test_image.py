"""The image, built on a base of our own so that no image registry is needed."""

import json
import os
import re
import signal
import ssl
import tomllib
from contextlib import suppress

import pytest
from packaging.requirements import Requirement

from tests.deploy.pod import Pod
from tests.deploy.tools import PROJECT, TOOLS, missing, succeed
from tests.support.logs import Log
from tests.support.process import Served, require

BASE = TOOLS / "base.tar"


def test_the_pins_satisfy_the_projects_requirements():
    pins = dict(re.findall(r"(?m)^(\S+)==(\S+)", (PROJECT / "requirements-image.txt").read_text()))
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    for wanted in map(Requirement, project["dependencies"]):
        pin = pins.get(re.sub(r"[._]", "-", wanted.name.lower()))
        assert pin and pin in wanted.specifier, "run the command atop requirements-image.txt"


@pytest.fixture
def buildah(tmp_path, monkeypatch):
    """The command, with a store of its own that holds the image `base`."""
    storage = (f"--root={tmp_path}/images", f"--runroot={tmp_path}/run", "--storage-driver=vfs")
    buildah = [require("buildah"), *storage]
    if not BASE.exists() or os.geteuid() != 0:
        missing(f"root, and {BASE.relative_to(PROJECT)}")
    monkeypatch.setenv("BUILDAH_ISOLATION", "chroot")
    succeed(*buildah, "from", "--name=base", "scratch")
    succeed(*buildah, "add", "base", BASE, "/")
    # So that pip trusts what this machine trusts.
    trusted = os.path.realpath(ssl.get_default_verify_paths().cafile)
    succeed(*buildah, "copy", "base", trusted, "/etc/trusted.pem")
    variables = ("--env=PIP_CERT=/etc/trusted.pem", "--env=PATH=/usr/sbin:/usr/bin")
    succeed(*buildah, "config", *variables, "base")
    succeed(*buildah, "commit", "--rm", "base", "base")
    yield buildah
    succeed(*buildah, "rmi", "--all", "--force")


def test_the_image_serves_a_state_root_as_its_own_user(helm, buildah, tmp_path, cleanup):
    succeed(*buildah, "build", "--pull-never", "--build-arg=BASE_IMAGE=base", "-t", "ours", PROJECT)
    succeed(*buildah, "from", "--pull-never", "--name=ours", "ours")
    assert succeed(*buildah, "run", "ours", "id", "-u").stdout == "10001\n"
    config = json.loads(succeed(*buildah, "inspect", "ours").stdout)["OCIv1"]["config"]
    # Now the user can write to its volumes alone, as under readOnlyRootFilesystem.
    succeed(*buildah, "run", "--user=0", "ours", "chmod", "755", "/tmp", "/var/tmp")

    values = "agent: {image: mine}\nexperiments: {exp: {control: a, variants: {a: {}, b: {}}}}"
    pod = Pod(helm.render(values), tmp_path / "pod")
    log = Log(pod.volume("state")).start().turn(tools=2)
    log.path.chmod(0o600)
    for path in (log.path, pod.volume("ab-ledger")):
        os.chown(path, 10001, 10001)
    (pod.volume("ab-settings") / "ab").mkdir()  # the kubelet makes a nested mount's folder
    container = pod.manifests.container()
    flags = [f"--env={name}={value}" for name, value in pod.env(container).items()]
    flags += (
        f"--volume={folder}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}"
        for mount, folder in pod.mounts(container)
    )
    command = [*buildah, "run", *flags, "ours", *config["Entrypoint"]]  # which `run` ignores
    served = Served(*container["args"], command=command, start_new_session=True)
    cleanup.callback(_end_group, served.process)

    assert served.ready().scrape()("variant_info", variant="b") == 1  # known only from the config
    log.turn()
    assert served.shows("turns_total", 2)("tool_calls_total") == 3
    assert {path.stat().st_uid for path in pod.volume("ab-ledger").iterdir()} == {10001}


def _end_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
