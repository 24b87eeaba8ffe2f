"""The image, built on a base of our own so that no image registry is needed."""

import os
import re
import signal
import ssl
import tomllib
from contextlib import suppress

import pytest
from packaging.requirements import Requirement

from tests.deploy.pod import Pod
from tests.deploy.tools import PROJECT, TOOLS, succeed
from tests.support.logs import Log
from tests.support.process import Served, require


def test_the_pins_satisfy_the_projects_requirements():
    pins = dict(re.findall(r"(?m)^(\S+)==(\S+)", (PROJECT / "requirements-image.txt").read_text()))
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    for wanted in map(Requirement, project["dependencies"]):
        pin = pins.get(re.sub(r"[._]", "-", wanted.name.lower()))
        assert pin and pin in wanted.specifier, "run the command atop requirements-image.txt"


@pytest.mark.skipif(not os.environ.get("CI"), reason="slow, and needs root; set CI=true to run it")
def test_the_image_serves_a_state_root_as_its_own_user(helm, tmp_path, cleanup, monkeypatch):
    monkeypatch.setenv("BUILDAH_ISOLATION", "chroot")
    storage = (f"--root={tmp_path}/images", f"--runroot={tmp_path}/run", "--storage-driver=vfs")
    buildah = [require("buildah"), *storage]
    cleanup.callback(succeed, *buildah, "rmi", "--all", "--force")
    _make_base(buildah, tmp_path)
    succeed(*buildah, "build", "--pull-never", "--build-arg=BASE_IMAGE=base", "-t", "ours", PROJECT)
    succeed(*buildah, "from", "--pull-never", "--name=ours", "ours")
    assert succeed(*buildah, "run", "ours", "id", "-u").stdout == "10001\n"

    pod = Pod(helm.render(), tmp_path / "pod")
    log = Log(pod.volume("state")).start({"simulated": "control"}).turn(tools=2)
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
    command = [*buildah, "run", *flags, "ours", "ab-exporter"]  # `run` ignores the entrypoint
    served = Served(*container["args"], command=command, start_new_session=True)
    cleanup.callback(_end_group, served.process)

    assert served.ready().scrape()("variant_info", label="Simulated baseline") == 1
    log.turn()
    assert served.shows("turns_total", 2)("tool_calls_total") == 3
    assert {path.stat().st_uid for path in pod.volume("ab-ledger").iterdir()} == {10001}


def _make_base(buildah, folder):
    archive = TOOLS / "base.tar"
    if not archive.exists():
        packages, root = "--include=python3,python3-venv", folder / "debian"
        succeed(require("debootstrap"), "--variant=minbase", packages, "bookworm", root)
        TOOLS.mkdir(exist_ok=True)
        succeed("tar", "-C", root, "-cf", partial := archive.with_suffix(".partial"), ".")
        partial.replace(archive)
    succeed(*buildah, "from", "--name=base", "scratch")
    succeed(*buildah, "add", "base", archive, "/")
    # So that pip trusts what this machine trusts.
    trusted = os.path.realpath(ssl.get_default_verify_paths().cafile)
    succeed(*buildah, "copy", "base", trusted, "/etc/trusted.pem")
    variables = ("--env=PIP_CERT=/etc/trusted.pem", "--env=PATH=/usr/sbin:/usr/bin")
    succeed(*buildah, "config", *variables, "base")
    succeed(*buildah, "commit", "--rm", "base", "base")


def _end_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
