"""For agents in Python: enrolls a session, and writes the log that the sidecar reads.

It runs inside the agent, so what cannot be recorded is a warning, never an exception.
"""

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from exporter.client.arm_memory import ArmMemory
from exporter.client.config_files import ConfigFiles
from exporter.client.event_log import Entry, EventLog, log
from exporter.client.serving import Serving, leaving, warn_of_split
from exporter.config.enrollment import (
    Arms,
    EnrollmentRequest,
    check_folder_name,
    choose_arms,
    instructions_of,
    is_folder_name,
    segments_of,
)
from exporter.config.experiment import Experiment, Variant
from exporter.config.folder import Declared, Files, load_experiments
from exporter.config.reloading import Reloading
from exporter.core.facts import MAX_DOLLARS, MAX_TOKENS
from exporter.core.outcomes import Outcome
from exporter.errors import UserError


class Recorder:
    """`config` is the folder that the sidecar reads.

    Changes to it apply to later sessions. Only `force` reaches those that are open.
    """

    def __init__(
        self,
        state_root: str | os.PathLike[str],
        config: str | os.PathLike[str] | None = None,
        *,
        agent: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._root = Path(os.path.expanduser(state_root)).absolute()
        folder = None if config is None else Path(os.path.expanduser(config)).absolute()
        self._config = ConfigFiles(folder)
        self._agent = agent
        self._clock = clock
        self._files = self._config.read()
        self._experiments = _load(self._files).experiments
        self._reloading = Reloading[Declared]()
        self._config_lock = threading.Lock()

    def session(
        self,
        session_id: str,
        *,
        channel_id: str | None = None,
        purpose: str | None = None,
        attributes: Mapping[str, Any] | None = None,
        user_id: object = None,
        abs: Mapping[str, str | None] | None = None,
    ) -> "RecordedSession":
        """Enrolls a new session, or reopens a known one with the arms that it has.

        `user_id` is taken as text. `abs` has the arms that another system gave the session.
        """
        check_folder_name(session_id, "the session id")
        request = EnrollmentRequest(
            session_id,
            self._agent,
            channel_id,
            purpose,
            dict(attributes or {}),
            user_id=None if user_id is None else _text(user_id),
            abs=dict(abs or {}),
        )
        if request.is_eval:
            return RecordedSession(None)
        experiments = self._current_experiments()
        events, memory = self._files_of(session_id)
        remembered = memory.recall()
        if events.is_empty:
            if (arms := remembered) is None:
                arms = choose_arms(experiments, request, warn_of_split)
            left = [] if remembered is None else sorted(memory.recall_departures())
            events.begin([*_opening(request, arms, experiments), *map(leaving, left)])
        # The log has the last word: another caller may have won, or the write been cut short.
        if (logged := events.arms()) is None:
            return RecordedSession(None)  # so that no arm gets turns that ran without it
        if remembered is None:
            memory.keep(logged)
        arms = logged or remembered or {}  # a log that was trimmed from the top names none
        opening = _opening(request, arms, experiments)
        serving = Serving(request, arms, opening, (events, memory), self._current_experiments)
        return RecordedSession(serving, partial(self.outcome, session_id))

    def outcome(self, session_id: str, name: str, value: float | None) -> bool:
        """Says how well a session went, at any time. The last value wins, and None withdraws it.

        Returns False, with a warning, if it was not recorded.
        """
        try:
            if isinstance(value, str | bytes):
                raise TypeError("an outcome must be a number or a boolean")
            outcome = Outcome(session_id, name, None if value is None else float(value))
            if is_folder_name(session_id):
                events, memory = self._files_of(session_id)
                if not events.is_empty or memory.recall() is not None:
                    # With no opening, so that a deleted log does not come back as a new session.
                    data = {"name": name, "value": outcome.value}
                    return events.append((), ("outcome.recorded", data), None)
            why = "no such session was recorded here"
        except (TypeError, ValueError, OverflowError, AttributeError) as error:
            why = str(error)
        log.warning("left out the outcome %r of session %r: %s", name, session_id, why)
        return False

    def _files_of(self, session_id: str) -> tuple[EventLog, ArmMemory]:
        folder = self._root / (self._agent or "")
        events = EventLog(folder / "sessions" / session_id / "events.ndjson", self._clock)
        return events, ArmMemory(folder, session_id)

    def _current_experiments(self) -> Mapping[str, Experiment]:
        try:
            with self._config_lock:
                if (files := self._config.read()) != self._files:
                    self._files = files
                    self._reloading.start(partial(_load, files), files)
                if declared := self._reloading.finished():
                    self._experiments = declared.experiments
        except UserError as error:
            log.warning("the config is invalid, so the last good one stays: %s", error)
        return self._experiments


class RecordedSession:
    """Read `abs`, `variants` or `instructions` for each turn, since `force` can change them."""

    def __init__(
        self, serving: Serving | None, score: Callable[[str, float | None], bool] | None = None
    ) -> None:
        self._serving = serving
        self._score = score

    @property
    def abs(self) -> Arms:
        """Each experiment's variant key, or None where the session was skipped."""
        return self._serving.answer()[0] if self._serving else {}

    @property
    def variants(self) -> dict[str, Variant]:
        """The declaration of each of those variants."""
        return self._serving.answer()[1] if self._serving else {}

    @property
    def instructions(self) -> str:
        """What to append to the agent's own instructions, on every turn."""
        return instructions_of(self.variants)

    def outcome(self, name: str, value: float | None) -> bool:
        """The same as `Recorder.outcome`. An eval records nothing."""
        return self._score is not None and self._score(name, value)

    def turn(self) -> "Turn":
        """Use it in `with`. The turn fails if that raises, and is cancelled if interrupted."""
        return Turn(self._serving)


class Turn:
    """Any thread may call its methods."""

    def __init__(self, serving: Serving | None) -> None:
        self._serving = serving
        self._id = f"turn_{os.urandom(6).hex()}"
        self._tokens: list[tuple[str, int]] = []  # added up at the end, so threads need no lock
        self._costs: list[tuple[str, float]] = []  # each with its model
        self._unpriced_calls: list[dict[str, Any]] = []
        self._failure: dict[str, str] | None = None
        self._has_ended = False

    def __enter__(self) -> Self:
        if self._serving:
            self._serving.begin_turn()
        self.event("turn.started")
        return self

    # Not @contextmanager, which writes to the agent's exception and so breaks a frozen one.
    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and not self._failure:
            self.fail(kind.__name__, cancelled=not issubclass(kind, Exception))
        self._has_ended = True
        self.event(*self._ending())
        if self._serving:
            self._serving.end_turn()

    def tool_result(self, name: str, *, is_error: bool = False) -> None:
        self.event("action.result", {"toolName": _text(name), "isError": bool(is_error)})

    def usage(
        self,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        cost_usd: float | None = None,
        model: str | None = None,
    ) -> None:
        """Adds one model call's usage. `input_tokens` includes the cached ones.

        With no `cost_usd`, or 0, the sidecar estimates the cost if it knows the `model`.
        """
        if self._has_ended:
            log.warning("left out usage that came after its turn: call it inside the `with`")
        given = {
            "inputTokens": input_tokens,
            "outputTokens": output_tokens,
            "cacheReadTokens": cache_read_tokens,
            "cacheWriteTokens": cache_write_tokens,
        }
        amounts = {key: _amount(value, key, MAX_TOKENS) for key, value in given.items()}
        tokens = {key: int(n) for key, n in amounts.items() if n is not None}
        self._tokens.extend(list(tokens.items()))
        cost = _amount(cost_usd, "costUsd", MAX_DOLLARS)
        is_cost_unknown = cost is None and (cost_usd is not None or not tokens)
        # Gateways give a cost of 0 for a model that they cannot price.
        if is_cost_unknown or (not cost and any(amounts.values())):
            self._unpriced_calls.append(
                {"model": None if model is None else _text(model), **tokens}
            )
        elif cost is not None:
            self._costs.append(("" if model is None else _text(model), cost))

    def fail(self, code: str = "failed", *, cancelled: bool = False) -> None:
        """Makes the turn end as failed, without raising."""
        name = code if isinstance(code, str) else type(code).__name__  # not an error's message
        self._failure = {"code": _text(name), "status": "cancelled" if cancelled else "error"}

    def event(self, type: str, data: Mapping[str, Any] | None = None) -> None:
        """Writes an event of your own, for a derive rule to count."""
        if self._serving:
            self._serving.append((type, data), self._id)

    def _ending(self) -> Entry:
        if self._failure:
            return "turn.failed", self._failure | self._spent()
        return "turn.completed", self._spent()

    def _spent(self) -> dict[str, Any]:
        usage: dict[str, int] = {}
        for key, tokens in self._tokens:
            usage[key] = usage.get(key, 0) + tokens
        spent: dict[str, Any] = {"usage": usage} if usage else {}
        if self._costs:
            spent["cost"] = {"totalUsd": sum(cost for _, cost in self._costs)}
            for model, cost in self._costs:
                if model:
                    by_model = spent["cost"].setdefault("byModel", {})
                    by_model[model] = by_model.get(model, 0) + cost
            if self._unpriced_calls:
                spent["cost"]["isPartial"] = True
        if any(call["model"] for call in self._unpriced_calls):
            spent.setdefault("cost", {})["unpricedCalls"] = self._unpriced_calls
        return spent


def _load(files: Files) -> Declared:
    declared = load_experiments(files)
    for name, experiment in declared.experiments.items():
        if experiment.auto_stop:
            raise UserError(
                f"{declared.paths[name]}: decision.auto_stop: the Recorder cannot see the results, "
                "so it would go on serving a stopped variant; enroll over HTTP, or remove "
                "auto_stop and end the experiment with `force`"
            )
    return declared


def _opening(
    request: EnrollmentRequest, arms: Arms, experiments: Mapping[str, Experiment]
) -> list[Entry]:
    channel = None if request.channel_id is None else _text(request.channel_id)
    assigned = (("ab.assigned", {"experiment": e, "variant": v}) for e, v in arms.items())
    user = {"userId": request.user} if request.user else {}
    kept = {"segments": found} if (found := segments_of(experiments, arms, request)) else {}
    return [("session.started", {"channelId": channel, **user, **kept}), *assigned]


def _text(value: object) -> str:
    """Half a character, as in a name that a model made up, must not cost the event."""
    return str(value).encode(errors="replace").decode()


def _amount(value: Any, name: str, most: float) -> float | None:
    if value is None:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (number := float(value)) <= most:
            return number
    log.warning("left %s out of a turn's usage: it must be a number from 0 to %g", name, most)
    return None
