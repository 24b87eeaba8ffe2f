"""`/metrics` and the health routes."""

import falcon
from falcon import Request, Response

from exporter.outputs.prometheus import render
from exporter.web.context import Context


class MonitoringRoutes:
    def __init__(self, context: Context) -> None:
        self._context = context

    def on_get_metrics(self, request: Request, response: Response) -> None:
        self._context.see_enrollments()
        encodings = request.get_header("Accept-Encoding") or ""
        response.data, headers = render(self._context.scrape(), request.accept, encodings)
        response.set_headers(headers)

    def on_get_healthy(self, request: Request, response: Response) -> None:
        is_healthy = self._context.published().is_healthy
        _answer(response, "healthy", None if is_healthy else "the fold has stalled")

    def on_get_ready(self, request: Request, response: Response) -> None:
        health = self._context.published().health
        waiting = "stuck on an error; see the log" if health.error else "replaying"
        _answer(response, "ready", None if health.is_ready else waiting)

    on_head_healthy = on_get_healthy
    on_head_ready = on_get_ready


def _answer(response: Response, good: str, bad: str | None) -> None:
    response.status = falcon.HTTP_503 if bad else falcon.HTTP_200
    response.content_type = falcon.MEDIA_TEXT
    response.text = f"{bad or good}\n"
