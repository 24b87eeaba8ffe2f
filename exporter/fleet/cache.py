"""A fleet's results for a server: asked for seldom, and by one thread at a time."""

import threading
from typing import NamedTuple

from exporter.config.loader import Config
from exporter.core.problems import Failed
from exporter.errors import UserError
from exporter.fleet.coverage import Asker
from exporter.fleet.credentials import prometheus_headers
from exporter.fleet.replicas import Replicas
from exporter.fleet.results import Fleet, fleet_results
from exporter.outputs.analysis_metrics import identity
from exporter.problem_log import Clock, ProblemLog

_FRESH_SECONDS = 5
_USABLE_SECONDS = 60  # while another thread asks again
_TIMEOUT_SECONDS = 10


class _Answer(NamedTuple):
    config: Config
    at: float
    outcome: Fleet | str  # or why there are none


class FleetCache:
    def __init__(self, problems: ProblemLog, clock: Clock) -> None:
        self._problems = problems
        self._clock = clock
        self._asking = threading.Lock()
        self._replicas: Replicas | None = None
        self._answer: _Answer | None = None

    def results(self, url: str, config: Config, ledger: str) -> Fleet | str:
        """The results, or why there are none. `ledger` is this sidecar's."""
        # Nobody queues behind a slow Prometheus: scrapes and enrollments need those threads.
        if self._within(_FRESH_SECONDS, config) is None and self._asking.acquire(blocking=False):
            try:
                return self._ask(url, config, ledger)
            finally:
                self._asking.release()
        outcome = self._within(_USABLE_SECONDS, config)
        return "Prometheus has yet to answer" if outcome is None else outcome

    def _within(self, seconds: float, config: Config) -> Fleet | str | None:
        answer = self._answer
        if answer and answer.config is config and abs(self._clock() - answer.at) < seconds:
            return answer.outcome
        return None

    def _ask(self, url: str, config: Config, ledger: str) -> Fleet | str:
        outcome: Fleet | str
        try:
            headers, replicas = prometheus_headers(config.settings), self._replicas
            if replicas is None or (replicas.url, replicas.headers) != (url, headers):
                replicas = self._replicas = Replicas(url, headers, self._clock)
            reports = replicas.reports(_TIMEOUT_SECONDS)
            asker = Asker(identity(config.settings), ledger)
            outcome = fleet_results(reports, config.declared, self._clock(), asker)
        except UserError as error:
            outcome = str(error)
            self._problems.report(Failed.request, f"showing this replica, not the fleet: {error}")
        self._answer = _Answer(config, self._clock(), outcome)
        return outcome
