"""Chores on the stored data: deleting what has expired, and checking on enrollments and space."""

from exporter.config.settings import Settings
from exporter.core.problems import Dropped
from exporter.ledger.volume import tend_spare
from exporter.outputs.published import Health
from exporter.pipeline.bookkeeper import Bookkeeper
from exporter.problem_log import Clock, ProblemLog

_DAY = 86_400
_LOG_EXPECTED_SECONDS = 600


class Housekeeping:
    def __init__(
        self, books: Bookkeeper, settings: Settings, problems: ProblemLog, clock: Clock
    ) -> None:
        self._books = books
        self._settings = settings
        self._problems = problems
        self._clock = clock

    def prune(self) -> bool:
        """Deletes some of what has expired. True while there may be more."""
        now, settings, ledger = self._clock(), self._settings, self._books.ledger
        with ledger.transaction():
            expired, journal = now - settings.session_retention_days * _DAY, self._books.journal
            # Nobody deletes a session from traces, so its time runs from its last turn.
            sessions = ledger.gone_before(expired) + journal.last_traced_before(expired)
            ledger.forget_sessions(sessions)
            journal.forget(sessions)
            samples = ledger.forget_samples(now - settings.sample_retention_days * _DAY, now)
        delivered = self._books.metadata.delivered
        if lost := [name for number, name in samples if number > delivered.get(name, number)]:
            self._problems.report(Dropped.expired_sample, f"experiment {lost[0]!r}", len(lost))
        return bool(sessions or samples)

    def check_enrollments(self) -> None:
        """Reports those whose log has not come."""
        journal = self._books.journal
        keys = journal.unchecked(self._clock() - _LOG_EXPECTED_SECONDS)
        had_log = {key: not self._books.session(key).is_unread for key in keys}
        journal.mark(had_log)
        if lost := [key for key, had in had_log.items() if not had]:
            self._problems.report(Dropped.enrollment_without_log, repr(lost[0].id), len(lost))

    def check_space(self, health: Health) -> None:
        """Another program may fill the volume, so samples give way even while nothing is stored."""
        self._books.make_room(0)
        tend_spare(self._books.ledger.path.parent)
        health.volume_bytes, health.volume_free_bytes = self._books.ledger.space()
