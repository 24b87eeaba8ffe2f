from contextlib import closing

import pytest

from tests.support.rig import Rig
from tests.support.spans import as_json

# A call of `spans.model` costs a cent.
PRICES = {"gpt-4o": {"input": 5, "output": 50, "cache_read": 0}}
JSON = {"Content-Type": "application/json"}


class TracesRig(Rig):
    def __init__(self, base):
        super().__init__(base)
        self._settings |= {"state_root": None, "traces": True, "prices": PRICES}
        self.declare("variants: {a: {}, b: {}}\nsplit: {by: always, variant: b}")

    def post(self, body, headers=JSON, token="secret"):
        return self.client(token).post("/v1/traces", body=body, headers=headers)

    def send(self, spans):
        assert self.post(as_json(spans)).status_code == 200
        return self

    def count(self, spans, seconds=10):
        return self.send(spans).settle(seconds)

    def enroll(self, session="s1", **fields):
        body = {"sessionId": session, **fields}
        return self.client("secret").post("/v1/enrollments", json=body)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    with closing(TracesRig(tmp_path)) as rig:
        rig.start()
        yield rig
