"""Adds to a session what a second reading of its log gave, for the rules that it had missed."""

from collections.abc import Collection

from msgspec import structs

from exporter.core.counts import Counts, add
from exporter.core.plan import Plan
from exporter.core.rules import rule_keys
from exporter.core.session import Membership, Session


def missed_rules(session: Session, plan: Plan) -> frozenset[int]:
    return plan.rule_ids - session.complete_rules


def start_of_recount(session: Session, history: int) -> Session:
    """An unread session that will leave each experiment at the same turn as this one."""
    arms = {
        name: Membership(member.variant, member.at)
        for name, member in session.arms.items()
        if member.final and member.base is None  # the log need not name this arm
    }
    return Session(history=history, arms=arms, departures=session.departures)


def merge_recount(session: Session, recount: Session, ids: Collection[int], plan: Plan) -> Session:
    keys = [key for rule_id in ids for key in rule_keys(rule_id)]

    def merged(stored: Counts, recounted: Counts | None) -> Counts:
        """A log can lose lines, so a rule that returns never gets less than it had."""
        found = {key: max(stored.get(key, 0), (recounted or {}).get(key, 0)) for key in keys}
        return {
            **plan.without_dropped_rules(stored),
            **{key: value for key, value in found.items() if value},
        }

    def merged_arm(member: Membership, recounted: Membership) -> Membership:
        base, final = member.base, member.final
        if final and recounted.final and recounted.variant == member.variant:
            final = structs.replace(final, counts=merged(final.counts, recounted.final.counts))
        base = None if base is None else merged(base, recounted.base)
        return structs.replace(member, base=base, final=final)

    whole = add(recount.settled, recount.running)
    settled = merged(session.settled, recount.settled if session.is_in_turn else whole)
    everything = merged(add(session.settled, session.running), whole)
    running = {key: everything.get(key, 0) - settled.get(key, 0) for key in keys}
    arms = {
        name: merged_arm(member, recount.arms[name])
        for name, member in session.arms.items()
        if name in recount.arms
    }
    # If the log is no longer what was counted, the rules that are away cannot be compared on it.
    is_whole = all(whole.get(key, 0) == everything.get(key, 0) for key in ("turns", "toolCalls"))
    rules = {
        rule_id: is_complete and (is_whole or rule_id in plan.rule_ids)
        for rule_id, is_complete in session.rules.items()
        if rule_id in plan.revision_of
    }
    # What came between turns would have settled, had the rule been there to count it.
    is_at_rest = not (session.is_in_turn or session.running)
    return structs.replace(
        session,
        settled=settled,
        settlements=session.settlements + is_at_rest,
        running={
            key: n
            for key, n in {**plan.without_dropped_rules(session.running), **running}.items()
            if n
        },
        arms=session.arms | arms,
        rules=rules | dict.fromkeys(ids, True),
    )
