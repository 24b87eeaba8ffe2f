"""`POST /v1/enrollments`."""

from falcon import HTTPBadRequest, Request, Response
from msgspec import DecodeError, json

from exporter.config.enrollment import EnrollmentRequest, instructions_of, variants_of
from exporter.web.context import Context, send_json


class EnrollmentRoute:
    def __init__(self, context: Context) -> None:
        self._context = context

    def on_post(self, request: Request, response: Response) -> None:
        principal = self._context.access.require(request)
        try:
            asked = json.decode(request.bounded_stream.read(), type=EnrollmentRequest)
            arms = self._context.stores.enroller.enroll(asked, principal.name)
        except (DecodeError, ValueError, RecursionError) as error:
            raise HTTPBadRequest(description=str(error)) from None
        variants = variants_of(self._context.config().declared.experiments, arms)
        answer = {"abs": arms, "instructions": instructions_of(variants), "variants": variants}
        send_json(response, answer)
