"""`POST /v1/enrollments`."""

from falcon import HTTPBadRequest, Request, Response
from msgspec import DecodeError, json

from exporter.experiments.enrollment import Applicant, instructions_of, variants_of
from exporter.web.context import Context, send_json


class EnrollmentRoute:
    def __init__(self, context: Context) -> None:
        self._context = context

    def on_post(self, request: Request, response: Response) -> None:
        principal = self._context.access.require(request)
        try:
            applicant = json.decode(request.bounded_stream.read(), type=Applicant)
            arms = self._context.stores.enroller.enroll(applicant, principal.name)
        except (DecodeError, ValueError, RecursionError) as error:
            raise HTTPBadRequest(description=str(error)) from None
        variants = variants_of(self._context.status.config.declared.experiments, arms)
        answer = {"abs": arms, "instructions": instructions_of(variants), "variants": variants}
        send_json(response, answer)
