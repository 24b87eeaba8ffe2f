"""Experiments in which what is recorded favours the treatment, for the other benchmarks.

Their sessions are facts, which go through the sidecar's own fold and bridge.
"""

import heapq
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from benchmarks.simulation import SESSIONS_A_DAY, looks
from exporter.analysis.summary import summaries
from exporter.core import facts
from exporter.core.bridge import DAY, Bridge
from exporter.core.counters import NANO
from exporter.core.fold import fold
from exporter.core.plan import Plan
from exporter.core.session import Session
from exporter.core.snapshot import Snapshot

START = datetime(2026, 3, 1, tzinfo=UTC)
COST = ("costUsdPerSession", "costUsdPerCompletedTurn")
OUTCOME = "resolved"
TIME = ("wallTimeMsPerTurn",)


@dataclass(frozen=True)
class Agent:
    """Each session has one turn. Its cost and its time grow with its size."""

    price: float = 1
    seconds: float = 5
    failures: float = 0.02  # these record no cost
    failure_length: float = 1  # as a multiple of what the turn would have taken
    cancellations: float = 0  # after a tenth of the turn, with no cost either
    hangs: float = 0
    zero_costs: float = 0  # turns that use tokens, and log a cost of 0
    has_times: bool = True
    successes: float = 0  # the share of sessions whose outcome is 1
    told: tuple[float, float] = (0, 0)  # how often a 0, and a 1, is sent
    told_within_days: float = 0


@dataclass(frozen=True)
class Bias:
    treatment: Agent
    control: Agent = Agent()
    sigma: float = 0.3  # of a turn's lognormal size. With steady turns, a bias wins soonest
    seconds_apart: float = DAY / SESSIONS_A_DAY
    told_until_day: float = float("inf")  # when the job that sends outcomes breaks
    metrics: tuple[str, ...] = ()
    watched: tuple[str, ...] = COST
    counted: tuple[str, ...] = ("higher", "lower")
    sessions: int = 5000


_SLOW = Agent(seconds=300)
_UNTIMED = Agent(has_times=False)
BIASES = {
    # Its completed turns are a fifth cheaper, and its failures spend more than three times that.
    "runaway-failures": Bias(Agent(price=0.8, failure_length=60), sigma=1, counted=("lower",)),
    "more-failures": Bias(Agent(failures=0.12), watched=COST[:1]),
    "untimed-failures": Bias(replace(_UNTIMED, failures=0.12), _UNTIMED, watched=COST[:1]),
    "zero-costs": Bias(Agent(zero_costs=1)),
    "some-zero-costs": Bias(Agent(zero_costs=0.2)),
    "hangs": Bias(Agent(hangs=0.15)),
    "early-cancellations": Bias(Agent(cancellations=0.3), watched=TIME),
    "instant-failures": Bias(Agent(failures=1, failure_length=0.01), watched=TIME),
    "long-turns": Bias(_SLOW, _SLOW, seconds_apart=1, watched=()),
    "longer-turns": Bias(Agent(seconds=450), _SLOW, seconds_apart=1, watched=COST[:1]),
}
SAVINGS = {
    "saving": Bias(Agent(price=0.8), sigma=1, watched=COST[:1], counted=("lower",)),
    "saving-long-turns": Bias(
        replace(_SLOW, price=0.8), _SLOW, seconds_apart=1, watched=COST[:1], counted=("lower",)
    ),
}


def folded_arms(bias, rng, design):
    """The arms' sums at each look."""
    plan, due, sessions = Plan(outcomes={"x": tuple(design.outcomes)}), [], {}
    snapshot, started = Snapshot(plan), 0
    for seen in looks(bias.sessions):
        for number in range(started, seen):
            key = rng.choice(("control", "treatment"))
            at = START + timedelta(seconds=number * bias.seconds_apart)
            heapq.heappush(
                due, (at, number, 0, [facts.Assigned("x", key, at), facts.TurnStarted(at)])
            )
            end, said = _end(getattr(bias, key), at, rng.lognormvariate(0, bias.sigma), rng)
            heapq.heappush(due, (end, number, 1, said))
            for sent, outcome in _outcome(getattr(bias, key), end, rng):
                if (sent - START) / timedelta(days=1) < bias.told_until_day:
                    heapq.heappush(due, (sent, number, 2, [outcome]))
        started, news, bridge = seen, {}, Bridge(plan)
        while due and due[0][0] <= at:
            _, number, _, said = heapq.heappop(due)
            news.setdefault(number, []).extend(said)
        for number, said in news.items():
            before = sessions.get(number) or Session()
            sessions[number] = fold(before, said, plan).session
            bridge.add("", before, sessions[number], live=True)
        snapshot = snapshot.plus(bridge.deltas(), at.timestamp())
        yield next(summaries(snapshot, {"x": design}, at.timestamp())).sums


def _outcome(agent, end, rng):
    if any(agent.told):
        value = rng.random() < agent.successes
        if rng.random() < agent.told[value]:
            sent = end + timedelta(days=rng.uniform(0, agent.told_within_days))
            yield sent, facts.Scored(OUTCOME, value * NANO)


def _end(agent, start, size, rng):
    """When a turn ends or is seen to hang, and what a source then says."""
    status, seconds = "completed", agent.seconds * size
    if rng.random() < agent.hangs:
        end = start + timedelta(hours=1)
        return end, [facts.Checked(end.timestamp())]
    if rng.random() < agent.failures:
        status, seconds = "failed", seconds * agent.failure_length
    elif rng.random() < agent.cancellations:
        status, seconds = "cancelled", seconds / 10
    end, elapsed = start + timedelta(seconds=seconds), int(seconds * 1e6) * agent.has_times
    is_priced = status == "completed" and rng.random() >= agent.zero_costs
    said = [] if is_priced else [facts.Unpriced(status, elapsed)]
    if status == "completed":
        cost = int(1e7 * size * agent.price) * is_priced
        said.append(facts.Used(int(3000 * size), int(400 * size), 0, 0, cost))
    else:
        said.append(facts.Unmetered(elapsed))
    return end, [*said, facts.TurnEnded(status, end, elapsed or None, start)]
