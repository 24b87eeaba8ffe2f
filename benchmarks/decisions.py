"""Simulates experiments that have a decision, looks at them all the while, and counts the ends.

python -m benchmarks.decisions [--runs N] [SCENARIO ...]
"""

import random
import statistics
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from benchmarks.biases import BIASES, OUTCOME, Agent, Bias, folded_arms
from benchmarks.populations import Population, drawn_arms
from benchmarks.simulation import command_line
from exporter import define_ab
from exporter.analysis.decision import decide
from exporter.analysis.verdicts import analyse
from exporter.core.metrics import ALWAYS_JUDGED, metrics_with
from exporter.report.decisions import Decisions

COST, TIME, RESOLVED = "costUsdPerSession", "wallTimeMsPerTurn", f"outcome.{OUTCOME}"


@dataclass(frozen=True)
class Scenario:
    treatment: Population | Bias  # a bias has both arms
    guardrails: dict = field(default_factory=dict)
    control: Population = Population()  # noqa: RUF009
    weights: tuple[int, ...] = (1, 1)  # the control's first
    goal: str = COST
    outcome: dict = field(default_factory=dict)  # its `missing` and `wait_days`
    sessions: int = 20_000


def _cheaper(**options):
    return Population(price=0.5, **options)


def _lopsided(scenarios):
    return scenarios | {f"{key}-90/10": replace(s, weights=(9, 1)) for key, s in scenarios.items()}


def _folded(treatment, control, guardrails, sessions=5000, **options):
    bias = Bias(treatment, control, told_until_day=options.pop("until", 99), sessions=sessions)
    return Scenario(bias, guardrails, **options)


_HEAVY, _RARE = Population(sigma=2), Population(failures=0.001)
_FAILING = Population(failures=0.02)
_SUCCESSES = Agent(failures=0, successes=0.66, told=(0, 1), told_within_days=2.5)
_RATINGS = Agent(failures=0, successes=0.7, told=(0.3, 0.3))
_WAITING = {"missing": 0, "wait_days": 3}
_POINTS = Scenario(_cheaper(successes=0.61), {RESOLVED: "5pp"})
_WORSE = replace(_SUCCESSES, price=0.5, successes=0.594)

# Each is exactly at a margin, or no better on the goal. To ship is wrong.
AT_MARGIN = _lopsided(
    {
        "points": _POINTS,
        "relative": Scenario(_cheaper(slowness=1.1), {TIME: "10%"}),
        "absolute": Scenario(_cheaper(slowness=1.1), {TIME: 1000}),
        "heavy": Scenario(_cheaper(slowness=1.2, sigma=2), {TIME: "20%"}, _HEAVY),
        "rare-failures": Scenario(_cheaper(failures=0.006), {"failureRate": "0.5pp"}, _RARE),
        "fails-more": Scenario(_cheaper(failures=0.04), control=_FAILING),
    }
) | {
    "points-three": replace(_POINTS, weights=(1, 1, 1)),
    "running-turns": Scenario(BIASES["longer-turns"]),
    "sooner": _folded(
        replace(_SUCCESSES, told_within_days=0.1), _SUCCESSES, {}, goal=RESOLVED, outcome=_WAITING
    ),
    "stopped-points": _folded(_WORSE, _SUCCESSES, {RESOLVED: "6.6pp"}, outcome=_WAITING, until=5),
    "stopped-relative": _folded(_WORSE, _SUCCESSES, {RESOLVED: "10%"}, outcome=_WAITING, until=5),
    "rated-goal": _folded(replace(_RATINGS, told=(0.2, 0.3)), _RATINGS, {}, goal=RESOLVED),
    "rated-guardrail": _folded(
        replace(_RATINGS, price=0.5, successes=0.6, told=(0.2, 0.3)), _RATINGS, {RESOLVED: "10pp"}
    ),
}
# Both to ship and to stop are wrong.
EQUAL = _lopsided(
    {
        "equal": Scenario(_FAILING, {RESOLVED: "5pp", TIME: "10%"}, _FAILING),
        "equal-heavy": Scenario(_HEAVY, {TIME: "20%"}, _HEAVY),
        "equal-rare": Scenario(_RARE, {"failureRate": "0.5pp"}, _RARE),
    }
) | {
    "equal-three": Scenario(_FAILING, {RESOLVED: "5pp"}, _FAILING, (1, 1, 1)),
    # With nothing else in the way, this is the bound alone.
    "equal-unguarded": Scenario(Population(), dict.fromkeys(ALWAYS_JUDGED, "50pp")),
}
BETTER = {
    "large-saving": Scenario(Population(price=0.67)),
    "saving": Scenario(Population(price=0.8, failures=0.02), control=_FAILING),
    "small-saving": Scenario(Population(price=0.9), sessions=60_000),
    "saving-5pp": Scenario(_cheaper(), {RESOLVED: "5pp"}),
    "saving-2pp": Scenario(_cheaper(), {RESOLVED: "2pp"}, sessions=80_000),
    "rated-better": _folded(replace(_RATINGS, successes=0.8), _RATINGS, {}, 20_000, goal=RESOLVED),
}
WORSE = {"fails-far-more": Scenario(_cheaper(failures=0.06), control=_FAILING)}
SCENARIOS = AT_MARGIN | EQUAL | BETTER | WORSE


