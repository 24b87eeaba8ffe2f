"""The outcomes that a command was given in a file, for a count that stores nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from exporter.core.facts import Fact, Scored, SessionKey
from exporter.core.outcomes import Outcome, SessionName, stored_value
from exporter.core.session import Session
from exporter.errors import UserError
from exporter.pipeline.reader import Job
from exporter.pipeline.scorer import find_sessions
from exporter.problem_log import log
from exporter.sources.source import Source
from exporter.text import printable


class GivenOutcomes:
    def __init__(self, outcomes: Sequence[Outcome], sources: Mapping[str, Source]) -> None:
        self._outcomes = outcomes
        self._sources = sources
        self._keys: dict[SessionName, SessionKey] = {}
        self._children: set[SessionKey] = set()

    def added_to(self, jobs: Iterator[Job]) -> Iterable[Job]:
        if not self._outcomes:
            return jobs
        by_key = {job[0]: job for job in jobs}
        names, agents = {o.session for o in self._outcomes}, {key.agent for key in by_key}
        self._keys = find_sessions(names, self._sources, agents, lambda _: by_key)
        for outcome in self._outcomes:
            if key := self._keys.get(outcome.session):
                facts: list[Fact] = by_key[key][2]
                facts.append(Scored(outcome.name, stored_value(outcome.value), is_sent=True))
        return by_key.values()

    def note(self, key: SessionKey, session: Session) -> None:
        """Only reading a session shows that it is a child, whose outcomes count nowhere."""
        if session.parent:
            self._children.add(key)

    def report_unknown(self) -> None:
        known = {name for name, key in self._keys.items() if key not in self._children}
        unknown = dict.fromkeys(o.session_id for o in self._outcomes if o.session not in known)
        if not unknown:
            return
        ids = ", ".join(map(printable, unknown))
        if not known:
            raise UserError(f"--outcomes names no session that is in the logs: {ids}")
        log.warning("left out the outcomes of %s unknown sessions: %s", f"{len(unknown):,}", ids)
