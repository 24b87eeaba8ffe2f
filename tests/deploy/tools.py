"""Finds and runs the tools that `.ci/install-deploy-tools` installs."""

import shutil
import subprocess
from pathlib import Path

from tests.support.process import require

PROJECT = Path(__file__).parents[2]
TOOLS = PROJECT / ".tools"


def find(name, folder):
    """The tool in its folder of .tools, or else on PATH."""
    return shutil.which(TOOLS / folder / "bin" / name) or require(name)


def attempt(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def succeed(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done
