"""Writes Agent SDK logs."""

import json
import os
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 1, tzinfo=UTC)
USAGE = {"inputTokens": 100, "outputTokens": 10, "cacheReadTokens": 80, "cacheWriteTokens": 5}


def compact(event):
    return json.dumps(event, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"


class Log:
    """One session's log. Each event is a second after the one before."""

    def __init__(self, root, session_id="ses_1", agent="", start=START):
        self.id = session_id
        self.path = root / agent / "sessions" / session_id / "events.ndjson"
        self.index = 0
        self.turns = 0
        self._start = start

    def event(self, kind, data=None, turn=None):
        """The next event, not yet written."""
        at = (self._start + timedelta(seconds=self.index)).isoformat(timespec="milliseconds")
        event = {"index": self.index, "sessionId": self.id}
        if turn:
            event["turnId"] = turn
        self.index += 1
        return event | {"at": at.replace("+00:00", "Z"), "type": kind, "data": data or {}}

    def line(self, kind, data=None, turn=None):
        return compact(self.event(kind, data, turn))

    def opening(self, arms=None):
        arms = {"exp": "a"} if arms is None else arms
        lines = [self.line("session.started", {"channelId": "http"})]
        lines += [
            self.line("ab.assigned", {"experiment": e, "variant": v}) for e, v in arms.items()
        ]
        return b"".join(lines)

    def turn_lines(self, tools=1, errors=0, status=None, cost=0.25, usage=USAGE):
        """A turn that lasts `tools` + 2 seconds. With a `status`, it fails."""
        self.turns += 1
        turn = f"turn_{self.turns}"
        lines = [
            self.line("turn.started", {}, turn),
            self.line("message.appended", {"delta": "é", "text": "CANARY é"}, turn),
        ]
        for number in range(tools):
            result = {"toolName": "search", "isError": number < errors, "output": "CANARY"}
            lines.append(self.line("action.result", result, turn))
        if status:
            return [*lines, self.line("turn.failed", {"message": "CANARY", "status": status}, turn)]
        priced = {} if cost is None else {"cost": {"totalUsd": cost}}
        data = {"result": "CANARY", "usage": usage, **priced}
        return [*lines, self.line("turn.completed", data, turn)]

    def append(self, *chunks):
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(b"".join(chunks))
        return self

    def start(self, arms=None):
        return self.append(self.opening(arms))

    def turn(self, **options):
        return self.append(*self.turn_lines(**options))

    def idle(self):
        """Makes it look untouched for years."""
        os.utime(self.path, (0, 0))
        return self

    def replace(self, content):
        """Swaps in a new file, as a copy or a restore does."""
        temporary = self.path.with_suffix(".tmp")
        temporary.write_bytes(content)
        temporary.replace(self.path)
