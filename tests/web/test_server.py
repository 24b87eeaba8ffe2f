"""The HTTP server, with a stand-in for the routes."""

import threading
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from exporter.web.server import serve_in_background


@pytest.mark.parametrize("slow", ["/v1/abs", "/v1/traces"])
def test_slow_requests_do_not_hold_up_scrapes_or_enrollments(slow, cleanup):
    may_finish = threading.Event()
    cleanup.callback(may_finish.set)

    def app(environ, start_response):
        if environ["PATH_INFO"] == slow:
            may_finish.wait()
        start_response("200 OK", [])
        return []

    address = urlsplit(serve_in_background(app, "127.0.0.1", 0)).netloc

    def send(path):
        connection = HTTPConnection(address, timeout=10)
        cleanup.callback(connection.close)
        connection.request("GET", path)
        return connection

    waiting = [send(f"{slow}?page={number}") for number in range(10)]
    for path in ("/metrics", "/v1/enrollments", "/-/healthy"):
        assert send(path).getresponse().status == 200
    may_finish.set()
    assert {connection.getresponse().status for connection in waiting} == {200}
