from contextlib import closing

import pytest
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE

from tests.support.logs import START
from tests.support.otlp import Receiver
from tests.support.process import eventually

both_protocols = pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
TURNS = "agent_ab_turns_total"
ONLY_AT_THE_END = {"OTEL_METRIC_EXPORT_INTERVAL": "3600000"}


@pytest.fixture
def receiver(cleanup):
    return lambda protocol="http/protobuf": cleanup.enter_context(closing(Receiver(protocol)))


@both_protocols
def test_the_push_has_the_same_series_and_values_as_the_scrape(rig, serve, receiver, protocol):
    rig.declare("variants: {a: {}, b: {}}\nderive: {calls: {event: action.result}}")
    log = rig.log(agent="weather")
    log.append(log.opening({"exp": "a", "odd": "HALF"}).replace(b"HALF", rb"\ud83d"))
    log.turn(errors=1).turn(status="cancelled")
    endpoint = receiver(protocol)
    served = serve(env=endpoint.env).ready()
    eventually(lambda: endpoint.total(TURNS) == 4)
    scrape, pushed = served.scrape(), endpoint.series()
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
    sums = [metric.sum for metric in endpoint.metrics() if metric.name == "agent_ab.turns"]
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
    served = serve(env=endpoint.env | {"OTEL_EXPORTER_OTLP_TIMEOUT": "0.3"}).ready()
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


def test_an_unknown_protocol_is_a_mistake(serve, receiver):
    served = serve(env=receiver("http/json").env)
    assert served.process.wait() == 2
    assert "must be http/protobuf or grpc" in served.output
