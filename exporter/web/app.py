"""The routes."""

from typing import Any

from falcon import App, HTTPServiceUnavailable, Request, Response

from exporter.core.problems import Failed
from exporter.ledger.database import Damaged, Unavailable
from exporter.web.context import Context
from exporter.web.enrollments import EnrollmentRoute
from exporter.web.monitoring import MonitoringRoutes
from exporter.web.ofrep import OfrepRoute
from exporter.web.outcomes import OutcomesRoute
from exporter.web.page import PageRoutes
from exporter.web.results import ResultsRoute
from exporter.web.traces import TRACES_PATH, TracesRoute


def make_app(context: Context) -> App[Request, Response]:
    app: App[Request, Response] = App()
    page, monitoring, ofrep = PageRoutes(), MonitoringRoutes(context), OfrepRoute(context)
    app.add_route("/", page)
    app.add_route("/static/{name}", page, suffix="file")
    app.add_route("/metrics", monitoring, suffix="metrics")
    app.add_route("/-/healthy", monitoring, suffix="healthy")
    app.add_route("/-/ready", monitoring, suffix="ready")
    app.add_route("/v1/abs", ResultsRoute(context))
    app.add_route(TRACES_PATH, TracesRoute(context))
    app.add_route("/v1/enrollments", EnrollmentRoute(context))
    app.add_route("/v1/outcomes", OutcomesRoute(context))
    app.add_route("/ofrep/v1/evaluate/flags", ofrep)
    app.add_route("/ofrep/v1/evaluate/flags/{key:path}", ofrep, suffix="one")

    def try_later(request: Request, response: Response, error: Exception, _: Any) -> None:
        context.problems.report(Failed.request, str(error))
        raise HTTPServiceUnavailable(description="see the exporter's log", retry_after=1)

    app.add_error_handler(Damaged, try_later)
    app.add_error_handler(Unavailable, try_later)
    return app
