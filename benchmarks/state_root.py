"""Writes Agent SDK logs in the shape of real ones, and keeps their true totals."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from typing import NamedTuple

Totals = dict[tuple[str, str], Counter[str]]


class Profile(NamedTuple):
    sessions: int
    turns: int  # at most, in a session
    steps: int  # at most, in a turn
    deltas: int  # on average, in a step


PROFILES = {
    "streaming": Profile(4_000, 4, 10, 70),
    "terse": Profile(10_000, 4, 10, 0),
    "many": Profile(100_000, 2, 2, 0),
}
_FIRST_DAY = datetime(2026, 9, 1, tzinfo=UTC)
_DAYS = 30
_TOOLS = ("read_file", "search", "terminal", "apply_patch", "browse", "get_weather")
# Already escaped for JSON, so that text can be cut from it by the word.
_VOCABULARY = (
    r"let me open \"main.py\" and look;\n the café test fails — 日本語 is cut off ✅ so I fix it"
)
_PROSE = Random(0).choices(_VOCABULARY.split(), k=20_000)


class Session:
    """Yields a log's lines, and counts what they hold."""

    def __init__(self, random: Random, profile: Profile, start: datetime | None = None) -> None:
        self.id = f"ses_{random.getrandbits(96):024x}"
        self.counts = Counter(sessions=1)
        self._random = random
        self._profile = profile
        self._now = start or _FIRST_DAY + timedelta(seconds=random.randrange(_DAYS * 86_400))
        self._index = -1
        self._turn = ""

    def opening(self, arms: dict[str, str | None]) -> Iterator[str]:
        yield self._line("session.started", '{"channelId":"http"}')
        for name, variant in arms.items():
            data = f'{{"experiment":"{name}","variant":{json.dumps(variant)}}}'
            yield self._line("ab.assigned", data)

    def turn(self) -> Iterator[str]:
        random = self._random
        self._turn = f'"turnId":"turn_{self.counts["turns"] + 1}",'
        yield self._line("message.received", f'{{"text":"{self._text(20)}"}}')
        yield self._line("turn.started", "{}")
        started = self._now
        for _ in range(random.randint(1, self._profile.steps)):
            if self._profile.deltas:
                yield from self._stream("reasoning", self._profile.deltas * 2 / 3)
                yield from self._stream("message", self._profile.deltas / 3)
            yield from self._tool_calls()
        ending = self._failure() if random.random() < 0.07 else self._completion()
        self.counts.update(turns=1, wallTimeMs=(self._now - started) // timedelta(milliseconds=1))
        yield ending
        yield self._line("session.waiting", "{}")

    def _stream(self, kind: str, mean: float) -> Iterator[str]:
        text = ""
        for _ in range(1 + int(self._random.expovariate(1 / mean))):
            text += (delta := f" {self._text(self._random.randint(1, 4))}")
            yield self._line(f"{kind}.appended", f'{{"delta":"{delta}","text":"{text}"}}')
        yield self._line(f"{kind}.completed", f'{{"text":"{text}"}}')

    def _tool_calls(self) -> Iterator[str]:
        random, calls, results = self._random, [], []
        for _ in range(random.randint(1, 3)):
            call = (
                f'"callId":"call-{random.getrandbits(96):x}","toolName":"{random.choice(_TOOLS)}"'
            )
            output, is_error = (
                self._text(int(random.lognormvariate(3.7, 1.2))),
                random.random() < 0.05,
            )
            calls.append(f'{{{call},"args":{{}}}}')
            results.append(
                f'{{{call},"output":{{"text":"{output}"}},"isError":{json.dumps(is_error)}}}'
            )
            self.counts.update(toolCalls=1, toolErrors=is_error)
        yield self._line("actions.requested", f'{{"calls":[{",".join(calls)}]}}')
        yield from (self._line("action.result", result) for result in results)
        yield self._line("actions.completed", f'{{"results":[{",".join(results)}]}}')

    def _failure(self) -> str:
        self.counts.update(turnFailures=1)
        return self._line("turn.failed", '{"message":"gave up","status":"error"}')

    def _completion(self) -> str:
        size = self._random.randint(2_000, 90_000)
        usage = {
            "inputTokens": size,
            "outputTokens": self._random.randint(50, 2_000),
            "cacheReadTokens": size // 2,
            "cacheWriteTokens": size // 20,
        }
        self.counts.update(usage, costUsd=size / 500_000)
        rest = json.dumps({"usage": usage, "cost": {"totalUsd": size / 500_000}}, separators=",:")
        return self._line("turn.completed", f'{{"result":"{self._text(30)}",{rest[1:]}')

    def _text(self, words: int) -> str:
        first = self._random.randrange(len(_PROSE) // 2)
        return " ".join(_PROSE[first : first + words])

    def _line(self, kind: str, data: str) -> str:
        self._index += 1
        self._now += timedelta(milliseconds=self._random.getrandbits(8))
        at = self._now.isoformat(timespec="milliseconds")[:-6]
        head = f'"index":{self._index},"sessionId":"{self.id}",{self._turn}"at":"{at}Z"'
        return f'{{{head},"type":"{kind}","data":{data}}}\n'


def log_path(root: Path, session_id: str) -> Path:
    return root / "sessions" / session_id / "events.ndjson"


def experiment_names(count: int) -> list[str]:
    return [f"exp-{number}" for number in range(count)]


def draw_arms(random: Random, experiments: int) -> dict[str, str | None]:
    variants = random.choices(("control", "treatment", None), (9, 9, 2), k=experiments)
    return dict(zip(experiment_names(experiments), variants, strict=True))


def write(root: Path, profile: Profile, seed: int, experiments: int = 2) -> Totals:
    """The logs look as if they had been idle for long."""
    random = Random(seed)
    totals: Totals = defaultdict(Counter)
    for _ in range(profile.sessions):
        session, arms = Session(random, profile), draw_arms(random, experiments)
        lines = list(session.opening(arms))
        for _ in range(random.randint(1, profile.turns)):
            lines += session.turn()
        path = log_path(root, session.id)
        path.parent.mkdir(parents=True)
        path.write_text("".join(lines), encoding="utf-8")
        os.utime(path, (0, 0))
        for name, variant in arms.items():
            if variant:
                totals[name, variant].update(session.counts)
    os.sync()  # or writing it back would disturb the first timings
    return totals
