"""The totals of every arm at one moment. A snapshot never changes, so any thread may read it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice

from msgspec import Struct, structs

from exporter.core.bridge import DAY, Arm, ArmKey, Bridge
from exporter.core.buckets import Buckets, outcome_keys
from exporter.core.counters import cap_names
from exporter.core.counts import Counts, add
from exporter.core.facts import MAX_AGENTS
from exporter.core.outcomes import MAX_OUTCOMES, outcome_of, outcome_ratio
from exporter.core.plan import Plan
from exporter.core.rules import CUSTOM, rule_keys, sessions_key
from exporter.core.session import Session
from exporter.core.sums import NO_SUMS, SESSIONS, SumsByRatio, add_sums

MAX_DAYS = 400
_SUMMED_AT_ONCE = 5000
_TOTALS = ("folded", "settled", "history", "late")


class Snapshot(Struct, frozen=True):
    plan: Plan
    arms: Mapping[ArmKey, Arm] = {}
    ledger: str = ""
    created: float = 0
    replayed: bool = False
    dropped: Mapping[str, int] = {}  # the input that these totals lack, by the reason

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
        new = dict.fromkeys(delta.key for delta in deltas if delta.key not in self.arms)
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
            change = structs.replace(delta, late=self._shown(delta.history))
            arms[delta.key] = _sum(arm, _with_room(change, arm, self.plan), started, now)
        return structs.replace(self, arms=arms)

    def _shown(self, counts: Counts) -> Counts:
        """Those whose counters may have been scraped. A rule has none while it is recounted."""
        if not self.replayed:
            return {}
        ids = (revision.id for revision in self.plan.recounted)
        hidden = {key for id in ids for key in (*rule_keys(id), sessions_key(id))}
        return {key: count for key, count in counts.items() if key not in hidden}

    def with_plan(
        self, plan: Plan, sessions: Iterable[tuple[str, Session]], now: float = 0
    ) -> "Snapshot":
        """With the sums that `plan` asks for, and no others.

        Sums that an arm lacks are built from `sessions`, each with its agent. They are read only
        if there is need. Sums that it has stay as they are, with the sessions that have expired.
        """
        arms = {key: _without_unused(arm, plan) for key, arm in self.arms.items()}
        snapshot = structs.replace(self, plan=plan, arms=arms)
        lacking = {key: names for key, arm in arms.items() if (names := _lacking(arm, plan))}
        # Bucket sums are built as a whole, so that all of them cover the same sessions.
        for key, arm in arms.items():
            bucketing = plan.bucketing_of(key.experiment) if key.variant is not None else None
            if not bucketing:
                arms[key] = structs.replace(arm, buckets=None) if arm.buckets else arm
            elif key in lacking or not arm.buckets or arm.buckets.bucketing != bucketing:
                arms[key] = structs.replace(arm, buckets=Buckets(bucketing))
                lacking.setdefault(key, set())
        if not lacking:
            return snapshot
        built = {key: _empty_sums(arms[key], names) for key, names in lacking.items()}
        rows = iter(sessions)
        while page := list(islice(rows, _SUMMED_AT_ONCE)):
            bridge = Bridge(plan)
            for agent, session in page:
                bridge.add(agent, Session(), session, live=False)
            for delta in bridge.deltas():
                if delta.key in lacking:
                    days = _only(lacking[delta.key], delta.days)
                    buckets = _with_room(delta, arms[delta.key], plan).buckets
                    new = Arm(delta.key, 0, days=days, buckets=buckets)
                    built[delta.key] = _sum(built[delta.key], new, 0, now)
        arms |= {key: _sum(arms[key], new, arms[key].started, now) for key, new in built.items()}
        return snapshot


def _subject(key: str) -> str:
    """What stored sums are of: a ratio's key, or for all of an outcome's sums, its ratio's key."""
    name = outcome_of(key)
    return key if name is None else outcome_ratio(name).key


