"""The on_sample bridge: what a change in a session adds to each of its arms, and its samples."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from exporter.core.counts import Counts, accumulate, add, column_sums, subtract
from exporter.core.facts import SessionKey, Settled
from exporter.core.fold import Membership, Session
from exporter.core.metrics import Metrics, present
from exporter.core.moments import custom_moments, moments
from exporter.core.plan import Plan
from exporter.core.rules import Rule, custom_totals

DAY = 86_400


class ArmKey(NamedTuple):
    agent: str
    experiment: str
    variant: str | None  # None gathers the experiment's skips


class Arm(Struct, frozen=True):
    """An arm's totals, or a change to them."""

    key: ArmKey
    started: float
    folded: Counts = {}  # to the end of each log
    settled: Counts = {}  # to each session's last turn's end: what the counters show
    history: Counts = {}  # the part of `settled` that was replayed
    days: dict[int, Counts] = {}  # moments, by the day of assignment (since 1970, UTC)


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


class _Delta:
    def __init__(self) -> None:
        self.started = float("inf")
        self.live: dict[str, int] = {}
        self.history: dict[str, int] = {}
        self.unsettled: dict[str, int] = {}  # folded less settled, which is nearly always nothing
        self.days: defaultdict[int, dict[str, int]] = defaultdict(dict)
        # By day and sign. They are summed at the end, which is far quicker than one by one.
        self.moments: defaultdict[tuple[int, int], list[Counts]] = defaultdict(list)


class Bridge:
    """Adds up each session's contribution after a change, less its contribution before."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._deltas: defaultdict[ArmKey, _Delta] = defaultdict(_Delta)

    def add(self, agent: str, before: Session, after: Session, *, live: bool) -> None:
        self._contribute(agent, before, -1, live)
        self._contribute(agent, after, 1, live)

    def deltas(self) -> list[Arm]:
        arms = []
        for key, delta in self._deltas.items():
            days: dict[int, Counts] = dict(delta.days)
            for (day, sign), rows in delta.moments.items():
                days[day] = add(days.get(day, {}), column_sums(rows), sign)
            settled = add(delta.live, delta.history)
            folded = add(settled, delta.unsettled)
            arms.append(Arm(key, delta.started, folded, settled, delta.history, days))
        return arms

    def _contribute(self, agent: str, session: Session, sign: int, live: bool) -> None:
        last: tuple[Counts, Counts] | None = None  # arms that joined together have equal moments
        for experiment, membership in session.arms.items():
            if not membership.counted:
                continue
            delta = self._deltas[ArmKey(agent, experiment, membership.variant)]
            delta.started = min(delta.started, membership.at)
            totals = delta.live if live else delta.history
            totals["sessions"] = totals.get("sessions", 0) + sign
            day = int(membership.at // DAY)
            if membership.variant is None:
                accumulate(delta.days[day], {"sessions": sign})
                continue
            settled = session.settled_for(membership)
            accumulate(totals, settled, sign)
            if session.running or membership.base:
                accumulate(delta.unsettled, subtract(session.folded_for(membership), settled), sign)
            if last is None or last[0] is not settled:
                last = settled, moments(settled)
            delta.moments[day, sign].append(last[1])
            if session.epoch and (rules := _rules_had(session, experiment, self._plan)):
                accumulate(totals, {rule.sessions: 1 for rule in rules}, sign)
                accumulate(delta.days[day], custom_moments(settled, rules), sign)


def samples(key: SessionKey, end: Settled, session: Session, plan: Plan) -> Iterator[Sample]:
    """One sample for each arm of a session whose turn just ended. The ledger gives the ids."""
    for experiment, membership in session.arms.items():
        if membership.variant is not None and membership.counted:
            yield Sample(
                id="",
                experiment=experiment,
                variant=membership.variant,
                variant_label=plan.declared.get(experiment, {}).get(membership.variant),
                agent=key.agent or None,
                session_id=key.id,
                channel_id=session.channel,
                metrics=session_metrics(session, experiment, membership, plan),
                reason=end.reason or "",
                at=end.at,
            )


def session_metrics(session: Session, experiment: str, member: Membership, plan: Plan) -> Metrics:
    counts = session.folded_for(member)
    return present(counts, custom_totals(_rules_had(session, experiment, plan), counts))


def _rules_had(session: Session, experiment: str, plan: Plan) -> list[Rule]:
    return [rule for rule in plan.rules_of.get(experiment, ()) if rule.serial <= session.epoch]
