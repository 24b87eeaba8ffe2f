"""Adds to a session what a second reading of its log gave, for the rules that it had missed."""

from collections.abc import Collection

from msgspec import structs

from exporter.core.counts import Counts, add
from exporter.core.plan import Plan
from exporter.core.rules import rule_keys
from exporter.core.session import Session


def missed_rules(session: Session, plan: Plan) -> frozenset[int]:
    return plan.rule_ids - session.complete_rules


def merge_recount(session: Session, recount: Session, ids: Collection[int], plan: Plan) -> Session:
    keys = [key for rule_id in ids for key in rule_keys(rule_id)]

    def merged(stored: Counts, recounted: Counts | None) -> Counts:
        """A log can lose lines, so a rule that returns never gets less than it had."""
        found = {key: max(stored.get(key, 0), (recounted or {}).get(key, 0)) for key in keys}
        return {**plan.kept(stored), **{key: value for key, value in found.items() if value}}

    whole = add(recount.settled, recount.running)
    settled = merged(session.settled, recount.settled if session.is_in_turn else whole)
    everything = merged(add(session.settled, session.running), whole)
    running = {key: everything.get(key, 0) - settled.get(key, 0) for key in keys}
    arms = {
        name: structs.replace(member, base=merged(member.base, recount.arms[name].base))
        for name, member in session.arms.items()
        if member.base is not None and name in recount.arms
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
        running={key: n for key, n in {**plan.kept(session.running), **running}.items() if n},
        arms=session.arms | arms,
        rules=rules | dict.fromkeys(ids, True),
    )
