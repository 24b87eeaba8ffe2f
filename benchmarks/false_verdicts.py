"""Simulates experiments, looks at them all the while, and counts the verdicts.

python -m benchmarks.false_verdicts [--runs N] [SCENARIO ...]
"""

import random
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

from benchmarks.biases import BIASES, SAVINGS, Bias, folded_arms
from benchmarks.simulation import SESSIONS_A_DAY, command_line, looks
from exporter.analysis import verdicts
from exporter.analysis.evidence import ArmSums, Design
from exporter.core.counts import add
from exporter.core.metrics import Thresholds, built_in_ratios
from exporter.core.sums import SESSIONS, add_sums, sums_of

RATIOS = built_in_ratios(Thresholds())


@dataclass(frozen=True)
class Scenario:
    """No weights are declared, so the analysis has only the data to go by."""

    share: float = 0.5  # the treatment's
    ramp_to: float | None = None  # its share from some moment on the second to fifth day
    sigma: float = 1  # of a turn's lognormal cost
    correlated: bool = False  # several turns over about a day, as hard or easy as their session
    failure_rate: float = 0.01
    hang_rate: float = 0.002
    cost_factor: float = 1  # the treatment's
    metrics: tuple[str, ...] = ()  # as in an experiment's definition
    watched: tuple[str, ...] = ()  # the metrics whose verdicts count; all, unless set
    counted: tuple[str, ...] = ("higher", "lower")
    sessions: int = 5000


COST = ("costUsdPerSession", "costUsdPerCompletedTurn")
NO_EFFECT = {
    "50/50": Scenario(correlated=True),
    "80/20": Scenario(0.2, correlated=True),
    "95/5": Scenario(0.05, correlated=True),
    "50/50-heavy": Scenario(sigma=2),
    "80/20-heavy": Scenario(0.2, sigma=2),
    "95/5-heavy": Scenario(0.05, sigma=2),
    "95/5-rare": Scenario(0.05, failure_rate=0.001),
    "95/5-heavy-named": Scenario(0.05, sigma=2, correlated=True, metrics=COST[:1]),
    "ramp": Scenario(0.05, ramp_to=0.5, correlated=True),
    "ramp-slight": Scenario(0.4, ramp_to=0.5, correlated=True),
}
EFFECTS = {
    "cost+20%": Scenario(cost_factor=1.2, watched=COST[:1], sessions=10_000),
    "cost-20%": Scenario(cost_factor=0.8, watched=COST[:1], sessions=10_000),
    "cost+20%-named": Scenario(cost_factor=1.2, metrics=COST[:1], sessions=10_000),
}
SCENARIOS = NO_EFFECT | BIASES | SAVINGS | EFFECTS


class _Arm:
    def __init__(self):
        self.assigned, self.before, self.after, self._sums = Counter(), [], [], {}

    def look(self):
        """Takes in the sessions that changed since the last look."""
        self._sums = add_sums(self._sums, sums_of(RATIOS, self.after))
        self._sums = add_sums(self._sums, sums_of(RATIOS, self.before), -1)
        self.before, self.after = [], []
        named = {ratio.name: self._sums[ratio.key] for ratio in RATIOS}
        return ArmSums(self._sums[SESSIONS].n, named, self.assigned)


def first_verdict(scenario, seed):
    """How many sessions there were at the first verdict, or None if none came."""
    rng = random.Random(f"{seed} {scenario}")
    design = Design(metrics=list(scenario.metrics) or None)
    is_folded = isinstance(scenario, Bias)
    for arms in folded_arms(scenario, rng, design) if is_folded else _arms(scenario, rng):
        for comparison in verdicts.analyse(design, arms).comparisons:
            is_watched = not scenario.watched or comparison.metric.key in scenario.watched
            if is_watched and comparison.verdict in scenario.counted:
                return sum(arm.sessions for arm in arms.values())
    return None


def _arms(scenario, rng):
    """The arms' sums at each look."""
    looked_at = set(looks(scenario.sessions))
    ramp_at = rng.uniform(1, 5) * SESSIONS_A_DAY
    arms = {key: _Arm() for key in ("control", "treatment")}
    due = defaultdict(list)
    for number in range(scenario.sessions):
        share = scenario.ramp_to if scenario.ramp_to and number > ramp_at else scenario.share
        is_treated = rng.random() < share
        arm = arms["treatment" if is_treated else "control"]
        arm.assigned[number // SESSIONS_A_DAY, 1] += 1
        before = None
        for delay, after in _session(scenario, is_treated, rng):
            due[number + delay].append((arm, before, after))
            before = after
        for arm, before, after in due.pop(number, ()):
            arm.before += [] if before is None else [before]
            arm.after.append(after)
        if number + 1 in looked_at:
            yield {key: arm.look() for key, arm in arms.items()}


def _session(scenario, is_treated, rng):
    """The session's counts after each turn, and how many sessions later that is."""
    if rng.random() < scenario.hang_rate:
        yield 0, {"openTurns": 1, Thresholds().hung_turns: 1}
        return
    hardness = rng.lognormvariate(0, 0.7) if scenario.correlated else 1
    delay, counts = 0, {}
    while True:
        counts = add(counts, _turn(scenario, is_treated, hardness, rng))
        yield delay, counts
        if not scenario.correlated or rng.random() < 1 / 3:
            return
        delay += int(rng.expovariate(2 / SESSIONS_A_DAY))


def _turn(scenario, is_treated, hardness, rng):
    size = hardness * rng.lognormvariate(0, scenario.sigma)
    calls = int(rng.expovariate(1 / (3 * hardness)))
    turn = {
        "turns": 1,
        "toolCalls": calls,
        "toolErrors": sum(rng.random() < 0.03 * hardness for _ in range(calls)),
        "wallTimeMs": int(5e6 * hardness * rng.lognormvariate(0, scenario.sigma)),
    }
    if rng.random() < scenario.failure_rate * hardness:
        times = dict.fromkeys(("failedTimeMs", "unpricedTimeMs"), turn["wallTimeMs"])
        return turn | times | {"turnFailures": 1, "unpricedFailures": 1}
    turn["inputTokens"] = int(3000 * size)
    turn["outputTokens"] = int(400 * hardness * rng.lognormvariate(0, scenario.sigma))
    return turn | {"costUsd": int(1e7 * size * (scenario.cost_factor if is_treated else 1))}


def main():
    options = command_line(__doc__, SCENARIOS, runs=100)
    for name in options.scenarios:
        runs = (first_verdict(SCENARIOS[name], seed) for seed in range(options.runs))
        needed = [sessions or float("inf") for sessions in runs]
        early = sum(sessions <= 5000 for sessions in needed)
        line = f"{name:20} a verdict by 5,000 sessions in {early}/{options.runs}"
        line += f" ({early / options.runs:.1%})"
        if name in EFFECTS | SAVINGS:
            most = sorted(needed)[int(0.8 * options.runs)]
            line += f"; half by {statistics.median_high(needed):,}, 80% by {most:,}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
