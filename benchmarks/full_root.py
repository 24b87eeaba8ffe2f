"""A state root and a config that use every feature: users, outcomes, segments and a decision."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from benchmarks.state_root import PROFILES, Session, draw_arms, experiment_names, log_path

_EXPERIMENT = """variants: {control: {}, treatment: {}}
split: {by: user_hash, holdout: 0.1}
segments: [plan]
outcomes:
  rating: {better: higher}
  merged: {better: higher, missing: 0, wait_days: 3}
decision: {goal: costUsdPerSession, guardrails: {outcome.merged: 5pp}}
"""
_DAYS = 30
_SESSIONS_PER_USER = 5


def write(folder: Path, sessions: int, experiments: int, seed: int) -> tuple[Path, Path]:
    """The root and the config. The sessions are of the last 30 days, and have long been idle."""
    root, config = folder / "root", folder / "config"
    (config / "ab").mkdir(parents=True)
    for name in experiment_names(experiments):
        (config / "ab" / f"{name}.yaml").write_text(_EXPERIMENT)
    random, now = Random(seed), datetime.now(UTC)
    users = [draw_arms(random, experiments) for _ in range(sessions // _SESSIONS_PER_USER)]
    for _ in range(sessions):
        start = now - timedelta(days=random.uniform(0.1, _DAYS))
        session, user = Session(random, PROFILES["many"], start), random.randrange(len(users))
        started, *lines = session.opening(users[user])
        who = f'"userId":"user-{user}","segments":{{"plan":"plan-{user % 4}"}},"channelId"'
        lines = [started.replace('"channelId"', who), *lines, *session.turn()]
        for name, value in (("rating", random.randint(1, 5)), ("merged", random.randint(0, 1))):
            data = {"name": name, "value": value}
            event = {"index": len(lines), "at": start.isoformat(), "type": "outcome.recorded"}
            lines.append(json.dumps(event | {"data": data}) + "\n")
        path = log_path(root, session.id)
        path.parent.mkdir(parents=True)
        path.write_text("".join(lines), encoding="utf-8")
        os.utime(path, (0, 0))
    return root, config
