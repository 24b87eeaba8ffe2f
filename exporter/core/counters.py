"""What is counted for each session and arm, and the series that show it."""

import re
from bisect import bisect_left
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from msgspec import Struct, structs

from exporter.core.counts import Counts

MICRO = 10**6
NANO = 10**9


class Series(NamedTuple):
    """How a count is exported. A scale is the number of stored units in one shown unit."""

    name: str
    help: str
    kind: Literal["counter", "gauge"] = "counter"
    scale: int = 1
    json_scale: int = 1


class Metrics(Struct, rename="camel", frozen=True):
    """The totals of a session or an arm. A field's JSON name is also its key in `Counts`."""

    turns: Annotated[int, Series("turns_total", "Turns that completed or failed.")]
    turn_failures: Annotated[
        int, Series("turn_failures_total", "Turns that failed, cancellations included.")
    ]
    turn_cancellations: Annotated[
        int, Series("turn_cancellations_total", "Failed turns that were cancelled.")
    ]
    tool_calls: Annotated[int, Series("tool_calls_total", "Tool calls.")]
    tool_errors: Annotated[int, Series("tool_errors_total", "Tool calls that gave an error.")]
    input_tokens: Annotated[int, Series("input_tokens_total", "Input tokens.")]
    output_tokens: Annotated[int, Series("output_tokens_total", "Output tokens.")]
    cache_read_tokens: Annotated[
        int, Series("cache_read_tokens_total", "Tokens read from the prompt cache.")
    ]
    cache_write_tokens: Annotated[
        int, Series("cache_write_tokens_total", "Tokens written to the prompt cache.")
    ]
    cost_usd: Annotated[
        float, Series("cost_usd_total", "Cost in US dollars.", "counter", NANO, NANO)
    ]
    unpriced_turns: Annotated[
        int, Series("unpriced_turns_total", "Completed turns with no recorded cost.")
    ]
    wall_time_ms: Annotated[
        float, Series("wall_time_seconds_total", "Time spent in turns.", "counter", MICRO, 1000)
    ]
    open_turns: Annotated[int, Series("open_turns", "Turns started and not ended.", "gauge")]
    unpriced_failures: Annotated[
        int, Series("unpriced_failures_total", "Failed turns with no recorded cost.")
    ] = 0
    estimated_cost_usd: Annotated[
        float,
        Series(
            "estimated_cost_usd_total",
            "The part of the cost that is estimated from tokens.",
            "counter",
            NANO,
            NANO,
        ),
    ] = 0
    late_priced_turns: Annotated[
        int, Series("late_priced_turns_total", "Unpriced turns whose cost came later.")
    ] = 0
    custom: dict[str, float] = {}


COUNTERS: dict[str, Series] = {
    field.encode_name: field.type.__metadata__[0]
    for field in structs.fields(Metrics)
    if field.name != "custom"
}


def present(counts: Counts, custom: dict[str, float]) -> Metrics:
    values = (scaled(counts.get(key, 0), series.json_scale) for key, series in COUNTERS.items())
    return Metrics(*values, custom)  # type: ignore[arg-type, call-arg]


def scaled(value: int, scale: int) -> float:
    return value if scale == 1 else value / scale


DURATION_BOUNDS = (0.25, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600)
DURATION_KEYS = tuple(f"duration:{bound}" for bound in (*DURATION_BOUNDS, "inf"))


def duration_key(microseconds: int) -> str:
    """The key of the one histogram bucket that a turn of this length falls in."""
    return DURATION_KEYS[bisect_left(DURATION_BOUNDS, microseconds / MICRO)]


TOOL_RESULT = "toolResult:"
TOOL_ERROR = "toolError:"
FAILURE_CODE = "failureCode:"
MODEL_COST = "modelCost:"
MAX_NAMES = 100  # of tools, of failure codes and of models
UNKNOWN = "unknown"  # what is shown for the part of a total that has no name
_OTHER = "other"
# A name can be made up by a model, or be an error's message. So only what looks like an identifier
# is kept, and for a tool, a title of up to three words.
_TOOL_NAME = re.compile(r"(?=.{1,64}\Z)[\w.:/-]+( [\w.:/-]+){0,2}", re.ASCII)
_NAMES = {
    TOOL_RESULT: _TOOL_NAME,
    TOOL_ERROR: _TOOL_NAME,
    FAILURE_CODE: re.compile(r"[\w.:-]{1,64}", re.ASCII),
    MODEL_COST: re.compile(r"[\w.:/@+~-]{1,200}", re.ASCII),
}
_PREFIXES = tuple(_NAMES)


def named_key(prefix: str, name: str) -> str:
    """A name that is too long to keep is not cached either."""
    return _key(prefix, name) if len(name) <= 200 else prefix + _OTHER


@lru_cache(4096)
def _key(prefix: str, name: str) -> str:
    return prefix + (name if _NAMES.get(prefix, _TOOL_NAME).fullmatch(name) else _OTHER)


def by_name(prefix: str, counts: Counts) -> dict[str, int]:
    return {key.removeprefix(prefix): n for key, n in counts.items() if key.startswith(prefix)}


def cap_names(counts: Counts, known: Counts) -> Counts:
    """`counts`, with the names that do not fit beside those of `known` moved to `other`."""
    if len(counts) + len(known) <= MAX_NAMES:
        return counts
    capped = dict(counts)
    for prefix in _PREFIXES:
        other = prefix + _OTHER
        if new := [k for k in counts if k not in known and k.startswith(prefix) and k != other]:
            room = MAX_NAMES - sum(key.startswith(prefix) for key in known if key != other)
            for key in new[max(room, 0) :]:
                capped[other] = capped.pop(key) + capped.get(other, 0)
    return capped
