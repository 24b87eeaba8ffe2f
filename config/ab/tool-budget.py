"""Python can say all that YAML can, and adds functions."""

from exporter import Event, Sample, define_ab, split_by_session_hash, split_if


def failed_searches(event: Event) -> bool:
    return event.data.get("toolName") == "web_search" and event.data.get("isError") is True


def flag_busy_sessions(sample: Sample) -> None:
    if sample.metrics.tool_calls > 50:
        print(f"{sample.session_id} ({sample.variant}) made {sample.metrics.tool_calls} tool calls")


experiment = define_ab(
    variants={
        "unlimited": {"label": "No budget"},
        "frugal": {"label": "Five calls", "instructions": "Use at most five tool calls a turn."},
    },
    split=split_if(lambda session: session.channel_id == "http", split_by_session_hash()),
    # Naming the event type spares the sidecar from decoding every text delta.
    derive={"failedSearches": {"event": "action.result", "value": failed_searches}},
    on_sample=flag_busy_sessions,
)
