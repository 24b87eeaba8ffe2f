"""Writes the sessions of users who come back, with every kind of figure that is compared."""

import random
from datetime import timedelta

from tests.support.logs import START, USAGE

USERS = 120
SESSIONS = 420
EXPERIMENT = """
variants: {a: {}, b: {}}
split: {by: user_hash}
slow_turn_seconds: 5
derive: {score: {event: scored, value: data.score}}
outcomes:
  rating: {better: higher}
  merged: {better: higher, missing: 0, wait_days: 2}
decision: {goal: costUsdPerSession, guardrails: {outcome.merged: 20pp}}
"""


def start(log, user, variant):
    started = log.line("session.started", {} if user is None else {"userId": user})
    return log.append(started, log.line("ab.assigned", {"experiment": "exp", "variant": variant}))


def write_session(folders, number, day, *, is_named=True, may_merge=True):
    rng, user = random.Random(number), number % USERS
    log, variant = folders.log(f"ses_{number}", start=START + timedelta(day)), "ab"[user % 2]
    start(log, f"CANARY-{user}" if is_named else None, variant)
    log.append(log.line("scored", {"score": rng.uniform(-1, 2)})).turn(
        tools=rng.randint(1, 5),
        errors=rng.random() < 0.2,
        status="error" if rng.random() < 0.05 else None,
        cost=random.Random(-user).lognormvariate(-3 + user % 2, 0.5) * rng.uniform(0.9, 1.1),
        usage=USAGE | {"outputTokens": rng.randrange(1000)},
    )
    outcomes = {"rating": rng.randint(1, 5), "merged": may_merge and 1, "found": rng.random()}
    for name, value in outcomes.items():
        if rng.random() < 0.7 and value:
            log.append(log.line("outcome.recorded", {"name": name, "value": value}))
    return log
