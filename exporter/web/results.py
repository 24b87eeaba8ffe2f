"""`GET /v1/abs`. It answers from stored state, and never reads a log."""

from collections.abc import Iterator
from copy import copy

from falcon import HTTPBadRequest, Request, Response
from msgspec import structs

from exporter.config.tokens import Principal
from exporter.core.facts import MAX_NAME_LENGTH
from exporter.core.problems import Failed
from exporter.core.snapshot import Snapshot
from exporter.errors import UserError
from exporter.fleet.results import Fleet
from exporter.ledger import signs
from exporter.ledger.database import Damaged, Unavailable
from exporter.ledger.listing import Selection, newest_sessions
from exporter.outputs.published import Published
from exporter.report.document import Scope, concealed, experiment_results, revealed, session_result
from exporter.report.explanation import check_key
from exporter.report.partial import withhold_shipping
from exporter.web.context import Context, send_json
from exporter.web.explaining import Explaining, Viewer

_PARAMETERS = (
    "experiment",
    "variant",
    "agent",
    "failed",
    "toolErrors",
    "tool",
    "failureCode",
    "hung",
    "limit",
    "page",
    "only",
    "by",
)
_NO_FLEET = "Prometheus has not given the fleet's results; a caller with a token is told why"
_NO_LEDGER = "the ledger cannot be used now; the exporter's log says why"


class ResultsRoute:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._explaining = Explaining(context)

    def on_get(self, request: Request, response: Response) -> None:
        caller = self._context.access.caller(request)
        if unknown := request.params.keys() - _PARAMETERS:
            known = ", ".join(_PARAMETERS)
            raise HTTPBadRequest(description=f"{min(unknown)!r} is not one of: {known}")
        if (only := request.get_param("only")) not in (None, "sessions"):
            raise HTTPBadRequest(description="`only` must be `sessions`, or be left out")
        self._context.see_enrollments()
        state = self._context.published()
        if (snapshot := state.snapshot) is None:
            response.retry_after = 1
            return send_json(response, {"exporter": _state(state)}, 503)
        listing = self._listing(request, caller, snapshot)
        results = {} if only else self._results(request, caller, snapshot)
        # The totals are in memory, so they are served even when the sessions cannot be.
        status = 503 if only and listing["sessions"] is None else 200
        return send_json(response, {**results, **listing, "exporter": _state(state)}, status)

    def _results(
        self, request: Request, caller: Principal | None, snapshot: Snapshot
    ) -> dict[str, object]:
        config = self._context.config()
        declared, url = config.declared.experiments, config.settings.prometheus
        only, key = request.get_param("experiment"), request.get_param("by")
        try:
            if key is not None:
                check_key(key, declared, only)
        except UserError as error:
            raise HTTPBadRequest(description=str(error)) from None
        fleet = self._context.fleet.results(url, config, snapshot.ledger) if url else None
        scope: Scope
        if isinstance(fleet, Fleet):
            experiments, scope, _ = fleet
        else:
            # The cause names an inside address, and may quote what answered there.
            problem = fleet if caller or fleet is None else _NO_FLEET
            experiments, scope = (
                experiment_results(snapshot, declared, self._context.clock()),
                Scope("replica", problem),
            )
            for experiment in experiments if problem else ():
                withhold_shipping(experiment, "are this replica's alone, and not the fleet's")
        if only or key:
            # A fleet's results are shared between requests, so these go on copies.
            experiments = [structs.replace(e, analysis=copy(e.analysis)) for e in experiments]
            self._explaining.explain(experiments, snapshot, only, key, self._viewer(caller))
        shown = revealed(experiments, declared) if caller else concealed(experiments)
        return {"experiments": shown, "scope": scope}

    def _viewer(self, caller: Principal | None) -> Viewer:
        if self._context.config().settings.allow_anonymous or (caller and caller.sees_all):
            return Viewer("all", None)
        return Viewer("own", caller.name) if caller else Viewer("none", None)

    def _listing(
        self, request: Request, caller: Principal | None, snapshot: Snapshot
    ) -> dict[str, object]:
        settings = self._context.config().settings
        sees, principal = self._viewer(caller)
        selection = Selection(
            principal=principal,
            agent=request.get_param("agent"),
            experiment=request.get_param("experiment"),
            variant=request.get_param("variant"),
            failed=request.get_param_as_bool("failed"),
            signs=tuple(_signs(request, snapshot)),
        )
        most = settings.max_sessions
        limit = min(request.get_param_as_int("limit", min_value=0, default=most), most)
        if sees == "none" or limit == 0:
            return {"sessions": [], "nextPage": None, "sees": sees}
        try:
            view = self._context.stores.view
            page, token = newest_sessions(view, selection, limit, request.get_param("page"))
        except UserError as error:
            raise HTTPBadRequest(description=str(error)) from None
        except (Damaged, Unavailable) as error:
            self._context.problems.report(Failed.request, str(error))
            return {"sessions": None, "nextPage": None, "sees": sees, "sessionsProblem": _NO_LEDGER}
        sessions = [session_result(key, session, snapshot.plan) for key, session in page]
        return {"sessions": sessions, "nextPage": token, "sees": sees}


def _signs(request: Request, snapshot: Snapshot) -> Iterator[signs.Sign]:
    for name, sign in (
        ("toolErrors", signs.tool_errors()),
        ("hung", signs.hung_turns(snapshot.plan)),
    ):
        if (is_wanted := request.get_param_as_bool(name)) is False:
            raise HTTPBadRequest(description=f"`{name}` must be `true`, or be left out")
        if is_wanted:
            yield sign
    for name, sign_for in (("tool", signs.tool_errors), ("failureCode", signs.failure_code)):
        if (value := request.get_param(name)) is None:
            continue
        if not 0 < len(value) <= MAX_NAME_LENGTH:
            raise HTTPBadRequest(description=f"`{name}` must be 1 to {MAX_NAME_LENGTH} characters")
        yield sign_for(value)


def _state(state: Published) -> dict[str, object]:
    health = state.health
    progress = "ready" if health.is_ready else "catching_up" if state.snapshot else "replaying"
    return {
        "state": "stuck" if state.is_stuck else progress,
        "notice": health.notice,
        "configValid": health.is_config_valid,
        "recounting": state.is_recounting,
        "sessions": health.sessions,
        "unreadableSessions": health.unreadable_sessions,
        "backlogSessions": health.backlog_sessions,
        "lagSeconds": state.age(health.behind_since),
        "dropped": [
            {"reason": kind.name, "count": count, "explanation": kind.value}
            for kind, count in state.dropped.items()
        ],
    }
