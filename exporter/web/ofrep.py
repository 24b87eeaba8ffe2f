"""OpenFeature's remote evaluation protocol. A flag is an experiment; its value, a variant's key."""

from typing import Any

from falcon import Request, Response
from msgspec import DecodeError, Struct, ValidationError, convert, json

from exporter.config.enrollment import Arms, EnrollmentRequest, variants_of
from exporter.core.users import user_name
from exporter.web.context import Context, send_json

_NOT_ATTRIBUTES = ("agent", "channelId", "purpose", "source")


class _Body(Struct):
    context: dict[str, Any] = {}


class _Refused(Exception):
    def __init__(self, code: str, details: object, status: int = 400) -> None:
        self.status = status
        self.answer = {"errorCode": code, "errorDetails": str(details)}


class OfrepRoute:
    def __init__(self, context: Context) -> None:
        self._context = context

    def on_post(self, request: Request, response: Response) -> None:
        try:
            arms = self._arms(request, may_enroll=True)
        except _Refused as refused:
            return send_json(response, refused.answer, refused.status)
        names = sorted({*arms, *self._context.config().declared.experiments})
        return send_json(response, {"flags": [self._flag(name, arms) for name in names]})

    def on_post_one(self, request: Request, response: Response, key: str) -> None:
        is_declared = key in self._context.config().declared.experiments
        try:
            arms = self._arms(request, may_enroll=is_declared)
            if not is_declared and key not in arms:
                raise _Refused("FLAG_NOT_FOUND", "no experiment has this name", 404)
        except _Refused as refused:
            return send_json(response, {"key": key, **refused.answer}, refused.status)
        return send_json(response, self._flag(key, arms))

    def _arms(self, request: Request, *, may_enroll: bool) -> Arms:
        principal = self._context.access.require(request)
        try:
            attributes = json.decode(request.bounded_stream.read(), type=_Body).context
        except ValidationError as error:
            raise _Refused("INVALID_CONTEXT", error) from None
        except (DecodeError, UnicodeError, RecursionError) as error:
            raise _Refused("PARSE_ERROR", error) from None
        if not (session_id := attributes.pop("targetingKey", None)):
            raise _Refused("TARGETING_KEY_MISSING", "targetingKey must be the session's id")
        fields = {name: attributes.pop(name, None) for name in _NOT_ATTRIBUTES}
        fields["userId"] = user_name(attributes.get("userId"))  # it is an attribute as well
        enroller = self._context.stores.enroller
        try:
            asked = convert(
                fields | {"sessionId": session_id, "attributes": attributes}, EnrollmentRequest
            )
            return enroller.enroll(asked, principal.name) if may_enroll else enroller.arms(asked)
        except (ValidationError, ValueError) as error:
            raise _Refused("INVALID_CONTEXT", error) from None

    def _flag(self, name: str, arms: Arms) -> dict[str, object]:
        if (key := arms.get(name)) is None:
            # With no value, the client uses its default. Python's insists on some variant, and
            # Go's takes a missing value for an error under any other reason.
            return {"key": name, "reason": "DISABLED", "variant": ""}
        metadata: dict[str, str | None] = {}
        experiments = self._context.config().declared.experiments
        if variant := variants_of(experiments, arms).get(name):
            metadata = {
                "label": variant.label,
                "instructions": variant.instructions,
                "model": variant.model,
                "plugins": json.encode(variant.plugins).decode() if variant.plugins else None,
                **{f"tags.{tag}": value for tag, value in variant.tags.items()},
            }
        given = {field: value for field, value in metadata.items() if value}
        is_forced = name in experiments and experiments[name].forced is not None
        reason = "STATIC" if is_forced else "SPLIT"
        return {"key": name, "reason": reason, "value": key, "variant": key, "metadata": given}
