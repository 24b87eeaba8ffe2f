"""`on_sample`."""

import asyncio
import sys
import threading
from types import SimpleNamespace

import pytest

from tests.support.process import eventually

EXPERIMENT = """import sys
from exporter import define_ab
experiment = define_ab(
    variants={"a": {}, "b": {}}, on_sample=lambda sample: sys.modules["probe"].call(sample)
)"""


@pytest.fixture
def probe(rig, monkeypatch):
    probe = SimpleNamespace(samples=[], gate=threading.Event())
    probe.call = probe.samples.append
    probe.turns = lambda: [sample.metrics.turns for sample in probe.samples]
    monkeypatch.setitem(sys.modules, "probe", probe)
    rig.declare(EXPERIMENT, "exp.py")
    yield probe
    probe.gate.set()


def test_live_turns_arrive_in_order_and_history_does_not(rig, probe):
    log = rig.log().start({"exp": "a", "other": "b"}).turn()
    rig.start()
    log.turn().turn()
    rig.settle()
    eventually(lambda: probe.turns() == [2, 3])
    stored = [sample["id"] for sample in rig.samples() if sample["experiment"] == "exp"]
    assert [sample.id for sample in probe.samples] == stored


def test_a_clean_restart_repeats_no_sample(rig, probe):
    log = rig.log().start()
    rig.start()
    log.turn()
    rig.loop.drain()
    log.turn()
    rig.start()
    eventually(lambda: 2 in probe.turns())
    assert probe.turns() == [1, 2]


def test_one_that_raises_is_counted_and_delivery_goes_on(rig, probe, caplog):
    probe.call = lambda sample: probe.samples.append(sample) or 1 / (sample.metrics.turns - 1)
    log = rig.log().start()
    rig.start()
    log.turn().turn()
    rig.settle()
    eventually(lambda: probe.turns() == [1, 2])
    assert rig.scrape().errors() == {"on_sample": 1}
    assert "ZeroDivisionError" in caplog.text


def test_one_that_hangs_holds_nothing_up_and_a_crash_loses_no_sample(rig, probe):
    def hang_for_exp(sample):
        probe.samples.append(sample)
        if sample.experiment == "exp":
            probe.gate.wait()

    probe.call = hang_for_exp
    rig.declare(EXPERIMENT, "other.py")
    log = rig.log().start({"exp": "a", "other": "a"})
    rig.start()
    log.turn().turn()
    assert rig.settle()("turns_total", experiment="exp") == 2
    eventually(lambda: sorted(probe.turns()) == [1, 1, 2])
    scrape = rig.settle(seconds=31)
    assert scrape.errors()["on_sample"] >= 1
    assert scrape("ab_exporter_on_sample_lag_seconds") == 31

    after_crash = []
    probe.call = after_crash.append
    rig.start()
    eventually(lambda: [s.metrics.turns for s in after_crash if s.experiment == "exp"] == [1, 2])


def test_one_that_is_added_later_starts_from_then(rig, probe):
    rig.declare(EXPERIMENT.replace("on_sample=", "# "), "exp.py")
    log = rig.log().start()
    rig.start()
    log.turn()
    rig.settle()
    rig.declare(EXPERIMENT, "exp.py")
    rig.reload()
    log.turn()
    rig.settle()
    assert eventually(probe.turns) == [2]


def test_samples_that_expire_undelivered_are_counted(rig, probe):
    probe.call = lambda _: probe.gate.wait()
    log = rig.log().start()
    rig.start()
    log.turn()
    rig.settle()
    assert rig.settle(seconds=8 * 86_400).dropped() == {"expired_sample": 1}


def test_an_async_one_is_awaited_and_its_cancellation_ends_no_delivery(rig, probe):
    async def call(sample):
        if sample.metrics.turns == 1:
            raise asyncio.CancelledError
        probe.samples.append(sample)

    probe.call = call
    log = rig.log().start()
    rig.start()
    log.turn().turn()
    rig.settle()
    assert eventually(probe.turns) == [2]
    assert rig.scrape().errors() == {"on_sample": 1}
