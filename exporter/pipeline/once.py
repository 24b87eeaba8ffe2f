"""Folds every log once, and stores nothing."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing

from msgspec import structs

from exporter.config.loader import Config
from exporter.config.settings import Settings
from exporter.config.stops import with_stops
from exporter.core.facts import SessionKey
from exporter.core.outcomes import Outcome
from exporter.core.problems import Dropped, Problems
from exporter.core.session import Session
from exporter.core.snapshot import Snapshot
from exporter.errors import UserError
from exporter.ledger.database import Unavailable, pack, unpack
from exporter.ledger.journal import FILE, Journal
from exporter.ledger.schema import SESSION
from exporter.ledger.traces import Turns
from exporter.pipeline.children import with_parents
from exporter.pipeline.copies import Copies
from exporter.pipeline.given_outcomes import GivenOutcomes
from exporter.pipeline.notices import why_silent
from exporter.pipeline.progress import Progress
from exporter.pipeline.reader import Job, LogState, report_unreadable
from exporter.pipeline.replay import replay
from exporter.pipeline.totals import add_batch
from exporter.problem_log import ProblemLog, log
from exporter.sources import sources_for
from exporter.sources.listing import list_sessions, why_no_sessions
from exporter.sources.source import END, SourceWithChildren, with_folders


def fold_once(
    config: Config,
    on_session: Callable[[SessionKey, Session], None] | None = None,
    outcomes: Sequence[Outcome] = (),
) -> Snapshot:
    """Calls `on_session` with each finished session that is in an experiment.

    `outcomes` win over those in the logs and the journal.
    """
    try:
        with ExitStack() as stack:
            return _fold(config, _open_journal(config.settings, stack), on_session, outcomes)
    except Unavailable as error:
        raise UserError(f"cannot read the enrollments: {error}") from None


def _fold(
    config: Config,
    journal: Journal | None,
    on_session: Callable[[SessionKey, Session], None] | None,
    outcomes: Sequence[Outcome],
) -> Snapshot:
    settings = config.settings
    sources = sources_for(settings, Turns(journal) if journal else None)
    folders = with_folders(sources)
    for source in folders.values():
        if not (os.path.isdir(source.root) and os.access(source.root, os.R_OK | os.X_OK)):
            raise UserError(why_no_sessions(source))
    problems, problem_log, events_read = Problems(), ProblemLog(), 0
    keys = list(list_sessions(folders.values(), problems))
    keys += journal.traced() if journal and settings.traces else ()
    problem_log.report_all(problems)

    plan = config.declared.plan.from_scratch()
    snapshot = Snapshot(plan)
    given = GivenOutcomes(outcomes, sources)
    unread = Session(history=END)
    known = (job for job in _jobs(journal, keys, unread) if job[0].source in sources)
    jobs = given.added_to(Copies(sources, dict.fromkeys(keys, unread).get).without_copies(known))
    batches = replay(sources, plan, jobs, len(keys), time.time())
    kept: dict[SessionKey, bytes] = {}  # the sessions that may yet gain a child's work

    with_children = {n for n, source in sources.items() if isinstance(source, SourceWithChildren)}

    def stored(key: SessionKey) -> Session:
        return unpack(kept[key], SESSION) if key in kept else Session()

    def finish(key: SessionKey, session: Session) -> None:
        if on_session and session.arms and not session.parent:
            on_session(key, session)

    with closing(batches), closing(Progress(len(keys), time.time)) as progress:
        for read in batches:
            batch = with_parents(read, sources, plan, stored)
            snapshot = structs.replace(snapshot, plan=snapshot.plan.setting_aside(batch.hung_rules))
            snapshot = add_batch(snapshot, batch, settings.max_arms, time.time())
            report_unreadable(batch, set())
            problem_log.report_all(batch.problems)
            events_read += batch.events_read
            progress.add(read)
            for update in batch.updates:
                given.note(update.key, update.session)
                if update.key.source in with_children:
                    kept[update.key] = pack(update.session)
                elif update.state is not LogState.MORE:
                    finish(update.key, update.session)
    for key in kept if on_session else ():
        finish(key, stored(key))

    given.report_unknown()
    totals = problem_log.counts()
    if totals[Dropped.unreadable] and not events_read:
        raise UserError("no session could be read, for the reason above")
    found = {key.source for key in keys}
    if notice := why_silent(folders, snapshot, found, events_read > 0):
        log.warning("%s", notice)
    if totals:
        counts = (f"{count:,} {kind.name}" for kind, count in totals.items())
        log.warning("in all: %s", ", ".join(counts))
    return structs.replace(snapshot, replayed=True)


def _open_journal(settings: Settings, stack: ExitStack) -> Journal | None:
    """That of the data folder, if it has one."""
    folder = settings.data_folder()
    if settings.data_dir and not os.access(folder, os.X_OK):
        raise UserError(f"the data folder {folder} does not exist, or is not yours to read")
    if os.path.exists(folder / FILE):
        return stack.enter_context(closing(Journal(folder, read_only=True)))
    if settings.traces:
        raise UserError(f"{folder} holds no traces; give the --data-dir of `serve --traces`")
    return None


def _jobs(journal: Journal | None, keys: list[SessionKey], unread: Session) -> Iterator[Job]:
    if journal is None:
        return ((key, unread, []) for key in keys)
    everyone = dict.fromkeys((*keys, *journal.without_log()))
    return ((key, unread, journal.facts_for(key, unread)) for key in everyone)


def with_stored_stops(config: Config) -> Config:
    """With the automatic stops of the data folder, if it has any."""
    try:
        with ExitStack() as stack:
            journal = _open_journal(config.settings, stack)
            return with_stops(config, journal.stops() if journal else {})
    except Unavailable as error:
        raise UserError(f"cannot read the automatic stops: {error}") from None
