"""A real Prometheus on loopback."""

import json
import subprocess
from urllib.parse import urlencode

from tests.support.process import eventually, fetch, free_port, require


class Prometheus:
    def __init__(self, folder, ports):
        folder.mkdir()
        self.url = f"http://127.0.0.1:{free_port()}"
        targets = [f"127.0.0.1:{port}" for port in ports]
        job = {"job_name": "ab-exporter", "static_configs": [{"targets": targets}]}
        config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
        (folder / "config.yaml").write_text(json.dumps(config))
        self._process = subprocess.Popen(
            [
                require("prometheus"),
                f"--config.file={folder}/config.yaml",
                f"--storage.tsdb.path={folder}/data",
                f"--web.listen-address={self.url.removeprefix('http://')}",
                "--scrape.discovery-reload-interval=100ms",
            ],
            stderr=subprocess.DEVNULL,
        )
        eventually(lambda: fetch(f"{self.url}/-/ready")[0] == 200)

    def query(self, expression):
        _, body, _ = fetch(f"{self.url}/api/v1/query?{urlencode({'query': expression})}")
        answer = json.loads(body)
        assert answer["status"] == "success", answer
        return answer["data"]["result"]

    def value(self, expression):
        """The only value of an instant query, or None."""
        results = self.query(expression)
        assert len(results) <= 1, results
        return float(results[0]["value"][1]) if results else None

    def sees(self, expression, value):
        eventually(lambda: self.value(expression) == value)

    def stop(self):
        self._process.kill()
        self._process.wait()
