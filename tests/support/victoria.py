"""A real VictoriaMetrics on loopback, behind a real vmauth that asks for a bearer token."""

import json
import subprocess
from urllib.parse import urlencode

from tests.support.process import eventually, fetch, free_port, require

TOKEN = "SECRET-token"


class Victoria:
    """`url` needs the token, and `direct` does not."""

    def __init__(self, folder, cleanup, *flags):
        folder.mkdir()
        self._cleanup = cleanup
        storage = f"-storageDataPath={folder}/data", "-retentionPeriod=2y"
        self.direct = self._start("victoria-metrics", *storage, *flags)
        users = [{"bearer_token": TOKEN, "url_prefix": self.direct}]
        (folder / "users.yaml").write_text(json.dumps({"users": users}))
        self.url = self._start("vmauth", f"-auth.config={folder}/users.yaml")

    def load(self, samples):
        """Takes each sample's labels, value and time."""
        lines = (
            json.dumps({"metric": labels, "values": [value], "timestamps": [round(at * 1000)]})
            for labels, value, at in samples
        )
        assert fetch(f"{self.direct}/api/v1/import", "\n".join(lines).encode())[0] == 204
        self.flush()

    def query(self, expression, at=""):
        asked = urlencode({"query": expression, "time": at})
        status, body, _ = fetch(f"{self.direct}/api/v1/query?{asked}")
        assert status == 200, body
        return json.loads(body)["data"]["result"]

    def flush(self):
        assert fetch(f"{self.direct}/internal/force_flush")[0] == 200

    def _start(self, tool, *flags):
        address = f"127.0.0.1:{free_port()}"
        command = [require(tool), f"-httpListenAddr={address}", *flags]
        process = self._cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        self._cleanup.callback(process.kill)
        eventually(lambda: fetch(f"http://{address}/health")[0] == 200)
        return f"http://{address}"
