"""The fold: a session and some facts give the next session."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import structs

from exporter.core import facts
from exporter.core.counters import (
    FAILURE_CODE,
    MODEL_COST,
    TOOL_ERROR,
    TOOL_RESULT,
    cap_names,
    duration_key,
    named_key,
)
from exporter.core.counts import Counts, accumulate, add
from exporter.core.departures import Departure, Final
from exporter.core.facts import MAX_NAME_LENGTH, MAX_OPEN_TURNS, Fact
from exporter.core.outcomes import MAX_OUTCOMES
from exporter.core.plan import Plan
from exporter.core.problems import Dropped
from exporter.core.segments import kept_attributes
from exporter.core.session import Membership, Session

MAX_EXPERIMENTS = 100
_LATEST_TIME = 253_402_214_400.0  # the last day that `datetime` can show


def fold(session: Session, facts: Iterable[Fact], plan: Plan) -> "Folded":
    folded = Folded(session, plan)
    for fact in facts:
        _HANDLERS[type(fact)](folded, fact)
    folded.finish()
    return folded


class Folded:
    """The next session, and what happened on the way to it."""

    def __init__(self, session: Session, plan: Plan) -> None:
        self.session = structs.replace(session)
        # Each turn that ended after the session's history, with the session as it then was.
        self.turns: list[tuple[facts.TurnEnded, Session]] = []
        self.refused: list[Dropped] = []
        self._plan = plan
        self._running = dict(session.running)
        if plan.rules and session.is_unread:  # no rule has missed anything of it yet
            self.session.rules = session.rules | dict.fromkeys(sorted(plan.rule_ids), True)

    def finish(self) -> None:
        self._settle_between_turns()
        self.session.running = self._running and cap_names(self._running, self.session.settled)

    def _started(self, fact: facts.Started) -> None:
        session = self.session
        session.channel = session.channel or (fact.channel or "")[:MAX_NAME_LENGTH] or None
        session.principal = session.principal if fact.principal is None else fact.principal
        # What is said after a turn may depend on the arm, and would make a segment mislead.
        if fact.attributes and not session.settled.get("turns"):
            kept = kept_attributes(fact.attributes, self._plan.attributes)
            session.attributes = kept | session.attributes

    def _in_bucket(self, fact: facts.InBucket) -> None:
        session = self.session
        if session.bucket is None or fact.named > session.named:
            session.bucket, session.named = fact.bucket, fact.named

    def _assigned(self, fact: facts.Assigned) -> None:
        session = self.session
        if session.parent:
            return
        departure = session.departures.get(fact.experiment)
        if first := session.arms.get(fact.experiment):
            if first.variant != fact.variant:
                if not departure:  # one that has left may well name the variant that it now gets
                    self.refused.append(Dropped.conflicting_assignment)
                if first.variant is not None:
                    self._left(facts.Left(fact.experiment, fact.at.timestamp()), is_move=True)
            elif fact.whole_log and first.base is not None and not departure:
                # An earlier turn has come late, and shows that the session began in the arm.
                whole = structs.replace(first, base=None, settlements=0)
                session.arms = {**session.arms, fact.experiment: whole}
        elif len(fact.experiment) > MAX_NAME_LENGTH or len(fact.variant or "") > MAX_NAME_LENGTH:
            self.refused.append(Dropped.long_name)
        elif len(session.arms) >= MAX_EXPERIMENTS and fact.experiment not in self._plan.declared:
            self.refused.append(Dropped.too_many_experiments)
        else:
            if not 0 <= (at := fact.at.timestamp()) <= _LATEST_TIME:
                at = 0 if at < 0 else _LATEST_TIME
            membership = Membership(fact.variant, at)
            if not fact.whole_log:
                membership.base = self._so_far() if session.settled or self._running else {}
                membership.settlements = session.settlements
            if departure and self._turns_begun > departure.turns:
                membership.final = Final({}, departure.at)
            session.arms = {**session.arms, fact.experiment: membership}

    def _so_far(self) -> Counts:
        counts = add(self.session.settled, cap_names(self._running, self.session.settled))
        return {key: n for key, n in counts.items() if key != "openTurns"}

    def _left(self, fact: facts.Left, is_move: bool = False) -> None:
        session, name, turns = self.session, fact.experiment, fact.after_turns
        if turns is None and name not in session.arms:
            return
        departure = Departure(self._turns_begun if turns is None else turns, fact.at, is_move)
        session.departures = {name: departure} | session.departures
        if turns is None:
            self._leave_between_turns([name], fact.at)
        elif self._turns_begun > turns:  # the first turn that does not count is running
            *earlier, start = session.turn_starts or (fact.at,)
            self._leave([name], start, earlier)

    @property
    def _turns_begun(self) -> int:
        return structs.replace(self.session, running=self._running).turns_begun

    def _due_departures(self) -> list[str]:
        """The experiments in which one more turn would not count."""
        session, begun = self.session, self._turns_begun
        due = (name for name, departure in session.departures.items() if begun >= departure.turns)
        return [name for name in due if name in session.arms and not session.arms[name].final]

    def _leave_between_turns(self, names: list[str], at: float) -> None:
        if names:
            self._checked(facts.Checked(at))  # as live tailing would have by then
            self._settle_between_turns()
            self._leave(names, at, self.session.turn_starts)

    def _leave(self, names: list[str], now: float, turn_starts: Iterable[float]) -> None:
        session, open_for = self.session, tuple(now - start for start in turn_starts)
        session.arms = session.arms | {
            name: session.leaving(session.arms[name], session.departures[name].at, open_for)
            for name in names
            if name in session.arms and not session.arms[name].final
        }

    def _child_of(self, fact: facts.ChildOf) -> None:
        session = self.session
        if session.arms or session.parent:
            return
        if fact.assigned:
            self._assigned(fact.assigned)
        session.parent, session.created = fact.parent, fact.created
        session.arms = {name: structs.replace(m, counted=False) for name, m in session.arms.items()}

    def _turn_started(self, fact: facts.TurnStarted) -> None:
        session = self.session
        if session.departures:
            self._leave_between_turns(self._due_departures(), fact.at.timestamp())
        self._settle_between_turns()
        self._add("openTurns", 1)
        session.is_in_turn = True
        session.turn_starts = (*session.turn_starts[1 - MAX_OPEN_TURNS :], fact.at.timestamp())

    def _tools_used(self, fact: facts.ToolsUsed) -> None:
        self._add("toolCalls", fact.calls)
        for tool, results in fact.results.items():
            self._add(named_key(TOOL_RESULT, tool), results)
        for tool, errors in fact.errors.items():
            self._add("toolErrors", errors)
            self._add(named_key(TOOL_ERROR, tool), errors)

    def _used(self, fact: facts.Used) -> None:
        running, get = self._running, self._running.get
        running["inputTokens"] = get("inputTokens", 0) + fact.input_tokens
        running["outputTokens"] = get("outputTokens", 0) + fact.output_tokens
        running["cacheReadTokens"] = get("cacheReadTokens", 0) + fact.cache_read_tokens
        running["cacheWriteTokens"] = get("cacheWriteTokens", 0) + fact.cache_write_tokens
        running["costUsd"] = get("costUsd", 0) + fact.cost

    def _estimated(self, fact: facts.Estimated) -> None:
        self._add("costUsd", fact.cost)
        self._add("estimatedCostUsd", fact.cost)

    def _spent_on(self, fact: facts.SpentOn) -> None:
        self._add(named_key(MODEL_COST, fact.model), fact.cost)

    def _failed_with(self, fact: facts.FailedWith) -> None:
        self._add(named_key(FAILURE_CODE, fact.code), fact.turns)

    def _unpriced(self, fact: facts.Unpriced) -> None:
        self._add("unpricedTurns" if fact.status == "completed" else "unpricedFailures", 1)
        self._add("unpricedTimeMs", fact.elapsed)

    def _unmetered(self, fact: facts.Unmetered) -> None:
        self._add("unmeteredTurns", 1)
        self._add("unmeteredTimeMs", fact.elapsed)

    def _recorded_late(self, fact: facts.RecordedLate) -> None:
        if fact.has_cost:
            self._add("latePricedTurns", 1)  # the unpriced turns are counters, which cannot fall
            self._add("unpricedTimeMs", -fact.elapsed)
        if fact.has_tokens:
            self._add("unmeteredTurns", -1)
            self._add("unmeteredTimeMs", -fact.elapsed)

    def _turn_ended(self, fact: facts.TurnEnded) -> None:
        session, is_completed = self.session, fact.status == "completed"
        if session.departures and not fact.started:
            self._leave(self._due_departures(), fact.at.timestamp(), session.turn_starts)
        session.resumptions += fact.is_resumed
        if not is_completed:
            self._add("turnFailures", 1)
            self._add("turnCancellations", fact.status == "cancelled")
            self._add("failedTimeMs", fact.elapsed or 0)
        if fact.elapsed is not None:
            self._add("wallTimeMs", fact.elapsed)
            self._add(duration_key(fact.elapsed), not fact.is_resumed)
        else:
            self._add("untimedTurns", not fact.is_resumed)
        self._add("turns", not fact.is_resumed)
        if fact.started:
            self._add("openTurns", -1)
        self._settle()
        if fact.started:
            self._forget_start(fact.started.timestamp())
        if session.history is None and not fact.is_resumed:
            self.turns.append((fact, structs.replace(session)))

    def _turn_ran_on(self, fact: facts.TurnRanOn) -> None:
        self._add("wallTimeMs", fact.elapsed)
        self._add("failedTimeMs", fact.elapsed)

    def _turn_revised(self, fact: facts.TurnRevised) -> None:
        if fact.was == "completed":
            self._add("turnFailures", 1)
            self._add("failedTimeMs", fact.elapsed)
        self._add("turnCancellations", fact.status == "cancelled")

    def _derived(self, fact: facts.Derived) -> None:
        accumulate(self._running, fact.counts)

    def _scored(self, fact: facts.Scored) -> None:
        session = self.session
        logged, declared = session.logged_outcomes, self._plan.outcome_names
        # What is sent has been held to the limit before it was accepted.
        if fact.is_sent:
            session.sent_outcomes = {**session.sent_outcomes, fact.name: fact.value}
        elif (
            fact.name in logged
            or fact.name in declared
            or len(logged.keys() - declared) < MAX_OUTCOMES
        ):
            session.logged_outcomes = {**logged, fact.name: fact.value}
        else:
            self.refused.append(Dropped.too_many_outcomes)

    def _checked(self, fact: facts.Checked) -> None:
        session = self.session
        if not self._plan.has_newly_hung(session, fact.at):
            return
        session.checked = fact.at
        # A hung turn may never end, so what it has done must not wait for that.
        if max(session.turn_starts) + max(self._plan.hung_seconds(session.arms)) <= fact.at:
            session.is_in_turn = False

    def _vanished(self, fact: facts.Vanished) -> None:
        session = self.session
        limit = min(self._plan.hung_seconds(session.arms), default=None)
        alone = structs.replace(session, children={})  # each child has a log of its own
        lost = 0 if limit is None else alone.open_turns - alone.hung_turns(limit)
        self.refused += [Dropped.lost_turn] * lost
        session.lost_turns, session.is_in_turn = lost, False

    def _returned(self, fact: facts.Returned) -> None:
        self.session.lost_turns = None

    def _forget_start(self, start: float) -> None:
        """Of a turn that has ended. If that start is not on record, the oldest one goes."""
        session = self.session
        if not (still_open := session.open_turns):
            session.turn_starts, session.checked = (), 0
            return
        starts = list(session.turn_starts)
        if start in starts:
            starts.remove(start)
        session.turn_starts = tuple(starts[-still_open:])

    def _settle_between_turns(self) -> None:
        if self._running and not self.session.is_in_turn:
            self._settle()

    def _settle(self) -> None:
        session = self.session
        session.settled = add(session.settled, cap_names(self._running, session.settled))
        session.running, session.is_in_turn = {}, False
        session.settlements += 1
        self._running = {}

    def _add(self, key: str, amount: int) -> None:
        if amount:
            self._running[key] = self._running.get(key, 0) + amount


_HANDLERS: dict[type[Fact], Callable[[Folded, Any], None]] = {
    facts.Started: Folded._started,
    facts.InBucket: Folded._in_bucket,
    facts.Assigned: Folded._assigned,
    facts.Left: Folded._left,
    facts.ChildOf: Folded._child_of,
    facts.TurnStarted: Folded._turn_started,
    facts.ToolsUsed: Folded._tools_used,
    facts.Used: Folded._used,
    facts.Estimated: Folded._estimated,
    facts.SpentOn: Folded._spent_on,
    facts.FailedWith: Folded._failed_with,
    facts.Unpriced: Folded._unpriced,
    facts.Unmetered: Folded._unmetered,
    facts.RecordedLate: Folded._recorded_late,
    facts.TurnEnded: Folded._turn_ended,
    facts.TurnRanOn: Folded._turn_ran_on,
    facts.TurnRevised: Folded._turn_revised,
    facts.Derived: Folded._derived,
    facts.Scored: Folded._scored,
    facts.Checked: Folded._checked,
    facts.Vanished: Folded._vanished,
    facts.Returned: Folded._returned,
}
