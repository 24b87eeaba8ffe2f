"""A fleet's results for a server: asked for seldom, and by one thread at a time."""

import threading
from typing import NamedTuple

from exporter.config.loader import Config
from exporter.core.problems import Failed
from exporter.errors import UserError
from exporter.fleet.credentials import prometheus_headers
from exporter.fleet.replicas import Replicas
from exporter.fleet.results import fleet_results
from exporter.problem_log import Clock, ProblemLog
from exporter.report.document import ExperimentResult

_FRESH_SECONDS = 5
_USABLE_SECONDS = 60  # while another thread asks again
_TIMEOUT_SECONDS = 10


class _Answer(NamedTuple):
    config: Config
    at: float
    outcome: list[ExperimentResult] | str  # or why there are none


class FleetCache:
    def __init__(self, problems: ProblemLog, clock: Clock) -> None:
        self._problems = problems
        self._clock = clock
        self._asking = threading.Lock()
        self._replicas: Replicas | None = None
        self._answer: _Answer | None = None

    def results(self, url: str, config: Config) -> list[ExperimentResult] | str:
        """The results, or why there are none."""
        # Nobody queues behind a slow Prometheus: scrapes and enrollments need those threads.
        if self._within(_FRESH_SECONDS, config) is None and self._asking.acquire(blocking=False):
            try:
                return self._ask(url, config)
            finally:
                self._asking.release()
        outcome = self._within(_USABLE_SECONDS, config)
        return "Prometheus has yet to answer" if outcome is None else outcome

    def _within(self, seconds: float, config: Config) -> list[ExperimentResult] | str | None:
        answer = self._answer
        if answer and answer.config is config and abs(self._clock() - answer.at) < seconds:
            return answer.outcome
        return None

    def _ask(self, url: str, config: Config) -> list[ExperimentResult] | str:
        outcome: list[ExperimentResult] | str
        try:
            headers, replicas = prometheus_headers(config.settings), self._replicas
            if replicas is None or (replicas.url, replicas.headers) != (url, headers):
                replicas = self._replicas = Replicas(url, headers, self._clock)
            outcome = fleet_results(replicas.reports(_TIMEOUT_SECONDS), config.declared)
        except UserError as error:
            outcome = str(error)
            self._problems.report(Failed.request, f"showing this replica, not the fleet: {error}")
        self._answer = _Answer(config, self._clock(), outcome)
        return outcome
