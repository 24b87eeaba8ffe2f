"""`POST /v1/outcomes`."""

from typing import Annotated

from falcon import HTTPBadRequest, Request, Response
from msgspec import DecodeError, Meta, Struct, json

from exporter.core.outcomes import MAX_BATCH, Outcome
from exporter.errors import UserError
from exporter.web.context import Context, send_json


class _Body(Struct, forbid_unknown_fields=True):
    outcomes: Annotated[list[Outcome], Meta(max_length=MAX_BATCH)]


class OutcomesRoute:
    def __init__(self, context: Context) -> None:
        self._context = context

    def on_post(self, request: Request, response: Response) -> None:
        caller = self._context.access.require(request)
        try:
            outcomes = json.decode(request.bounded_stream.read(), type=_Body).outcomes
            places = self._context.stores.scorer.score(
                outcomes, None if caller.sees_all else caller.name
            )
        except (DecodeError, UnicodeError, RecursionError, UserError) as error:
            raise HTTPBadRequest(description=f"nothing was recorded: {error}") from None
        unknown = list(dict.fromkeys(outcomes[place].session_id for place in places))
        send_json(response, {"recorded": len(outcomes) - len(places), "unknown": unknown})
