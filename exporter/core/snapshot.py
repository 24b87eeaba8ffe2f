"""The totals of every arm at one moment. A snapshot never changes, so any thread may read it."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct, structs

from exporter.core.bridge import Arm, ArmKey
from exporter.core.counts import add
from exporter.core.facts import MAX_AGENTS
from exporter.core.metrics import cap_tools
from exporter.core.plan import Plan
from exporter.core.rules import Rule

MAX_DAYS = 400


class Snapshot(Struct, frozen=True):
    plan: Plan
    arms: Mapping[ArmKey, Arm] = {}
    ledger: str = ""
    created: float = 0
    replayed: bool = False
    epoch: int = 0  # every log has been read for the rules whose serial is at most this

    def rules_of(self, experiment: str) -> list[Rule]:
        """The experiment's custom metrics whose totals are complete."""
        rules = self.plan.rules_of.get(experiment, ())
        return [rule for rule in rules if rule.serial <= self.epoch]

    def experiments(self) -> dict[tuple[str, str], dict[str | None, Arm]]:
        """The arms by agent and experiment: declared variants first, and empty ones included."""
        seen = {(key.agent, key.experiment): set[str]() for key in self.arms}
        names = {experiment for _, experiment in seen}
        seen |= {("", name): set() for name in self.plan.declared if name not in names}
        for key in self.arms:
            if key.variant is not None:
                seen[key.agent, key.experiment].add(key.variant)
        experiments = {}
        for (agent, name), found in sorted(seen.items()):
            variants = (*self.plan.declared.get(name, ()), *sorted(found), None)
            keys = (ArmKey(agent, name, variant) for variant in variants)
            experiments[agent, name] = {
                key.variant: self.arms.get(key) or Arm(key, self.created) for key in keys
            }
        return experiments

    def refused(self, deltas: Iterable[Arm], max_arms: int) -> set[ArmKey]:
        """The new arms that there is no room for. Retired experiments have a room of their own."""
        new = [delta.key for delta in deltas if delta.key not in self.arms]
        if not new:
            return set()
        retired = self.plan.retired
        taken = Counter(key.experiment in retired for key in self.arms)
        agents, refused = {key.agent for key in self.arms}, set()
        for key in new:
            room = key.experiment in retired
            is_declared = self.plan.declares(key.experiment, key.variant)
            if taken[room] < max_arms or (is_declared and len(agents | {key.agent}) <= MAX_AGENTS):
                taken[room] += 1
                agents.add(key.agent)
            else:
                refused.add(key)
        return refused

    def plus(self, deltas: Iterable[Arm], now: float) -> "Snapshot":
        arms = dict(self.arms)
        for delta in deltas:
            arm = arms.get(delta.key) or Arm(delta.key, now)
            # Once a series has been published, its start time must not move.
            is_fixed = self.replayed and delta.key in arms
            started = arm.started if is_fixed else min(arm.started, delta.started)
            arms[delta.key] = _sum(arm, _in_force(delta, self.plan), started)
        return structs.replace(self, arms=arms)

    def under(self, plan: Plan) -> "Snapshot":
        """This snapshot without the totals of rules that `plan` no longer has."""
        arms = dict(self.arms)
        for key, arm in arms.items():
            if plan.in_force(arm.settled) != arm.settled:
                days = {day: plan.in_force(sums) for day, sums in arm.days.items()}
                arms[key] = structs.replace(_in_force(arm, plan), days=days)
        return structs.replace(self, plan=plan, arms=arms)


def _in_force(arm: Arm, plan: Plan) -> Arm:
    """A session counts for every experiment's rules, and an arm keeps only its own."""
    totals = (plan.in_force(c, arm.key.experiment) for c in (arm.folded, arm.settled, arm.history))
    folded, settled, history = totals
    return Arm(arm.key, arm.started, folded, settled, history, arm.days)


def _sum(arm: Arm, delta: Arm, started: float) -> Arm:
    days = arm.days | {day: add(arm.days.get(day, {}), sums) for day, sums in delta.days.items()}
    if len(days) > MAX_DAYS:
        *oldest, kept = sorted(days)[: len(days) - MAX_DAYS + 1]
        for day in oldest:
            days[kept] = add(days[kept], days.pop(day))
    settled = add(arm.settled, cap_tools(delta.settled, arm.settled))
    folded = add(arm.folded, cap_tools(delta.folded, arm.folded))
    history = add(arm.history, cap_tools(delta.history, settled))
    return Arm(arm.key, started, folded, settled, history, days)
