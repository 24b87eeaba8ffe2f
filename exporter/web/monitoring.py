"""`/metrics` and the health routes."""

import falcon
from falcon import Request, Response

from exporter.outputs.prometheus import render
from exporter.outputs.self_metrics import all_families
from exporter.web.context import Context


class MonitoringRoutes:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._status = context.status

    def on_get_metrics(self, request: Request, response: Response) -> None:
        self._status.scraped.set()
        self._context.see_enrollments()
        encodings = request.get_header("Accept-Encoding") or ""
        response.data, headers = render(all_families(self._status), request.accept, encodings)
        response.set_headers(headers)

    def on_get_healthy(self, request: Request, response: Response) -> None:
        _answer(response, "healthy", None if self._status.is_healthy else "the fold has stalled")

    def on_get_ready(self, request: Request, response: Response) -> None:
        waiting = "stuck on an error; see the log" if self._status.error else "replaying"
        _answer(response, "ready", None if self._status.is_ready else waiting)

    on_head_healthy = on_get_healthy
    on_head_ready = on_get_ready


def _answer(response: Response, good: str, bad: str | None) -> None:
    response.status = falcon.HTTP_503 if bad else falcon.HTTP_200
    response.content_type = falcon.MEDIA_TEXT
    response.text = f"{bad or good}\n"
