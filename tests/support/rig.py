"""The sidecar's loop in this process, stepped by hand under a clock of ours."""

import json
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime

from falcon.testing import TestClient

from exporter.config.loader import ConfigLoader
from exporter.ledger.schema import FILE
from exporter.ledger.view import LedgerView
from exporter.outputs.prometheus import render
from exporter.outputs.self_metrics import all_families
from exporter.sidecar import Sidecar
from tests.support.logs import Log
from tests.support.scrape import Scrape


class Folders:
    def __init__(self, base):
        self.root, self.config, self.data = base / "root", base / "config", base / "data"
        for folder in (self.root, self.config / "ab", self.data):
            folder.mkdir(parents=True, exist_ok=True)

    def log(self, session_id="ses_1", **options):
        return Log(self.root, session_id, **options)

    def declare(self, text, name="exp.yaml"):
        (self.config / "ab" / name).write_text(text)

    def samples(self):
        with closing(LedgerView(self.data / FILE)) as view:
            return [json.loads(text) for (text,) in view.query("SELECT sample FROM abs")]


class Rig(Folders):
    def __init__(self, base):
        super().__init__(base)
        self.now = time.time()
        self._stack = ExitStack()
        self._settings = {"state_root": str(self.root), "notifications": False}

    def live_log(self, session_id="ses_1"):
        """A log that starts now, so that a turn left open in it is running, not hung."""
        return self.log(session_id, start=datetime.fromtimestamp(self.now, UTC))

    def start(self, **settings):
        """Starts, or restarts as after a crash, and catches up."""
        self.open(**settings)
        self.loop.start(lambda: False)
        return self.settle()

    def open(self, **settings):
        self.close()
        self._settings |= {"data_dir": str(self.data)} | settings
        self.sidecar = Sidecar(ConfigLoader(self.config, self._settings), lambda: self.now)
        self.sidecar.configure()
        self.loop = self.sidecar.open(self._stack)

    def reopen(self):
        """Opens the ledger again in the same process, as after a failed write."""
        self.close()
        self.loop = self.sidecar.open(self._stack)
        self.loop.start(lambda: False)

    @property
    def health(self):
        return self.sidecar.health

    @property
    def snapshot(self):
        return self.sidecar.published().snapshot

    def close(self):
        self._stack.close()

    def reload(self):
        self.sidecar.configure()
        self.loop.adopt_config()

    def step(self, seconds=1):
        self.now += seconds
        self.loop.step([])
        return self.scrape()

    def settle(self, seconds=1):
        """Sweeps, reads all that is new, and returns a scrape."""
        self.now += seconds
        self.loop.step([])
        while self.loop.is_busy:
            self.loop.step([])
        return self.scrape()

    def client(self, token=None):
        """Calls the routes, with no socket."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return TestClient(self.sidecar.app, headers=headers)

    def scrape(self):
        return Scrape(render(all_families(self.sidecar.published()), "", "")[0].decode())
