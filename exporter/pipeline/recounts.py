"""Reads logs a second time, for the custom rules that their sessions have missed."""

from exporter.core.facts import SessionKey
from exporter.core.fold import fold
from exporter.core.plan import Plan
from exporter.core.problems import Failed, Problems
from exporter.core.recount import merge_recount, missed_rules, start_of_recount
from exporter.core.session import Session
from exporter.sources.source import END, Source


class Recounts:
    """The second readings under way. They are not stored, so a restart begins them again."""

    def __init__(self) -> None:
        self._under_way: dict[SessionKey, tuple[frozenset[int], Session]] = {}

    def advance(
        self,
        source: Source,
        key: SessionKey,
        session: Session,
        plan: Plan,
        budget: int,
        problems: Problems,
    ) -> Session | None:
        """The session with counts for all the rules, or None while there is more to read."""
        begun_for, recount = self._under_way.pop(key, (None, Session()))
        if not (missed := missed_rules(session, plan)):
            return session
        if begun_for != missed:
            recount = start_of_recount(session, END)
        rules, found = plan.rules_among(missed), Problems()
        reading = source.read(key, recount.cursor, rules, session.position, budget, found)
        if failure := found.get(Failed.derive):  # the log's own faults were reported the first time
            problems.add(Failed.derive, failure.first, failure.count)
        recount = fold(recount, reading.facts, plan).session
        recount.cursor = reading.cursor
        if reading.more:
            self._under_way[key] = missed, recount
            return None
        return merge_recount(session, recount, missed, plan)