class End(NamedTuple):
    status: str  # the first ship or stop of any variant, or else "wait"
    sessions: int
    foreseen: int | None  # `sessionsLeft` of a ship, when it was half way there


def run(scenario, seed):
    rng = random.Random(f"{seed} {scenario}")
    keys = ("control", "treatment", "other")[: len(scenario.weights)]
    design = define_ab(
        variants=dict.fromkeys(keys),
        outcomes={OUTCOME: {"better": "higher", **scenario.outcome}},
        decision={"goal": scenario.goal, "guardrails": scenario.guardrails},
    ).design
    every = metrics_with(outcomes=design.outcomes, shares=design.outcomes)
    metrics = [metric for metric in every if metric.key in design.decision.margins]
    if isinstance(scenario.treatment, Bias):
        looks = folded_arms(scenario.treatment, rng, design)
    else:
        populations = dict.fromkeys(keys, scenario.treatment) | {"control": scenario.control}
        looks = drawn_arms(populations, scenario.weights, scenario.sessions, rng)
    past = {}
    for arms in looks:
        sessions, findings = (
            sum(arm.sessions for arm in arms.values()),
            analyse(design, arms, metrics),
        )
        past[sessions] = arms, findings
        statuses = {decision.status for decision in decide(design.decision, findings)}
        if "ship" in statuses:
            half_way = past[min(past, key=lambda seen: abs(seen - sessions / 2))]
            said = Decisions(design, *half_way, dict(zip(keys, keys, strict=True))).results()
            return End("ship", sessions, said[0].sessions_left)
        if "stop" in statuses:
            return End("stop", sessions, None)
    return End("wait", sessions, None)


def shares_foreseen(ends):
    """How often, half way to a ship, the forecast was right within a factor of two.

    The first share is for the sessions that were left, and the second for the sessions in all.
    """
    ratios = [
        float("inf") if end.foreseen is None else end.foreseen / (end.sessions / 2)
        for end in ends
        if end.status == "ship"
    ]
    return (
        statistics.fmean(0.5 <= ratio <= 2 for ratio in ratios),
        statistics.fmean(0.5 <= (1 + ratio) / 2 <= 2 for ratio in ratios),
    )


def main():
    options = command_line(__doc__, SCENARIOS, runs=200)
    for name in options.scenarios:
        ends = [run(SCENARIOS[name], seed) for seed in range(options.runs)]
        counts = Counter(end.status for end in ends)
        ship, stop = (counts[status] / len(ends) for status in ("ship", "stop"))
        line = f"{name:22} ship {ship:6.1%}, stop {stop:6.1%}"
        if name in BETTER | WORSE:
            line += f", half by {statistics.median_high(end.sessions for end in ends):,} sessions"
        if name in BETTER:
            line += ", foreseen in {:.0%} and {:.0%}".format(*shares_foreseen(ends))
        print(line, flush=True)


if __name__ == "__main__":
    main()
