"""The fold: a session and some facts give the next session."""

from collections.abc import Iterable
from copy import copy

from msgspec import Raw, Struct, structs

from exporter.core.counts import Counts, add, subtract
from exporter.core.facts import MAX_NAME_LENGTH, Assigned, Counted, Fact, Settled
from exporter.core.metrics import cap_tools
from exporter.core.plan import Plan
from exporter.core.problems import Dropped
from exporter.core.rules import CUSTOM

MAX_EXPERIMENTS = 100
NO_CURSOR = Raw(b"null")
_LATEST_TIME = 253_402_214_400.0  # the last day that `datetime` can show


class Membership(Struct, array_like=True, gc=False):
    """A session's place in one experiment."""

    variant: str | None
    at: float
    base: Counts | None = None  # the session's counts when it joined; None credits the whole log
    settlements: int = 0  # how often the session had settled by then
    counted: bool = True  # False when there was no room for the arm


class Session(Struct, omit_defaults=True, gc=False):
    """A session has one set of counts, however many experiments it is in. Treat it as a value."""

    cursor: Raw = NO_CURSOR  # the source's own
    position: int = 0
    history: int | None = None  # the position where history ends, until it is reached
    channel: str | None = None
    principal: str | None = None  # who enrolled it
    settled: Counts = {}  # as of the last turn's end
    running: Counts = {}  # since then
    settlements: int = 0
    arms: dict[str, Membership] = {}
    epoch: int = 0  # it has been read for every rule whose serial is at most this
    recount: "Session | None" = None  # a second reading, under way, for the later rules

    @property
    def started(self) -> float:
        return min((membership.at for membership in self.arms.values()), default=0)

    @property
    def can_enroll(self) -> bool:
        return self.principal is None and not self.settled.get("turns")

    def folded_for(self, membership: Membership) -> Counts:
        """What the session has done in an experiment, a running turn included."""
        return subtract(add(self.settled, self.running), membership.base or {})

    def settled_for(self, membership: Membership) -> Counts:
        """The same as of its last turn's end. Only the open turns are as of now."""
        has_settled = self.settlements > membership.settlements
        counts = subtract(self.settled, membership.base or {}) if has_settled else {}
        now_open = self.settled.get("openTurns", 0) + self.running.get("openTurns", 0)
        if counts.get("openTurns", 0) == now_open:
            return counts
        return {**counts, "openTurns": now_open}


class Folded(Struct, gc=False):
    session: Session
    turns: list[tuple[Settled, Session]]  # each turn's end, with the session as it then was
    refused: list[Dropped]


def fold(session: Session, facts: Iterable[Fact], plan: Plan) -> Folded:
    session = copy(session)
    folded = Folded(session, [], [])
    for fact in facts:
        if isinstance(fact, Counted):
            session.running = add(session.running, fact.counts)
        elif isinstance(fact, Settled):
            session.settled = add(session.settled, cap_tools(session.running, session.settled))
            session.running = {}
            session.settlements += 1
            if fact.reason:
                folded.turns.append((fact, copy(session)))
        elif isinstance(fact, Assigned):
            if refusal := _assign(session, fact, plan):
                folded.refused.append(refusal)
        else:
            session.channel = session.channel or (fact.channel or "")[:MAX_NAME_LENGTH] or None
            session.principal = session.principal if fact.principal is None else fact.principal
    if session.running:
        session.running = cap_tools(session.running, session.settled)
    return folded


def _assign(session: Session, fact: Assigned, plan: Plan) -> Dropped | None:
    if first := session.arms.get(fact.experiment):
        return None if first.variant == fact.variant else Dropped.conflicting_assignment
    if max(len(fact.experiment), len(fact.variant or "")) > MAX_NAME_LENGTH:
        return Dropped.long_name
    if len(session.arms) >= MAX_EXPERIMENTS and fact.experiment not in plan.declared:
        return Dropped.too_many_experiments
    membership = Membership(fact.variant, min(max(fact.at.timestamp(), 0), _LATEST_TIME))
    if not fact.whole_log:
        so_far = add(session.settled, cap_tools(session.running, session.settled))
        membership.base = {key: value for key, value in so_far.items() if key != "openTurns"}
        membership.settlements = session.settlements
    session.arms = {**session.arms, fact.experiment: membership}
    return None


def graft(session: Session, recount: Session, plan: Plan) -> Session:
    """`session` with the custom counts of a finished second reading, and none of former rules."""

    def merged(own: Counts, recounted: Counts | None) -> Counts:
        custom = {key: n for key, n in (recounted or {}).items() if key.startswith(CUSTOM)}
        return add(plan.in_force(own), custom)

    arms = dict(session.arms)
    for name, membership in arms.items():
        if membership.base is not None and name in recount.arms:
            base = merged(membership.base, recount.arms[name].base)
            arms[name] = structs.replace(membership, base=base)
    return structs.replace(
        session,
        settled=merged(session.settled, recount.settled),
        running=merged(session.running, recount.running),
        arms=arms,
        epoch=recount.epoch,
        recount=None,
    )
