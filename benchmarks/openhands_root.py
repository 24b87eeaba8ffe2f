"""Writes a root of OpenHands conversations, with files as many and as large as a server's."""

import json
import os
import uuid
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any

EXPERIMENT = "plugin-review"
VARIANTS = ("control", "treatment")
_START = datetime(2026, 3, 1, tzinfo=UTC)
_TEXT = 'Run "make test" in the café\'s repository,\nand report each failure. ' * 500
_TOKENS = {
    "inputTokens": ("prompt_tokens", 4000, 9000),
    "outputTokens": ("completion_tokens", 50, 400),
    "cacheReadTokens": ("cache_read_tokens", 0, 3000),
    "cacheWriteTokens": ("cache_write_tokens", 0, 500),
}
_ENDS = {"finished": 90, "error": 5, "stuck": 2, "paused": 3}


def write(root: Path, conversations: int, seed: int) -> dict[str, dict[str, float]]:
    """Gives each variant's `sessions` and metrics, under their names in `report`'s JSON."""
    random = Random(seed)
    totals = {variant: Counter[str]() for variant in VARIANTS}
    previous = None
    for number in range(conversations):
        variant = random.choice(VARIANTS)
        source = previous if random.random() < 0.03 else None
        previous = _Conversation(root, random, _START + timedelta(minutes=10 * number), source)
        for _ in range(random.choices((1, 2, 3), (85, 10, 5))[0]):
            previous.turn()
        previous.save(variant)
        totals[variant].update(previous.own)
    return {
        variant: {**counts, "costUsd": counts["costUsd"] / 1e6}
        for variant, counts in totals.items()
    }


def needed_files(root: Path) -> Iterator[str]:
    """Lists the files that a replay must read."""
    for name in os.listdir(root):
        yield f"{root}/{name}/meta.json"
        yield f"{root}/{name}/base_state.json"
        for event in os.listdir(f"{root}/{name}/events"):
            if event.startswith("event-"):
                yield f"{root}/{name}/events/{event}"


class _Conversation:
    def __init__(
        self, root: Path, random: Random, now: datetime, source: "_Conversation | None"
    ) -> None:
        self.own = Counter(sessions=1)  # its cost is in millionths of a dollar
        self._random = random
        self._id = self._uuid()
        self._path = root / self._id.hex
        self._now = self._created = now
        self._source_id = str(source._id) if source else None
        self._events: list[dict[str, Any]] = list(source._events) if source else []
        self._calls: list[dict[str, Any]] = list(source._calls) if source else []
        self._costs: list[dict[str, Any]] = list(source._costs) if source else []
        self._update("agent", {"llm": {"model": "model"}, "prompt": _TEXT[:3000]})
        self._update("hook_config", {"stop": _TEXT[:2000]})
        self._hook("SessionStart")
        self._event("SystemPromptEvent", system_prompt={"text": _TEXT[:26_000]})

    def turn(self) -> None:
        (end,) = self._random.choices(list(_ENDS), list(_ENDS.values()))
        self._event("MessageEvent", llm_message={"role": "user", "content": _TEXT[:200]})
        self._update("last_user_message_id", self._events[-1]["id"])
        if end == "finished" and self._random.random() < 0.1:
            self._run("finished")
            self._hook("Stop", blocked=True)
        self._run(end)
        if end == "finished":
            self._hook("Stop")
        self.own.update(
            turns=1, turnFailures=int(end != "finished"), turnCancellations=int(end == "paused")
        )

    def save(self, variant: str) -> None:
        (self._path / "events").mkdir(parents=True)
        for number, event in enumerate(self._events):
            self._write(f"events/event-{number:05}-{event['id']}.json", event)
        for name in (".eventlog.lock", f".eventlog-len-{len(self._events)}.marker"):
            (self._path / "events" / name).touch()
        meter = self._meter() | {"costs": self._costs, "token_usages": self._calls}
        stats = {"usage_to_metrics": {"default": meter}}
        self._write("base_state.json", {"agent": _TEXT[:5500], "stats": stats})
        meta = {
            "hook_config": _TEXT[:3500],
            "tags": {"experimentid": EXPERIMENT, "variant": variant},
            "created_at": self._created.isoformat(),
            "forked_from_conversation_id": self._source_id,
        }
        self._write("meta.json", meta)
        os.utime(self._path / "events", (self._now.timestamp(),) * 2)

    def _run(self, end: str) -> None:
        random = self._random
        self._update("execution_status", "running")
        for _ in range(random.randint(1, 4)):
            response, is_error = self._call(), random.random() < 0.05
            self._update("stats", {"usage_to_metrics": {"default": self._meter()}})
            action = {"command": _TEXT[:400]}
            self._event(
                "ActionEvent", action=action, tool_name="terminal", llm_response_id=response
            )
            observation = {"content": _TEXT[: random.randint(200, 2000)], "is_error": is_error}
            self._event("ObservationEvent", tool_name="terminal", observation=observation)
            self.own.update(toolCalls=1, toolErrors=int(is_error))
        self._update("execution_status", end)

    def _call(self) -> str:
        response = f"response-{self._uuid().hex}"
        call: dict[str, Any] = {"model": "model", "response_id": response}
        for ours, (theirs, least, most) in _TOKENS.items():
            call[theirs] = self._random.randint(least, most)
            self.own[ours] += call[theirs]
        cost = 3 * call["prompt_tokens"] + 15 * call["completion_tokens"]
        self.own["costUsd"] += cost
        self._calls.append(call)
        self._costs.append({"cost": cost / 1e6, "timestamp": self._now.timestamp()})
        return response

    def _meter(self) -> dict[str, Any]:
        tokens = {key: sum(call[key] for call in self._calls) for key, _, _ in _TOKENS.values()}
        dollars = sum(cost["cost"] for cost in self._costs)
        return {"accumulated_cost": dollars, "accumulated_token_usage": tokens}

    def _hook(self, kind: str, blocked: bool = False) -> None:
        self._event("HookExecutionEvent", hook_event_type=kind, blocked=blocked, stdout=_TEXT[:400])

    def _update(self, key: str, value: object) -> None:
        self._event("ConversationStateUpdateEvent", key=key, value=value)

    def _event(self, kind: str, **fields: object) -> None:
        self._now += timedelta(milliseconds=self._random.randint(10, 2000))
        at = self._now.replace(tzinfo=None).isoformat()
        self._events.append({"id": str(self._uuid()), "timestamp": at, **fields, "kind": kind})

    def _uuid(self) -> uuid.UUID:
        return uuid.UUID(int=self._random.getrandbits(128), version=4)

    def _write(self, name: str, value: dict[str, Any]) -> None:
        path = self._path / name
        path.write_bytes(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())
        at = datetime.fromisoformat(value["timestamp"]) if "timestamp" in value else self._now
        os.utime(path, (max(at.replace(tzinfo=UTC), self._created).timestamp(),) * 2)
