"""Simulates experiments that assign users, looks all the while, and counts verdicts and alarms.

python -m benchmarks.users [--runs N] [SCENARIO ...]
"""

import random
from collections import Counter
from dataclasses import dataclass, field

from benchmarks.simulation import command_line, looks
from exporter.analysis.columns import columns_of
from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.verdicts import analyse
from exporter.core.buckets import Buckets, buckets_of
from exporter.core.parts import Part, fill_rows
from exporter.core.plan import Plan
from exporter.core.sums import Terms, add_sums, sums_of
from exporter.core.users import bucket_of

DAYS = 20
HEAVY_USERS = 3
RATIOS, BUCKETING = Plan().ratios_of("exp"), Plan().bucketing_of("exp")
TERMS = Terms(RATIOS)


@dataclass(frozen=True)
class Scenario:
    users: int
    sessions: int
    share: float = 0.5  # the treatment's, of the users
    heavy: float = 0  # the share of all sessions that each of the heavy users has
    cost_factor: float = 1  # the treatment's
    lost: float = 0  # the share of the treatment's users whose logs never come
    ramp_to: float | None = None  # its share of the users who first come in the second half
    unit: str = field(default="user", repr=False)  # either one analyses the same seeded runs


NO_EFFECT = {
    f"{users}{split}{kind}": Scenario(users, sessions, share, heavy)
    for users, sessions in ((200, 4000), (5000, 15_000), (40_000, 60_000))
    for split, share in (("", 0.5), ("-90/10", 0.1))
    for kind, heavy in (("", 0), ("-heavy", 0.03))
}
EFFECTS = {
    "cost+20%": Scenario(5000, 15_000, cost_factor=1.2),
    "cost-20%": Scenario(5000, 15_000, cost_factor=0.8),
    "cost-20%-heavy": Scenario(5000, 15_000, heavy=0.03, cost_factor=0.8),
    "lost-30%": Scenario(5000, 15_000, lost=0.3),
    "ramp": Scenario(5000, 15_000, 0.1, ramp_to=0.5),
}
SCENARIOS = NO_EFFECT | EFFECTS | {"200-by-session": Scenario(200, 4000, unit="session")}


def findings_of(scenario, seed):
    """Which of "verdict", "cost", "mismatch" and "shift" one run ever shows."""
    unit = scenario.unit
    sessions = _sessions(scenario, random.Random(f"{seed} {scenario}"))
    shares = {"control": 1 - scenario.share, "treatment": scenario.share}
    design = Design(unit=unit, control="control", shares=None if scenario.ramp_to else shares)
    arms, seen, start = {key: _Arm(unit) for key in shares}, set(), 0
    for end in looks(len(sessions)):
        new, start = sessions[start:end], end
        sums = {key: arm.look([m for k, m in new if k == key]) for key, arm in arms.items()}
        found = analyse(design, sums)
        judged = {c.metric.key for c in found.comparisons if c.verdict in ("higher", "lower")}
        signs = {
            "verdict": judged,
            "cost": "costUsdPerSession" in judged,
            "mismatch": found.mismatch,
            "shift": found.steady_since,
        }
        seen |= {name for name, is_shown in signs.items() if is_shown}
    return seen


class _Arm:
    def __init__(self, unit):
        self._unit, self._assigned, self._buckets = unit, Counter(), Buckets(BUCKETING)
        self._sums = sums_of(RATIOS, [])

    def look(self, members):
        self._assigned.update((day, 1) for day, _ in members)
        parts = [part for _, part in members]
        if self._unit == "user":
            fill_rows(parts, TERMS)
            self._buckets = self._buckets.plus(buckets_of(BUCKETING, RATIOS, TERMS, {0: parts}), 0)
        else:
            self._sums = add_sums(self._sums, sums_of(RATIOS, [part.counts for part in parts]))
        named = {ratio.name: self._sums[ratio.key] for ratio in RATIOS}
        columns = columns_of(self._buckets, RATIOS, {}, set())
        return ArmSums(self._assigned.total(), named, self._assigned, buckets=columns)


def _sessions(scenario, rng):
    """In order of time. A user stays for a few days, and has a cost and a luck of their own."""
    activity = [rng.lognormvariate(0, 1) for _ in range(scenario.users)]
    heavy = round(scenario.heavy * scenario.sessions)
    rest = scenario.sessions - scenario.users - HEAVY_USERS * heavy
    counts = Counter(rng.choices(range(scenario.users), activity, k=rest))
    counts.update(dict.fromkeys(range(HEAVY_USERS), heavy))
    timed = []
    for user in range(scenario.users):
        first, stay = rng.uniform(0, DAYS), rng.expovariate(1 / 3)
        share = scenario.ramp_to if scenario.ramp_to and first > DAYS / 2 else scenario.share
        is_treated = rng.random() < share
        if is_treated and rng.random() < scenario.lost:
            continue
        key, factor = ("treatment", scenario.cost_factor) if is_treated else ("control", 1)
        bucket, hardness = bucket_of(str(rng.random())), rng.lognormvariate(0, 0.5)
        for _ in range(1 + counts[user]):
            at, size = first + stay * rng.random(), hardness * rng.lognormvariate(0, 0.8)
            turn = {
                "turns": 1,
                "turnFailures": int(rng.random() < 0.02 * hardness**2),
                "toolCalls": int(3 * size),
                "wallTimeMs": int(5e6 * size),
                "inputTokens": int(3000 * size),
                "outputTokens": int(400 * hardness * rng.random()),
                "costUsd": int(1e7 * size * factor),
            }
            turn["failedTimeMs"] = turn["turnFailures"] * turn["wallTimeMs"]
            timed.append((at, key, (int(at), Part(1, turn, bucket, has_user=True))))
    return [(key, member) for _, key, member in sorted(timed, key=lambda each: each[0])]


def main():
    options = command_line(__doc__, SCENARIOS, runs=100)
    for name in options.scenarios:
        runs = (findings_of(SCENARIOS[name], seed) for seed in range(options.runs))
        seen = Counter(sign for run in runs for sign in run)
        counts = (f"{sign} {seen[sign]}" for sign in ("verdict", "cost", "mismatch", "shift"))
        print(f"{name:20} of {options.runs} runs: {', '.join(counts)}", flush=True)


if __name__ == "__main__":
    main()
