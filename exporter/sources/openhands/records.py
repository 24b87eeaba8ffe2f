"""The few fields that we decode from each kind of file.

A value is `Any` where a wrong one should cost only itself, not its whole file.
"""

import json
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

T = TypeVar("T")


class Tags(Struct, frozen=True, gc=False):
    experimentid: Any = None
    experiment_id: Any = None  # as OpenHands' own documentation spells it
    variant: Any = None


class Meta(Struct, gc=False):
    tags: Tags | None = None
    created_at: Any = None
    user_id: Any = None
    forked_from_conversation_id: Any = None
    parent_conversation_id: Any = None

    @property
    def experiment(self) -> Any:
        return self.tags and (self.tags.experimentid or self.tags.experiment_id)


class Observation(Struct, gc=False):
    is_error: Any = None


class Record(Struct, gc=False):
    """An event of any kind."""

    kind: str
    timestamp: Any = None
    key: Any = None
    value: Raw = Raw(b"null")
    tool_name: Any = None
    llm_response_id: Any = None
    observation: Observation | None = None
    hook_event_type: Any = None
    blocked: Any = None
    tool_call_id: Any = None
    tool_kind: Any = None
    status: Any = None
    code: Any = None  # of an error, whose `detail` is never decoded


class Tokens(Struct, frozen=True, gc=False):
    prompt_tokens: Any = 0
    completion_tokens: Any = 0
    cache_read_tokens: Any = 0
    cache_write_tokens: Any = 0
    response_id: Any = None


class Cost(Struct, gc=False):
    cost: Any = 0
    timestamp: Any = None


class Meter(Struct, gc=False):
    """What one model has been used for: the agent's, the condenser's or a subagent's."""

    model_name: Any = None
    accumulated_cost: Any = 0
    accumulated_token_usage: Tokens | None = None
    token_usages: list[Tokens] = []
    costs: list[Cost] = []  # a call with no known price has no entry


class Stats(Struct, gc=False):
    usage_to_metrics: dict[str, Meter] = {}


class BaseState(Struct, gc=False):
    stats: Stats | None = None


class Decoder(Generic[T]):
    """Gives None for a file that is not whole, or not a `kind`."""

    def __init__(self, kind: type[T]) -> None:
        self._decode = msgspec.json.Decoder(kind, float_hook=float).decode

    def __call__(self, text: bytes | Raw) -> T | None:
        try:
            try:
                return self._decode(text)
            except ValueError:  # msgspec refuses a whole file for one lone surrogate or NaN
                value = json.loads(bytes(text), parse_constant=str)
                return self._decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        except (ValueError, RecursionError):
            return None


decode_meta = Decoder(Meta)
decode_record = Decoder(Record)
decode_state = Decoder(BaseState)
decode_fields = Decoder(dict[str, Any])
decode_text = Decoder(str)


def parse_time(value: Any) -> datetime | None:
    """A time without its zone. One that names a zone becomes UTC."""
    try:
        time = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    if not 1970 < time.year < 9999:
        return None
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
