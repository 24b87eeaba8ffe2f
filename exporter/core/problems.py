"""Every way of dropping input and every error that we survive, each with its explanation."""

import traceback
from enum import Enum

from msgspec import Struct


class Dropped(Enum):
    """The `reason` of `ab_exporter_dropped_total`. The value is what the log says."""

    malformed_line = "dropped a line that is not an event"
    damaged_line = "dropped the remains of an interrupted write, and kept the event beside them"
    oversized_line = "dropped a line longer than max_line_bytes"
    bad_file = "ignored a file that is damaged, or larger than max_line_bytes"
    missing_file = "went on without a file that should be there"
    unread_file = "did not read a file that looks like a log, as only events.ndjson is read"
    unknown_usage = "counted no tokens for a turn, as its usage has other keys"
    bad_field = "ignored a missing or invalid field"
    bad_assignment = "ignored an assignment that names no experiment and variant"
    conflicting_assignment = (
        "an assignment disagrees with the session's first, so its later turns count in no arm"
    )
    long_name = "ignored an assignment with a name over 200 characters"
    too_many_arms = "left a session out of a new arm; raise max_arms or retire an experiment"
    too_many_experiments = "ignored an assignment, as the session is in 100 experiments"
    too_many_outcomes = "ignored an outcome, as 20 other names have values; declare it to make room"
    too_many_open_turns = "stopped timing a turn, as the session has 1,000 open"
    too_many_agents = "skipped an agent's folder, as the root holds 100"
    unreadable = "cannot read this, and will try again"
    rewritten_log = "the log was rewritten, so events from the time already counted are skipped"
    lost_turn = "a log was deleted before the end of its turn was read"
    enrollment_without_log = (
        "an enrolled session has no log or trace after 10 minutes; the agent may have called "
        "another pod's sidecar, or given another session id or agent than those have"
    )
    unknown_model = "left a call unpriced, as its model has no known price; add it to `prices`"
    refused_traces = "refused a request of traces"
    bad_span = "dropped a span whose ids are not valid"
    call_outside_turn = "ignored a model's span that has no agent's span above it"
    missing_parent = "counted a turn late, as the span above it never came"
    missing_turn = "a turn's own span never came, so its calls are counted and the turn stays open"
    undeclared_variant = "ignored a flag's evaluation that gave none of the experiment's variants"
    unclear_flag = "ignored a flag whose evaluations differ, and do not say which is the session's"
    expired_sample = "deleted samples that on_sample had not yet taken"
    evicted_sample = (
        "deleted the oldest samples early, as the data volume is short of room; the counts are "
        "whole. Enlarge the volume, or lower sample_retention_days"
    )


class Failed(Enum):
    """The `kind` of `ab_exporter_errors_total`."""

    derive = "a derive rule failed"
    on_sample = "on_sample failed"
    split = "a split failed, so the session is skipped"
    config = "the config is invalid, so the last good one stays"
    tokens = "the tokens file is invalid, so only the entries that it holds unchanged still work"
    ledger = "the ledger failed"
    watch = "file notifications failed, so changes are found by polling"
    listen = "HTTP is not served yet, and the counting goes on"
    request = "a request could not be answered"
    auto_stop = "a check for auto_stop failed, and will be made again"
    otlp = "an OTLP export failed"
    fatal = "cannot run"


class Problem(Struct, array_like=True, gc=False):
    count: int
    first: str  # the place of the first one, and details that hold nothing of a conversation


class Problems(dict[Dropped | Failed, Problem]):
    def add(self, kind: Dropped | Failed, where: str, count: int = 1) -> None:
        self.setdefault(kind, Problem(0, where)).count += count


def type_and_place(error: BaseException) -> str:
    """Describes an error without its message, which may quote a conversation."""
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    return f"{type(error).__name__} at {frame.f_code.co_filename}:{line}"
