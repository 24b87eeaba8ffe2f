"""The on_sample bridge: what a change in a session adds to each of its arms, and its samples."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from exporter.core.buckets import Buckets, Member, buckets_of
from exporter.core.counters import Metrics, present
from exporter.core.counts import Counts, accumulate, add, subtract
from exporter.core.facts import SessionKey, TurnEnded
from exporter.core.outcomes import outcome_counts, sums_of_outcomes
from exporter.core.plan import Plan
from exporter.core.rules import custom_totals, sessions_key
from exporter.core.session import Membership, Session
from exporter.core.sums import SumsByRatio, add_sums, sums_of
from exporter.core.users import Named

DAY = 86_400


class ArmKey(NamedTuple):
    agent: str
    experiment: str
    variant: str | None  # None gathers the experiment's skips


class Arm(Struct, frozen=True):
    """An arm's totals, or a change to them."""

    key: ArmKey
    started: float
    folded: Counts = {}  # all that has been read, running turns included
    settled: Counts = {}  # the same without running turns
    history: Counts = {}  # the part of `settled` that is from old logs, not live traffic
    days: dict[int, SumsByRatio] = {}  # by the day of assignment (since 1970, UTC)
    outcomes: tuple[str, ...] = ()  # the names that `days` has sums for
    late: Counts = {}  # the part of `history` found after the first replay; counters omit it
    buckets: Buckets | None = None  # unless the unit is known to be the session


class Sample(Struct, frozen=True, rename="camel"):
    """One arm's view of a session at the end of a turn. Its metrics are cumulative."""

    id: str
    experiment: str
    variant: str
    variant_label: str | None
    agent: str | None
    session_id: str
    channel_id: str | None
    metrics: Metrics
    reason: str
    at: datetime


# Sessions are summed in groups that have the same day, sign, unknown counts, rules and outcomes.
_Group = tuple[int, int, tuple[str, ...], tuple[int, ...], tuple[str, ...]]


class _Change:
    """To one arm."""

    def __init__(self) -> None:
        self.started = float("inf")
        self.live: dict[str, int] = {}
        self.history: dict[str, int] = {}
        self.running: dict[str, int] = {}
        self.groups: defaultdict[_Group, list[Counts]] = defaultdict(list)
        self.members: list[Member] = []


class Bridge:
    """Adds up each session's contribution after a change, less its contribution before."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._changes: defaultdict[ArmKey, _Change] = defaultdict(_Change)

    def add(self, agent: str, before: Session, after: Session, *, live: bool) -> None:
        self._contribute(agent, before, -1, live)
        self._contribute(agent, after, 1, live)

    def deltas(self) -> list[Arm]:
        return [self._delta(key, change) for key, change in self._changes.items()]

    def _contribute(self, agent: str, session: Session, sign: int, live: bool) -> None:
        rules, outcomes = tuple(session.rules), session.outcomes
        kind = session.unknown, rules, tuple(outcomes)
        bucket, has_user = None if session.unknown else session.bucket, session.named >= Named.user
        for experiment, membership in session.arms.items():
            if not membership.counted:
                continue
            change = self._changes[ArmKey(agent, experiment, membership.variant)]
            change.started = min(change.started, membership.at)
            totals = change.live if live else change.history
            totals["sessions"] = totals.get("sessions", 0) + sign
            day = int(membership.at // DAY)
            group = change.groups[day, sign, *kind]
            if membership.variant is None:
                group.append({})
                continue
            settled = session.settled_for(membership)
            accumulate(totals, settled, sign)
            if session.running or membership.base or session.children:
                accumulate(change.running, subtract(session.folded_for(membership), settled), sign)
            if rules:
                accumulate(totals, dict.fromkeys(map(sessions_key, rules), 1), sign)
            if session.open_turns or session.children or membership.final:
                thresholds = self._plan.thresholds_of(experiment)
                hung = session.hung_turns(thresholds.hung_turn_seconds, membership)
                settled = {**settled, thresholds.hung_turns: hung}
            group.append({**settled, **outcome_counts(outcomes)} if outcomes else settled)
            bucketing = self._plan.bucketing_of(experiment)
            if bucket is not None and bucketing and bucketing.covers(day, has_user):
                change.members.append(Member(bucket, sign, day, has_user, rules, outcomes, settled))

    def _delta(self, key: ArmKey, change: _Change) -> Arm:
        ratios = [] if key.variant is None else self._plan.ratios_of(key.experiment)
        days: dict[int, SumsByRatio] = {}
        names: dict[str, None] = {}
        for (day, sign, unknown, rules, outcomes), sessions in change.groups.items():
            known = [r for r in ratios if r.counts.isdisjoint(unknown) and r.rule in (None, *rules)]
            sums = sums_of(known, sessions)
            if outcomes and ratios:
                names |= dict.fromkeys(outcomes)
                sums |= sums_of_outcomes(outcomes, sessions)
            days[day] = add_sums(days.get(day, {}), sums, sign)
        # A session has counts for every experiment's rules, and an arm keeps only its own.
        live, history, running = (
            self._plan.without_dropped_rules(counts, key.experiment)
            for counts in (change.live, change.history, change.running)
        )
        settled = add(live, history)
        bucketing = self._plan.bucketing_of(key.experiment) if ratios else None
        buckets = buckets_of(bucketing, ratios, change.members) if bucketing else None
        folded = add(settled, running)
        return Arm(key, change.started, folded, settled, history, days, tuple(names), {}, buckets)


def samples(key: SessionKey, end: TurnEnded, session: Session, plan: Plan) -> Iterator[Sample]:
    """One sample for each arm of a session whose turn just ended. The ledger gives the ids."""
    for experiment, membership in session.arms.items():
        if membership.is_sampled and membership.variant is not None:
            yield Sample(
                id="",
                experiment=experiment,
                variant=membership.variant,
                variant_label=plan.declared.get(experiment, {}).get(membership.variant),
                agent=key.agent or None,
                session_id=key.id,
                channel_id=session.channel,
                metrics=session_metrics(session, experiment, membership, plan),
                reason="turn.completed" if end.status == "completed" else "turn.failed",
                at=end.at,
            )


def session_metrics(session: Session, experiment: str, member: Membership, plan: Plan) -> Metrics:
    counts = session.folded_for(member)
    rules = (rule for rule in plan.rules_of.get(experiment, ()) if session.rules.get(rule.id))
    return present(counts, custom_totals(rules, counts))
