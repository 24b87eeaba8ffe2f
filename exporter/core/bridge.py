"""What a change in a session adds to each of its arms, and the samples that go to `on_sample`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct, structs

from exporter.core.buckets import Buckets, buckets_of
from exporter.core.counters import Metrics, present
from exporter.core.counts import Counts, accumulate, add, subtract
from exporter.core.facts import SessionKey, TurnEnded
from exporter.core.metrics import MOVED_SESSIONS
from exporter.core.outcomes import outcome_counts, sums_of_outcomes
from exporter.core.parts import Part, fill_rows, total_of
from exporter.core.plan import Plan
from exporter.core.rules import custom_totals, sessions_key
from exporter.core.session import Membership, Session
from exporter.core.sums import SESSIONS, Ratio, SumsByRatio, Terms, add_sums, terms_of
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


class _Share(Struct, gc=False):
    """What a session adds to each of the arms that it joined and left at the same points."""

    part: Part
    settled: Counts
    running: Counts = {}


class _Change:
    """To one arm."""

    def __init__(self) -> None:
        self.started = float("inf")
        self.live: dict[str, int] = {}
        self.history: dict[str, int] = {}
        self.running: dict[str, int] = {}
        self.days: defaultdict[int, list[Part]] = defaultdict(list)


class Bridge:
    """Adds up each session's contribution after a change, less its contribution before."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._changes: defaultdict[tuple[str, str, str | None], _Change] = defaultdict(_Change)
        self._parts: list[Part] = []

    def add(self, agent: str, before: Session, after: Session, *, live: bool) -> None:
        is_in_mid_turn = (
            before.settlements == after.settlements
            and before.open_turns == after.open_turns
            and structs.replace(before, running=after.running) == after
        )
        if is_in_mid_turn:
            self._add_running(agent, after, subtract(after.running, before.running))
        else:
            if before.arms:
                self._contribute(agent, before, -1, live)
            self._contribute(agent, after, 1, live)

    def deltas(self) -> list[Arm]:
        experiments = {name for (_, name, _), change in self._changes.items() if change.days}
        ratios = (ratio for name in sorted(experiments) for ratio in self._plan.ratios_of(name))
        terms = terms_of(tuple(dict.fromkeys(ratios)))
        fill_rows(self._parts, terms)
        return [self._delta(ArmKey(*key), change, terms) for key, change in self._changes.items()]

    def _add_running(self, agent: str, session: Session, more: Counts) -> None:
        """No sum holds what is running, so there is none to work out."""
        more = {key: count for key, count in more.items() if count}
        for experiment, membership in session.arms.items() if more else ():
            if membership.is_sampled:
                change = self._changes[agent, experiment, membership.variant]
                change.started = min(change.started, membership.at)
                accumulate(change.running, more)

    def _contribute(self, agent: str, session: Session, sign: int, live: bool) -> None:
        shares: dict[object, _Share] = {}
        for experiment, member in session.arms.items():
            if not member.counted:
                continue
            variant, at = member.variant, member.at
            # Nearly always, all its arms have the whole of it.
            is_whole = not (member.base or member.settlements or member.final)
            kind = variant is None if is_whole else experiment
            if not (share := shares.get(kind)):
                share = shares[kind] = self._share(session, experiment, member, sign)
            change = self._changes[agent, experiment, variant]
            if at < change.started:
                change.started = at
            change.days[int(at // DAY)].append(share.part)
            accumulate(change.live if live else change.history, share.settled, sign)
            if share.running:
                accumulate(change.running, share.running, sign)

    def _share(self, session: Session, experiment: str, member: Membership, sign: int) -> _Share:
        if member.variant is None:
            return _Share(Part(sign, row=(sign,)), {"sessions": 1})
        counts = session.settled_for(member)
        running: Counts = {}
        rules, outcomes = tuple(session.rules), session.outcomes
        settled = {"sessions": 1, **counts}
        if rules:
            settled |= dict.fromkeys(map(sessions_key, rules), 1)
        if session.running or member.base or session.children:
            change = subtract(session.folded_for(member), counts)
            running = {key: n for key, n in change.items() if n or key not in counts}
        if session.open_turns or session.children or member.final:
            counts = dict(counts)
            for limits in self._plan.all_thresholds:
                counts[limits.hung_turns] = session.hung_turns(limits.hung_turn_seconds, member)
            if member.final and session.departures[experiment].is_move:
                counts[MOVED_SESSIONS] = 1
        bucket, has_user = None if session.unknown else session.bucket, session.named >= Named.user
        part = Part(sign, counts, bucket, has_user, rules, outcomes, session.unknown)
        self._parts.append(part)
        return _Share(part, settled, running)

    def _delta(self, key: ArmKey, change: _Change, terms: Terms) -> Arm:
        plan = self._plan
        # A session has counts for every experiment's rules, and an arm keeps only its own.
        live, history, running = (
            counts and plan.without_dropped_rules(counts, key.experiment)
            for counts in (change.live, change.history, change.running)
        )
        settled = add(live, history)
        totals = Arm(key, change.started, add(settled, running), settled, history)
        if not change.days:
            return totals
        ratios = [] if key.variant is None else plan.ratios_of(key.experiment)
        days, outcomes = _sums_by_day(ratios, terms, change.days)
        bucketing = plan.bucketing_of(key.experiment) if ratios else None
        buckets = bucketing and buckets_of(bucketing, ratios, terms, change.days)
        return structs.replace(totals, days=days, outcomes=outcomes, buckets=buckets)


def _sums_by_day(
    ratios: list[Ratio], terms: Terms, parts_by_day: Mapping[int, list[Part]]
) -> tuple[dict[int, SumsByRatio], tuple[str, ...]]:
    """With the names of the outcomes that they have sums for."""
    alike: defaultdict[tuple[tuple[str, ...], tuple[int, ...]], defaultdict[int, list[Part]]]
    alike = defaultdict(lambda: defaultdict(list))
    scored: defaultdict[tuple[int, int, tuple[str, ...]], list[Counts]] = defaultdict(list)
    for day, parts in parts_by_day.items():
        for part in parts:
            alike[part.unknown, part.rules][day].append(part)
            if part.outcomes:
                counts = {**part.counts, **outcome_counts(part.outcomes)}
                scored[day, part.sign, tuple(part.outcomes)].append(counts)
    days: dict[int, SumsByRatio] = {}
    for (unknown, rules), by_day in alike.items():
        known = (r for r in ratios if not unknown or r.counts.isdisjoint(unknown))
        keys = [ratio.key for ratio in known if ratio.rule is None or ratio.rule in rules]
        for day, parts in by_day.items():
            days[day] = add_sums(days.get(day, {}), terms.sums(keys, total_of(parts)))
    for (day, sign, names), sessions in scored.items():
        sums = {k: s for k, s in sums_of_outcomes(names, sessions).items() if k != SESSIONS}
        days[day] = add_sums(days[day], sums, sign)
    return days, tuple(dict.fromkeys(name for *_, names in scored for name in names))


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
