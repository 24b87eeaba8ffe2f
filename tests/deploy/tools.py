"""Finds and runs the tools that `.ci/install-deploy-tools` installs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
TOOLS = PROJECT / ".tools"


def missing(what):
    """Skips the test, or fails it in CI."""
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    stop(f"needs {what}; see .ci/install-deploy-tools")


def find(name, folder):
    """The tool in its folder of .tools, or else on PATH."""
    return shutil.which(TOOLS / folder / "bin" / name) or shutil.which(name) or missing(name)


def isolated(home):
    """Variables that keep a tool's caches in `home`, and the tool from the developer's cluster."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "KUBECONFIG": f"{home}/kubeconfig"}


def attempt(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def succeed(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done
