"""An agent that calls no model.

Any instructions make its replies shorter. Any other model is cheaper, and resolves fewer requests
in Slack. Nothing else matters.
"""

import heapq
import random
import time
from collections.abc import Callable, Generator
from pathlib import Path

from exporter.client.recorder import RecordedSession, Recorder, Turn

_TOOLS = {"get_weather": 0.03, "web_search": 0.08, "read_page": 0.05}  # and how often each fails
_HISTORY_SECONDS = 7 * 86_400

Pauses = Generator[float, None, None]


def write_history(root: Path, config: Path | None, sessions: int, seed: int) -> None:
    """Writes a week of finished sessions, the same ones for the same seed."""
    rng, end = random.Random(seed), time.time() - 600
    now = end
    recorder = Recorder(root, config, clock=lambda: now)
    for number in range(sessions):
        now = end - _HISTORY_SECONDS * (1 - number / sessions)
        for pause in _session(recorder, rng):
            now += pause


def run_live(
    root: Path,
    config: Path | None,
    wait: Callable[[float], bool],
    seed: int | None = None,
    clock: Callable[[], float] = time.time,
) -> None:
    """Starts about two sessions a second, until `wait` returns True.

    A seed always gives the same sessions and ids, so it is only for a root that is new.
    """
    rng, recorder = random.Random(seed), Recorder(root, config, clock=clock)
    due: list[tuple[float, int, Pauses]] = []
    elapsed = 0.0  # by the schedule, so that a busy machine does not change the order of draws

    def schedule(process: Pauses) -> None:
        if (pause := next(process, None)) is not None:
            heapq.heappush(due, (elapsed + pause, id(process), process))

    def arrivals() -> Pauses:
        while True:
            schedule(_session(recorder, rng))
            yield rng.expovariate(2)

    schedule(arrivals())
    while not wait(due[0][0] - elapsed):
        elapsed, _, process = heapq.heappop(due)
        schedule(process)
    for *_, process in due:
        process.close()  # so that running turns end now, as cancelled


def _session(recorder: Recorder, rng: random.Random) -> Pauses:
    session_id = f"ses_{rng.getrandbits(96):024x}"
    channel = rng.choice(["http", "slack"])
    session = recorder.session(session_id, channel_id=channel)
    for _ in range(rng.choice([1, 1, 2, 3])):
        with session.turn() as turn:
            yield from _turn(session, turn, rng)
        yield rng.uniform(1, 5)
    struggles = channel == "slack" and _other_model(session)
    session.outcome("resolved", rng.random() < (0.58 if struggles else 0.92))


def _other_model(session: RecordedSession) -> str | None:
    return next((variant.model for variant in session.variants.values() if variant.model), None)


def _turn(session: RecordedSession, turn: Turn, rng: random.Random) -> Pauses:
    for tool in rng.choices(list(_TOOLS), k=rng.randint(0, 3)):
        yield rng.lognormvariate(-1, 0.6)
        turn.tool_result(tool, is_error=rng.random() < _TOOLS[tool])
    prompt = int(rng.lognormvariate(8, 0.5))
    reply = int(rng.lognormvariate(6, 0.5) * (0.7 if session.instructions else 1))
    yield reply / 300
    model = _other_model(session)
    turn.usage(
        input_tokens=prompt,
        output_tokens=reply,
        cache_read_tokens=prompt // 2,
        cost_usd=(prompt * 2e-6 + reply * 15e-6) * (0.6 if model else 1),
        model=model or "large",
    )
    if (luck := rng.random()) < 0.03:
        turn.fail("rate_limited" if luck < 0.02 else "context_overflow")
    elif rng.random() < 0.02:
        turn.fail("stopped", cancelled=True)
