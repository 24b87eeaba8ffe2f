"""Weeks in the life of a fleet: its scrapes are dated, and loaded into a real backend."""

import shutil
import subprocess
import time
from contextlib import closing

from tests.fleet.fleets import Fleet, experiments
from tests.support.process import eventually, fetch, free_port, require
from tests.support.rig import Rig
from tests.support.victoria import Victoria

DAY = 86_400


class Past(Fleet):
    def __init__(self, base, cleanup):
        super().__init__(base, lambda folder: cleanup.enter_context(closing(Rig(folder))))
        self._base, self._cleanup = base, cleanup
        self._now = int(time.time()) - 90
        self.samples = []  # the labels, the value and the time of each

    def run(self, *parts, days_ago=0, target=None, honor_labels=False, **settings):
        """Starts or restarts these replicas, and keeps a scrape of each."""
        for part in parts:
            rig = self.parts[part]
            self._now += 1
            rig.now = self._now - days_ago * DAY
            theirs = {"job": "agent", "instance": str(part)} | (target or {})
            for sample in rig.start(**settings).samples:
                ours = {"__name__": sample.name} | sample.labels
                clashes = () if honor_labels else ours.keys() & theirs.keys()
                ours = {f"exported_{k}" if k in clashes else k: v for k, v in ours.items()}
                self.samples.append((theirs | ours, sample.value, rig.now))

    def drop(self, *prefixes, **labels):
        """Forgets the series with such a name, if they have these labels."""
        self.samples = [
            sample
            for sample in self.samples
            if not (
                sample[0]["__name__"].startswith(prefixes) and labels.items() <= sample[0].items()
            )
        ]

    def lose_ledger(self, part):
        self.parts[part].close()
        shutil.rmtree(self.parts[part].data)
        self.parts[part].data.mkdir()

    def serve(self):
        """The URL of a Prometheus that holds the scrapes."""
        scrapes, data = self._base / "scrapes", self._base / "blocks"
        scrapes.write_text("".join(_line(*sample) for sample in self.samples) + "# EOF\n")
        load = [require("promtool"), "tsdb", "create-blocks-from", "openmetrics", scrapes, data]
        subprocess.run(load, check=True, capture_output=True)
        address = f"127.0.0.1:{free_port()}"
        flags = {
            "config.file": "/dev/null",
            "storage.tsdb.path": data,
            "storage.tsdb.retention.time": "2y",
            "web.listen-address": address,
        }
        command = [require("prometheus"), *(f"--{name}={value}" for name, value in flags.items())]
        server = self._cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        self._cleanup.callback(server.kill)
        eventually(lambda: fetch(f"http://{address}/-/ready")[0] == 200)
        return f"http://{address}"

    def victoria(self):
        server = Victoria(self._base / "victoria", self._cleanup)
        server.load(self.samples)
        return server

    def report(self):
        return experiments("--prometheus", self.serve())


def _line(labels, value, at):
    def quoted(text):
        return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")

    pairs = ",".join(f'{name}="{quoted(v)}"' for name, v in labels.items() if name != "__name__")
    return f"{labels['__name__']}{{{pairs}}} {value} {at}\n"
