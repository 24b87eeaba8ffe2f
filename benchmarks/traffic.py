"""An agent under load: 200 sessions that stream 10,000 events a second in all."""

import itertools
import multiprocessing
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from random import Random

from benchmarks.state_root import PROFILES, Session, draw_arms, log_path

SESSIONS = 200
EVENTS_PER_SECOND = 10_000


@contextmanager
def streaming(root: Path, seed: int, experiments: int = 2) -> Iterator[None]:
    random = Random(f"{seed} {len(os.listdir(root / 'sessions'))}")  # new sessions each time
    agent = multiprocessing.Process(target=_stream, args=(root, random, experiments))
    agent.start()
    try:
        time.sleep(10)  # until every session is under way, and watched
        yield
        assert agent.is_alive(), "the agent could not keep up its rate"
    finally:
        agent.kill()
        agent.join()


def _stream(root: Path, random: Random, experiments: int) -> None:
    logs = []
    for _ in range(SESSIONS):
        session = Session(random, PROFILES["streaming"], start=datetime.now(UTC))
        log_path(root, session.id).parent.mkdir()
        turns = itertools.chain.from_iterable(iter(session.turn, None))
        lines = itertools.chain(session.opening(draw_arms(random, experiments)), turns)
        logs.append((log_path(root, session.id).open("ab", buffering=0), lines))
    started = time.monotonic()
    for written in itertools.count():
        file, lines = random.choice(logs)
        file.write(next(lines).encode())
        if written % 10 == 0:
            ahead = started + written / EVENTS_PER_SECOND - time.monotonic()
            assert ahead > -1
            time.sleep(max(ahead, 0))
