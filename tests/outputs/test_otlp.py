"""The real sidecar, pushing."""

import signal
import sys
from contextlib import closing

import pytest
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE

from tests.support.logs import START
from tests.support.otlp import Receiver
from tests.support.process import eventually

pytestmark = pytest.mark.slow
both_protocols = pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
TURNS = "agent_ab_turns_total"
EXPORTS = "ab_exporter_otlp_exports_total"
ONLY_AT_THE_END = {"OTEL_METRIC_EXPORT_INTERVAL": "3600000"}


@pytest.fixture
def receiver(cleanup):
    return lambda protocol="http/protobuf": cleanup.enter_context(closing(Receiver(protocol)))


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc"])
def test_the_push_has_the_same_series_and_values_as_the_scrape(rig, serve, receiver, protocol):
    rig.declare("variants: {a: {}, b: {}}\nderive: {calls: {event: action.result}}")
    log = rig.log(agent="weather")
    log.append(log.opening({"exp": "a", "odd": "HALF"}).replace(b"HALF", rb"\ud83d"))
    log.turn(errors=1).turn(status="cancelled")
    endpoint = receiver(protocol)
    served = serve(env=endpoint.env).ready()
    eventually(lambda: endpoint.total(TURNS) == 4)
    scrape, pushed = served.scrape(), endpoint.series()
    assert pushed.keys() == endpoint.series(add_suffixes=False).keys()
    assert {
        key: n for key, n in pushed.items() if key[0].startswith("agent_")
    } == scrape.arm_series()
    assert {name for name, _ in pushed} == {sample.name for sample in scrape.samples}


@both_protocols
def test_a_restart_keeps_the_start_time_and_deltas_are_never_sent(rig, serve, receiver, protocol):
    log = rig.log().start().turn()
    endpoint = receiver(protocol)
    env = endpoint.env | {"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "delta"}
    for _ in range(2):
        served = serve(env=env | ONLY_AT_THE_END).ready()
        log.turn()  # and SIGTERM at once
        assert served.stop() == 0
    assert "cumulativetodelta" in served.output
    sums = [metric.sum for metric in endpoint.metrics() if metric.name == TURNS]
    assert [total.data_points[0].as_double for total in sums] == [2, 3]
    assert {total.aggregation_temporality for total in sums} == {AGGREGATION_TEMPORALITY_CUMULATIVE}
    starts = {total.data_points[0].start_time_unix_nano for total in sums}
    assert starts == {(START.timestamp() + 1) * 10**9}
    first, second = (request.resource_metrics[0].resource for request in endpoint.requests)
    assert first == second


@pytest.mark.parametrize("answer", [429, 500, None])
def test_while_the_endpoint_fails_folding_goes_on_and_delivery_resumes(
    rig, serve, receiver, answer
):
    log = rig.log().start()
    endpoint = receiver()
    endpoint.answer = answer
    served = serve(env=endpoint.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "300"}).ready()
    served.logged("an OTLP export failed")
    log.turn()
    scrape = served.shows("turns_total", 1)
    assert scrape.errors()["otlp"] >= 1
    assert scrape("ab_exporter_otlp_exports_total") == 0
    endpoint.answer = 200
    eventually(lambda: endpoint.total(TURNS) == 1)
    eventually(lambda: served.scrape()("ab_exporter_otlp_last_success_timestamp_seconds"))


@both_protocols
def test_sigterm_stores_the_last_turn_and_exits_while_the_endpoint_hangs(
    rig, serve, receiver, protocol
):
    log = rig.log().start()
    endpoint = receiver(protocol)
    endpoint.answer = None
    served = serve(env=endpoint.env).ready()
    log.turn()
    assert served.stop() == 0  # past its deadline, it would exit with 1
    assert len(rig.samples()) == 1


def test_the_standard_variables_name_the_resource(rig, serve, receiver):
    endpoint = receiver()
    serve(env=endpoint.env | {"OTEL_RESOURCE_ATTRIBUTES": "service.instance.id=pod-0"})
    resource = eventually(lambda: endpoint.requests)[0].resource_metrics[0].resource
    attributes = {entry.key: entry.value.string_value for entry in resource.attributes}
    assert (attributes["service.name"], attributes["service.instance.id"]) == (
        "ab-exporter",
        "pod-0",
    )


@pytest.mark.parametrize(
    "setting",
    [
        {"HEADERS": "Authorization: Bearer SECRET"},
        {"ENDPOINT": "http://[127.0.0.1"},
        {"PROTOCOL": "grpc", "ENDPOINT": "https://127.0.0.1:1", "CERTIFICATE": "absent.pem"},
    ],
)
def test_a_setting_that_stops_the_pushes_does_not_stop_the_counting(rig, serve, receiver, setting):
    log = rig.log().start()
    env = receiver().env | {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in setting.items()}
    served = serve(env=env).ready()
    log.turn()
    served.shows("turns_total", 1)
    eventually(lambda: served.scrape().errors().get("otlp", 0) > 1)  # so its alert fires
    assert served.stop() == 0
    assert "SECRET" not in served.output


FORKS_ON_A_SIGNAL = """
import multiprocessing, signal, time
from exporter.cli import main

def fork(*_):
    worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[0.3])
    worker.start()
    worker.join()
    print("the worker ended with", worker.exitcode, flush=True)

signal.signal(signal.SIGUSR1, fork)
main()
"""


@both_protocols
def test_a_forked_worker_does_not_push(serve, receiver, protocol):
    endpoint = receiver(protocol)
    env = endpoint.env | {"OTEL_METRIC_EXPORT_INTERVAL": "20"}
    served = serve(env=env, command=[sys.executable, "-c", FORKS_ON_A_SIGNAL]).ready()
    eventually(lambda: endpoint.requests)
    served.process.send_signal(signal.SIGUSR1)
    served.logged("the worker ended with 0")
    assert served.stop() == 0
    exports = [m.sum.data_points[0].as_double for m in endpoint.metrics() if m.name == EXPORTS]
    assert exports == list(range(len(exports)))
