"""The real command, in a process of its own."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from tests.support.scrape import Scrape

COMMAND = [sys.executable, "-m", "exporter"]
ENVIRONMENT = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "AB_EXPORTER_"))}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def require(tool):
    """The tool's path. Without it, the test skips, or fails in CI."""
    if path := shutil.which(tool):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, timeout=30):
    """Waits for another process or thread, and returns the first true result."""
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


def fetch(url, data=None, headers=None):
    """The status, the body and the headers. The status is 0 if nothing answers."""
    try:
        with _DIRECT.open(urllib.request.Request(url, data, headers or {}), timeout=20) as answer:
            return answer.status, answer.read(), answer.headers
    except urllib.error.HTTPError as answer:
        with answer:
            return answer.status, answer.read(), answer.headers
    except OSError:
        return 0, b"", {}


def run(*arguments, env=None, **options):
    command = [*COMMAND, *map(str, arguments)]
    environment = ENVIRONMENT | (env or {})
    return subprocess.run(command, capture_output=True, text=True, env=environment, **options)


class Served:
    """A running command that listens on loopback."""

    def __init__(self, *arguments, port=0, env=None, command=COMMAND, **options):
        self._output = tempfile.NamedTemporaryFile(prefix="ab-exporter-log-")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, *map(str, arguments), "--listen", f"127.0.0.1:{port}"],
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env=ENVIRONMENT | (env or {}),
            **options,
        )

    @property
    def output(self):
        return Path(self._output.name).read_text()

    @property
    def url(self):
        return self.logged(r"listening on (\S+)")[1]

    def logged(self, pattern):
        def found():
            has_ended = self.process.poll() is not None
            match = re.search(pattern, self.output)
            assert match or not has_ended, self.output
            return match

        return eventually(found)

    def get(self, path, data=None, headers=None):
        return fetch(self.url + path, data, headers)

    def ready(self):
        self.logged("ready: ")
        return self

    def scrape(self):
        status, body, _ = self.get("/metrics")
        assert status == 200, self.output
        return Scrape(body.decode())

    def shows(self, name, value, /, **labels):
        """Waits for a series to have this value, and returns that scrape."""
        return eventually(lambda: (s := self.scrape())(name, **labels) == value and s)

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()
