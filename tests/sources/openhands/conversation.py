"""Writes a conversation as an OpenHands agent server does. All of its text says CANARY."""

import copy
import json
import os
import uuid
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 1, tzinfo=UTC)
TAGS = {"experimentid": "exp", "variant": "a"}
TOKENS = {
    "prompt_tokens": 100,
    "completion_tokens": 10,
    "cache_read_tokens": 80,
    "cache_write_tokens": 5,
}


class Conversation:
    """Each event is a second after the one before. `zone` is the server's, in hours."""

    def __init__(self, root, number=1, now=START, zone=0, parent=None):
        self.id = f"{number:032x}"
        self.path = root / self.id
        self.now = self.created = now
        self.files = []
        self.meters = {}
        self.model = None
        self.zone = zone
        self._source = None
        self._parent = parent and str(uuid.UUID(int=parent))
        (self.path / "events").mkdir(parents=True)

    def tag(self, tags=TAGS):
        meta = {
            "title": "CANARY",
            "secrets": {"key": "CANARY"},
            "tags": tags,
            "created_at": self.created.isoformat(),
            "forked_from_conversation_id": self._source,
            "parent_conversation_id": self._parent,
        }
        self._write("meta.json", meta)
        return self

    def save(self):
        """Brings the usage on disk up to date."""
        meters = {
            name: {
                "model_name": self.model,
                "accumulated_cost": sum(cost["cost"] for cost in costs),
                "accumulated_token_usage": {k: sum(call[k] for call in calls) for k in TOKENS},
                "costs": costs,
                "token_usages": calls,
            }
            for name, (calls, costs) in self.meters.items()
        }
        self._write(
            "base_state.json",
            {"agent": {"api_key": "CANARY"}, "stats": {"usage_to_metrics": meters}},
        )
        return self

    def call(self, meter="default", cost=0.25):
        """One call to a model, not yet saved. Gives its response's id."""
        calls, costs = self.meters.setdefault(meter, ([], []))
        calls.append(TOKENS | {"response_id": f"CANARY-{self.id}-{meter}-{len(calls)}"})
        if cost:
            costs.append({"cost": cost, "timestamp": self.now.timestamp() + 0.5})
        return calls[-1]["response_id"]

    def event(self, kind, **fields):
        self.wait(1)
        at = (self.now + timedelta(hours=self.zone)).replace(tzinfo=None).isoformat()
        event_id = uuid.uuid5(uuid.UUID(self.id), at)
        event = {"id": str(event_id), "timestamp": at, "text": "CANARY", **fields, "kind": kind}
        self.files.append(self._write(f"events/event-{len(self.files):05}-{event_id}.json", event))
        return self

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self

    def status(self, value):
        return self.event("ConversationStateUpdateEvent", key="execution_status", value=value)

    def stop_hook(self, blocked):
        return self.event("HookExecutionEvent", hook_event_type="Stop", blocked=blocked)

    def tool(self, meter="default", cost=0.25, **observation):
        self.event("ActionEvent", tool_name="terminal", llm_response_id=self.call(meter, cost))
        observation = {"content": "CANARY", "is_error": False, **observation}
        return self.event("ObservationEvent", tool_name="terminal", observation=observation)

    def run(self, end="finished", **options):
        """Three seconds, one tool call and one call to the model, whose usage is saved."""
        return self.status("running").tool(**options).save().status(end)

    def fork(self, number, keep_usage):
        """The copies come first, as on a server. `tag` then writes its meta.json."""
        fork = Conversation(self.path.parent, number, self.wait(1).now, self.zone)
        fork.files = [
            fork._write(f"events/{file.name}", json.loads(file.read_text())) for file in self.files
        ]
        fork.meters = copy.deepcopy(self.meters) if keep_usage else {}
        fork._source, fork.created = str(uuid.UUID(self.id)), fork.wait(0.1).now
        return fork.save()

    def _write(self, name, value):
        path = self.path / name
        path.write_text(json.dumps(value))
        for changed in (path, path.parent):
            os.utime(changed, (self.now.timestamp(),) * 2)
        return path
