"""Finds the sessions that outcomes are for, and puts the outcomes in the journal."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from exporter.config.enrollment import is_folder_name
from exporter.core.facts import SessionKey
from exporter.core.fold import fold
from exporter.core.outcomes import MAX_OUTCOMES, Outcome, SessionName, stored_value
from exporter.core.plan import Plan
from exporter.core.problems import Problems
from exporter.core.session import Session
from exporter.core.snapshot import Snapshot
from exporter.errors import UserError
from exporter.ledger.journal import Journal, SentOutcome
from exporter.ledger.view import LedgerView
from exporter.problem_log import Clock
from exporter.sources.listing import list_agent_folders
from exporter.sources.source import Source, SourceWithChildren, with_folders


def find_sessions(
    names: Iterable[SessionName],
    sources: Mapping[str, Source],
    agents: Collection[str],
    known_among: Callable[[list[SessionKey]], Collection[SessionKey]],
) -> dict[SessionName, SessionKey]:
    """The session of each name that has one. An agent or a source that is not given may be any."""
    possible = {name: _possible_keys(name, sources, agents) for name in names}
    known = known_among([key for keys in possible.values() for key in keys])
    found: dict[SessionName, SessionKey] = {}
    for name, keys in possible.items():
        for key in keys:
            if key in known and found.setdefault(name, key) != key:
                what = "agent" if key.source == found[name].source else "source"
                both = " and ".join(sorted(repr(getattr(k, what)) for k in (key, found[name])))
                raise UserError(f"{both} both have a session {name.id!r}; give its `{what}`")
    return found


def _possible_keys(
    name: SessionName, sources: Mapping[str, Source], agents: Collection[str]
) -> list[SessionKey]:
    if name.agent and not is_folder_name(name.agent):
        return []
    keys = []
    for source in sources.values():
        if name.source in (None, source.name):
            with suppress(ValueError):
                folder = source.folder_name(name.id)
                its_agents = agents if name.agent is None else [name.agent]
                keys += [SessionKey(source.name, agent, folder) for agent in its_agents]
    return keys


class Scorer:
    """For the HTTP route. It runs on that thread, and the fold catches up."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        journal: Journal,
        view: LedgerView,
        snapshot: Callable[[], Snapshot],
        clock: Clock,
        wake_the_fold: Callable[[], None],
    ) -> None:
        self._sources = sources
        self._with_folders = with_folders(sources)
        self._journal = journal
        self._view = view
        self._snapshot = snapshot
        self._clock = clock
        self._wake_the_fold = wake_the_fold

    def score(self, outcomes: Sequence[Outcome], principal: str | None) -> list[int]:
        """Returns the places in `outcomes` of those whose session is unknown. The rest are on disk.

        With a `principal`, only the sessions that it enrolled are known.
        """
        folders = {
            (source.name, agent)
            for source in self._with_folders.values()
            for agent in list_agent_folders(source, Problems()) or ()
        }
        names, now = [outcome.session for outcome in outcomes], self._clock()
        found = find_sessions(
            set(names),
            self._sources,
            {"", *(agent for _, agent in folders), *(arm.agent for arm in self._snapshot().arms)},
            lambda keys: self._known_among(keys, folders, principal),
        )
        entries = [
            (found[name], SentOutcome(outcome.name, stored_value(outcome.value), now))
            for name, outcome in zip(names, outcomes, strict=True)
            if name in found
        ]
        with self._journal.lock:
            self._check_room(entries)
            self._journal.add(entries)
        self._wake_the_fold()
        return [place for place, name in enumerate(names) if name not in found]

    def _known_among(
        self, keys: list[SessionKey], folders: set[tuple[str, str]], principal: str | None
    ) -> set[SessionKey]:
        """Those with a row, an enrollment or a log, but for children and copies."""
        rows, known = self._view.sessions(keys), set()
        undecided = [key for key in keys if key not in rows or rows[key].can_enroll]
        for key, entries in self._journal.entries_of(undecided).items():
            session = rows.get(key) or Session()
            facts = [fact for entry in entries for fact in entry.news_for(session)]
            if (session := fold(session, facts, Plan()).session).principal is not None:
                rows[key] = session
        for key in keys:
            if key in rows:
                row = rows[key]
                if principal in (None, row.principal) and not (row.parent or row.is_copy):
                    known.add(key)
            elif principal is None and key[:2] in folders:
                with suppress(OSError):
                    (source := self._sources[key.source]).end(key)
                    if not (isinstance(source, SourceWithChildren) and source.is_child(key)):
                        known.add(key)
        return known

    def _check_room(self, entries: list[tuple[SessionKey, SentOutcome]]) -> None:
        declared = self._snapshot().plan.outcome_names
        undeclared = [(key, entry.name) for key, entry in entries if entry.name not in declared]
        names = {
            key: {entry.name for entry in stored if isinstance(entry, SentOutcome)} - declared
            for key, stored in self._journal.entries_of(key for key, _ in undeclared).items()
        }
        for key, name in undeclared:
            if name not in (taken := names.setdefault(key, set())) and len(taken) >= MAX_OUTCOMES:
                raise UserError(
                    f"the session {key.id!r} has {MAX_OUTCOMES} outcomes that no experiment "
                    f"declares, so there is no room for {name!r}; declare it under `outcomes`"
                )
            taken.add(name)
