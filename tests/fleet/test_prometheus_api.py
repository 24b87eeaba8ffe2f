import base64
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from exporter.config.settings import Settings
from exporter.errors import UserError
from exporter.fleet.credentials import prometheus_headers
from exporter.fleet.prometheus_api import QueryResult
from exporter.fleet.replicas import Replicas, newest_ledgers

EMPTY = b'{"data": {"result": []}}'


def complaint(url, timeout=30):
    with pytest.raises(UserError) as caught:
        Replicas(url).reports(timeout)
    assert "SECRET" not in str(caught.value)
    return str(caught.value)


@pytest.fixture
def answering(cleanup):
    def start(status, body):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.asked = self.path, self.headers["Authorization"]
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body)

        server = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        cleanup.callback(server.shutdown)
        return server

    return start


@pytest.mark.parametrize(
    ("status", "body", "advice"),
    [
        (200, EMPTY, "check that it scrapes the sidecars"),
        (200, b"<html>", "give its base URL"),
        (200, b'{"data": {"result": []}, "warnings": ["store down"]}', "part of an answer: store"),
        (200, b'{"data": {"result": []}, "isPartial": true}', "only part of an answer"),
        (400, b'{"error": "bad key SECRET"}', "bad key ***"),
        (401, b"", "user and password"),
        (404, b"no", "its base URL"),
        (422, b'{"error": "too many samples"}', "too many samples"),
    ],
)
def test_a_bad_answer_is_explained_without_the_credentials(answering, status, body, advice):
    server = answering(status, body)
    assert advice in complaint(f"http://me:SECRET%2F@127.0.0.1:{server.server_port}/p/?key=SECRET")
    path, login = server.asked
    assert path.startswith("/p/api/v1/query?") and path.endswith("&key=SECRET")
    assert base64.b64decode(login.removeprefix("Basic ")) == b"me:SECRET/"


@pytest.mark.parametrize(
    "url", ["me:SECRET@127.0.0.1", "http://127.0.0.1:1/SECRET@127.0.0.1", "http://127.0.0.1:SECRET"]
)
def test_a_malformed_url_is_not_repeated(url):
    assert "must be an http or https URL" in complaint(url)


@pytest.mark.parametrize("labels", ["prod", "job=", "job}=a"])
def test_what_follows_a_hash_must_be_labels(labels):
    assert "must be followed by labels" in complaint(f"http://127.0.0.1:1#{labels}")


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("token", "SECRET\nSECRET", "prometheus_token_file must hold one token"),
        ("token", "\n", "prometheus_token_file is empty"),
        ("headers", "Authorization: Bearer SECRET", "prometheus_headers_file: header 1 is not"),
    ],
)
def test_a_mistyped_secret_is_not_repeated(tmp_path, name, text, advice):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=advice) as caught:
        prometheus_headers(Settings(**{f"prometheus_{name}_file": str(tmp_path / name)}))
    assert "SECRET" not in str(caught.value)


def test_a_file_wins_over_its_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_PROMETHEUS_TOKEN", "old")
    monkeypatch.setenv("AB_EXPORTER_PROMETHEUS_HEADERS", "X-Scope-OrgID=a|b")
    (tmp_path / "token").write_text("Bearer new\n")
    headers = prometheus_headers(Settings(prometheus_token_file=str(tmp_path / "token")))
    assert headers == {"authorization": "Bearer new", "x-scope-orgid": "a|b"}


def test_a_closed_port_and_a_silent_one_are_told_apart():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        url = f"http://me:SECRET@127.0.0.1:{port.getsockname()[1]}"
        assert "refused" in complaint(url)
        port.listen()
        assert "no answer within 0.05 s" in complaint(url, timeout=0.05)


def test_a_replica_is_known_by_its_ledger_or_by_its_name_in_its_namespace():
    beats = [
        ("old-host", "prod", "first"),
        ("new-host", "prod", "first-live"),
        ("new-host", "prod", "rebuilt"),
        ("new-host", "other", "namesake"),
    ]
    keys = "sidecar", "namespace", "ledger"
    series = (
        QueryResult(dict(zip(keys, b, strict=True)), (0, str(n))) for n, b in enumerate(beats)
    )
    assert [replica.ledger for replica in newest_ledgers(series)] == ["namesake", "rebuilt"]
