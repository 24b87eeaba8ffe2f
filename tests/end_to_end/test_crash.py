"""Kills the real process at random moments. CRASH_KILLS says how often."""

import os
import random
import shutil
import time
from contextlib import closing, suppress

import pytest

from exporter.config.loader import ConfigLoader
from exporter.ledger.database import Unavailable
from exporter.ledger.schema import FILE
from exporter.ledger.view import LedgerView
from exporter.pipeline.once import fold_once
from tests.support.rig import Rig

KILLS = int(os.environ.get("CRASH_KILLS", 8))
KILLS_A_LEDGER = 8


class Writer:
    def __init__(self, rig, rng):
        self._rig, self._rng = rig, rng
        self._logs = [self._new(number).turn() for number in range(1500)]
        self._unwritten = {}
        self.live_turns = []

    def _new(self, number):
        return self._rig.log(f"ses_{number}").start({"exp": self._rng.choice("ab")})

    def act(self):
        rng = self._rng
        if rng.random() < 0.15:
            self._logs.append(self._new(len(self._logs)))
        log = rng.choice(self._logs[-40:])
        if rest := self._unwritten.pop(log, None):
            log.append(rest)
        else:
            text = b"".join(log.turn_lines(tools=rng.randrange(4), errors=rng.randrange(2)))
            if rng.random() < 0.3:
                cut = rng.randrange(len(text) - 1)
                log.append(text[:cut])
                self._unwritten[log] = text[cut:]
                return
            if rng.random() < 0.3:
                log.replace(log.path.read_bytes() + text)
            else:
                log.append(text)
        self.live_turns.append((log.id, log.turns))


def history_is_decided(rig):
    with suppress(Unavailable), closing(LedgerView(rig.data / FILE)) as view:
        return view.query("SELECT 1 FROM arms")
    return False


def check_recovery(rig, writer, tmp_path):
    """Recovers a copy, so that the next real process finds the ledger as the kill left it."""
    config = ConfigLoader(None, {"state_root": str(rig.root)}).load()
    with closing(Rig(tmp_path)) as recovery:
        recovery.data = shutil.copytree(rig.data, tmp_path / "copy")
        recovery.start()
        samples = [(s["sessionId"], s["metrics"]["turns"]) for s in recovery.samples()]
    shutil.rmtree(recovery.data)
    assert sorted(samples) == sorted(writer.live_turns)
    assert totals(recovery.snapshot) == totals(fold_once(config))


def totals(snapshot):
    def nonzero(counts):
        return {key: value for key, value in counts.items() if value}

    return {
        key: [nonzero(counts) for counts in (arm.folded, arm.settled, *arm.days.values())]
        for key, arm in snapshot.arms.items()
    }


@pytest.mark.parametrize("seed", range(KILLS // KILLS_A_LEDGER))
def test_sigkill_at_any_moment_loses_and_repeats_nothing(rig, serve, tmp_path, seed):
    moments = random.Random(seed)
    writer = Writer(rig, random.Random(seed))
    highest = {}
    for kill in range(KILLS_A_LEDGER):
        served = serve()
        served.logged("listening")
        # The early kills come early, to land in the first replay.
        deadline = time.monotonic() + moments.uniform(0, 0.1 * (kill + 1))
        while time.monotonic() < deadline:
            if writer.live_turns or history_is_decided(rig):
                for _ in range(3):
                    writer.act()
            series = served.scrape().arm_series()
            counters = {key: n for key, n in series.items() if key[0].endswith("_total")}
            assert not counters or all(counters[key] >= n for key, n in highest.items())
            highest |= counters
        served.kill()
        check_recovery(rig, writer, tmp_path)
    assert highest
    assert writer.live_turns
