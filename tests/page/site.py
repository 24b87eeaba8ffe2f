"""A rig's routes on a loopback port, behind a proxy that may add a prefix or lose the sidecar."""

import threading
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server


class _Server(ThreadingMixIn, WSGIServer):
    request_queue_size = 64


class _Silent(WSGIRequestHandler):
    def log_message(self, *_):
        pass


class Site:
    def __init__(self, rig, prefix=""):
        self.is_away = False
        self.asked = []  # each request's path and query
        self._app, self._prefix = rig.client().app, prefix
        self._server = make_server("127.0.0.1", 0, self._proxy, _Server, _Silent)
        self.url = f"http://127.0.0.1:{self._server.server_port}{prefix}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def _proxy(self, environ, start_response):
        path = environ["PATH_INFO"]
        self.asked.append(f"{path}?{environ['QUERY_STRING']}")
        if self.is_away or not path.startswith(self._prefix):
            start_response("502 Bad Gateway", [("Content-Type", "text/html")])
            return [b"<h1>Bad gateway</h1>"]
        inside = path.removeprefix(self._prefix) or "/"
        return self._app(environ | {"PATH_INFO": inside}, start_response)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