def _stored(arm: Arm) -> set[str]:
    return set(map(_subject, set[str]().union(*arm.days.values())))


def _lacking(arm: Arm, plan: Plan) -> set[str]:
    """A rule's sums are left out, as they come from a recount of the logs."""
    _, experiment, variant = arm.key
    if variant is None:
        return set()
    ratios = [ratio for ratio in plan.ratios_of(experiment) if ratio.rule is None]
    if len(arm.outcomes) >= MAX_OUTCOMES:  # it may have had no room for one that is now declared
        ratios += map(outcome_ratio, plan.outcomes.get(experiment, ()))
    return {ratio.key for ratio in ratios} - _stored(arm)


def _empty_sums(arm: Arm, keys: set[str]) -> Arm:
    """They mark these ratios as built, even if no session has the counts for them."""
    outcomes = tuple(filter(None, map(outcome_of, keys)))
    return Arm(arm.key, 0, days={min(arm.days): dict.fromkeys(keys, NO_SUMS)}, outcomes=outcomes)


def _without_unused(arm: Arm, plan: Plan) -> Arm:
    experiment = arm.key.experiment
    ratios = (*plan.ratios_of(experiment), *map(outcome_ratio, arm.outcomes))
    if _stored(arm) <= (used := {SESSIONS, *(ratio.key for ratio in ratios)}):
        return arm
    totals = {part: plan.without_dropped_rules(getattr(arm, part), experiment) for part in _TOTALS}
    # Other changes of definition have the bucket sums built again. A dropped rule does not.
    unused = (_stored(arm) - used) | (arm.settled.keys() - totals["settled"].keys())
    buckets = arm.buckets and arm.buckets.without({key for key in unused if key.startswith(CUSTOM)})
    return structs.replace(arm, days=_only(used, arm.days), buckets=buckets, **totals)


def _with_room(delta: Arm, arm: Arm, plan: Plan) -> Arm:
    """`delta` without the outcomes that the arm has no room for. Declared ones always fit."""
    declared = plan.outcomes.get(arm.key.experiment, ())
    new = [name for name in delta.outcomes if name not in arm.outcomes and name not in declared]
    if not (refused := new[max(MAX_OUTCOMES - len(arm.outcomes), 0) :]):
        return delta
    kept = _stored(delta) - {outcome_ratio(name).key for name in refused}
    outcomes = tuple(name for name in delta.outcomes if name not in refused)
    buckets = delta.buckets and delta.buckets.without({k for n in refused for k in outcome_keys(n)})
    return structs.replace(delta, days=_only(kept, delta.days), outcomes=outcomes, buckets=buckets)


def _only(subjects: set[str], days: Mapping[int, SumsByRatio]) -> dict[int, SumsByRatio]:
    return {
        day: {key: sums for key, sums in by_ratio.items() if _subject(key) in subjects}
        for day, by_ratio in days.items()
    }


def _sum(arm: Arm, delta: Arm, started: float, now: float) -> Arm:
    days = arm.days | {
        day: add_sums(arm.days.get(day, {}), sums) for day, sums in delta.days.items()
    }
    if len(days) > MAX_DAYS:
        *oldest, kept = sorted(days)[: len(days) - MAX_DAYS + 1]
        for day in oldest:
            days[kept] = add_sums(days[kept], days.pop(day))
    settled = add(arm.settled, cap_names(delta.settled, arm.settled))
    folded = add(arm.folded, cap_names(delta.folded, arm.folded))
    history = add(arm.history, cap_names(delta.history, settled))
    outcomes = tuple(dict.fromkeys((*arm.outcomes, *delta.outcomes)))
    late = add(arm.late, cap_names(delta.late, settled))
    buckets = arm.buckets
    if more := delta.buckets:
        buckets = (buckets or Buckets(more.bucketing)).plus(more, int(now // DAY))
    return Arm(arm.key, started, folded, settled, history, days, outcomes, late, buckets)
