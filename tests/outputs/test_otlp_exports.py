"""Single exports, under each variable and each answer."""

import os
import subprocess
from contextlib import closing

import pytest

from exporter.core.problems import Failed
from exporter.outputs.families import Family, Point
from exporter.outputs.otlp import variables
from exporter.outputs.otlp.pusher import Pusher
from exporter.problem_log import ProblemLog
from tests.support.otlp import Receiver
from tests.support.process import free_port, require

each_protocol = pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc"])
ONE = [Family("n_total", "counter", "", [Point({}, 1)])]


@pytest.fixture
def receiver(cleanup):
    return lambda *options: cleanup.enter_context(closing(Receiver(*options)))


@pytest.fixture
def pusher(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)

    def make(endpoint, families=ONE, **settings):
        more = {f"OTEL_EXPORTER_OTLP_{name}": str(value) for name, value in settings.items()}
        for name, value in (endpoint.env | more).items():
            monkeypatch.setenv(name, value)
        make.problems = ProblemLog()
        return Pusher(lambda: families, make.problems, lambda: 1000)

    return make


@each_protocol
@pytest.mark.parametrize("compression", ["none", "GZIP", "deflate", "zstd"])
def test_any_compression_is_delivered(pusher, receiver, caplog, protocol, compression):
    endpoint = receiver(protocol)
    assert pusher(endpoint, COMPRESSION=compression).export()
    assert endpoint.total("n_total") == 1
    assert ("COMPRESSION must be" in caplog.text) == (compression == "zstd")


def test_an_unknown_protocol_gets_the_default(pusher, receiver, caplog):
    assert pusher(receiver("http/protobuf"), PROTOCOL="http").export()
    assert "using http/protobuf" in caplog.text


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("10000", 10), ("250", 0.25), ("", 10), ("5s", 10), ("-1", 10), ("nan", 10), ("inf", 86_400)],
)
def test_the_timeout_is_in_milliseconds(monkeypatch, text, seconds):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", text)
    assert variables.destination().timeout == seconds


@each_protocol
def test_a_silent_endpoint_is_given_up_on(pusher, receiver, caplog, protocol):
    endpoint = receiver(protocol)
    endpoint.answer = None
    assert not pusher(endpoint, TIMEOUT=20).export()
    assert "no answer within 20 ms" in caplog.text


def test_only_the_general_endpoint_gets_a_path(pusher, receiver):
    endpoint = receiver("http/protobuf")
    url = endpoint.env["OTEL_EXPORTER_OTLP_ENDPOINT"]
    pusher(endpoint, ENDPOINT=f"{url}/otlp/?a=b").export()
    assert endpoint.path == "/otlp/v1/metrics?a=b"
    pusher(endpoint, METRICS_ENDPOINT=f"{url}/mine").export()
    assert endpoint.path == "/mine"


@each_protocol
def test_headers_are_sent_and_not_logged_when_the_endpoint_quotes_them(
    pusher, receiver, caplog, protocol
):
    endpoint = receiver(protocol)
    endpoint.answer, endpoint.message = 401, "unknown token SECRET=="
    assert not pusher(endpoint, HEADERS="Authorization=Bearer%20SECRET==, X-Org = a b\n").export()
    assert endpoint.headers.items() >= {("authorization", "Bearer SECRET=="), ("x-org", "a b")}
    assert "unknown token ***" in caplog.text


@pytest.mark.parametrize(
    "headers", ["Authorization: Bearer SECRET", "Bearer SECRET==", "a=SECRET%0Ab", "a=SECRETé"]
)
def test_a_mistyped_header_is_named_by_its_number_alone(pusher, receiver, caplog, headers):
    endpoint = receiver("http/protobuf")
    assert not pusher(endpoint, HEADERS=f"x=y,{headers}").export()
    assert "OTEL_EXPORTER_OTLP_HEADERS: header 2 is not name=value" in caplog.text
    assert "SECRET" not in caplog.text and not endpoint.requests


@pytest.mark.parametrize(("scheme", "why"), [("http://", "refused"), ("", "must be a URL")])
def test_a_secret_in_the_endpoint_is_not_logged(pusher, receiver, caplog, scheme, why):
    url = f"{scheme}me:SECRET@127.0.0.1:{free_port()}/SECRET?key=SECRET"
    assert not pusher(receiver("http/protobuf"), ENDPOINT=url).export()
    assert why in caplog.text and "SECRET" not in caplog.text


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_key_that_is_given_in_place_of_its_path_is_not_logged(pusher, receiver, caplog, protocol):
    url, key = f"https://127.0.0.1:{free_port()}", "-----BEGIN KEY-----\nSECRET\n-----END KEY-----"
    assert not pusher(
        receiver(protocol), ENDPOINT=url, CLIENT_CERTIFICATE=__file__, CLIENT_KEY=key
    ).export()
    assert "***" in caplog.text and "SECRET" not in caplog.text


@each_protocol
def test_rejected_points_fail_the_export_and_a_warning_does_not(pusher, receiver, caplog, protocol):
    endpoint = receiver(protocol)
    pushing = pusher(endpoint)
    endpoint.message = "nearly at the limit"
    assert pushing.export() and pushing.export()
    assert caplog.text.count("nearly at the limit") == 1
    endpoint.rejected, endpoint.message = 3, "too many series"
    assert not pushing.export()
    assert "rejected 3 points: too many series" in caplog.text
    assert (pushing.families()[0].points[0].value, pusher.problems.counts()[Failed.otlp]) == (2, 1)


@pytest.mark.slow
def test_long_names_are_split_over_requests_by_size(pusher, receiver):
    labels = [{"experiment": "実" * 200, "variant": f"{n}" + "験" * 197} for n in range(450)]
    families = [
        Family(f"n{n}", "gauge", "", [Point(each, 1) for each in labels]) for n in range(10)
    ]
    endpoint = receiver("grpc")
    assert pusher(endpoint, families).export()
    sizes = [request.ByteSize() for request in endpoint.requests]
    assert max(sizes) < 1e6 and sum(sizes) > 4 << 20
    assert len(endpoint.series()) == 4500


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_both_sides_are_checked_over_tls(pusher, receiver, tmp_path, protocol):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    make = [require("openssl"), *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(make, check=True, capture_output=True)
    endpoint = receiver(protocol, (key, certificate))
    assert not pusher(endpoint, CLIENT_KEY=key, CLIENT_CERTIFICATE=certificate).export()
    assert pusher(endpoint, CERTIFICATE=certificate).export()
    assert not pusher(endpoint, CLIENT_KEY="", CLIENT_CERTIFICATE="").export()


def test_a_web_page_for_an_answer_fails_the_export(pusher, receiver, caplog):
    endpoint = receiver("http/protobuf")
    endpoint.content_type = "text/html; charset=utf-8"
    assert not pusher(endpoint).export()
    assert "a web page" in caplog.text


@pytest.mark.parametrize(
    ("exporters", "is_on"),
    [("otpl", True), ("console,otlp", True), ("None", False), ("console, prometheus", False)],
)
def test_a_mistyped_exporter_gets_the_default(pusher, monkeypatch, caplog, exporters, is_on):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318")
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", exporters)
    assert variables.is_otlp_wanted() == is_on
    assert ("unknown exporter" in caplog.text) == (exporters == "otpl")
