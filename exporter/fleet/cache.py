"""A fleet's results for a server: asked for seldom, and by one thread at a time."""

import threading
from typing import NamedTuple

from exporter.analysis.decision import Status
from exporter.config.loader import Config
from exporter.core.bridge import ArmKey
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
# Every replica asks about every other for its gauge, so it does that less often than a page.
_DECISIONS_FRESH_SECONDS = 60
_DECISIONS_USABLE_SECONDS = 300


class _Answer(NamedTuple):
    config: Config
    at: float
    fleet: Fleet | str  # or why there are none


class FleetCache:
    def __init__(self, problems: ProblemLog, clock: Clock) -> None:
        self._problems = problems
        self._clock = clock
        self._asking = threading.Lock()
        self._replicas: Replicas | None = None
        self._answer: _Answer | None = None

    def results(self, url: str, config: Config, ledger: str) -> Fleet | str:
        """The results, or why there are none. `ledger` is this sidecar's."""
        # Nobody queues behind a slow Prometheus: other requests need those threads.
        if self._within(_FRESH_SECONDS, config) is None and self._asking.acquire(blocking=False):
            return self._ask_and_release(url, config, ledger)
        fleet = self._within(_USABLE_SECONDS, config)
        return "Prometheus has yet to answer" if fleet is None else fleet

    def decisions(self, config: Config, ledger: str) -> dict[ArmKey, Status]:
        """Those of the last answer. It never waits: another thread asks for the next."""
        if not ((url := config.settings.prometheus) and config.declared.deciding):
            return {}
        is_due = self._within(_DECISIONS_FRESH_SECONDS, config) is None
        fleet = self._within(_DECISIONS_USABLE_SECONDS, config)
        if is_due and self._asking.acquire(blocking=False):
            asked = url, config, ledger
            threading.Thread(target=self._ask_and_release, args=asked, daemon=True).start()
        return {
            ArmKey(result.agent or "", result.name, decision.variant): decision.status
            for result in (fleet.experiments if isinstance(fleet, Fleet) else ())
            for decision in result.analysis.decisions
            if result.name in config.declared.deciding
        }

    def _ask_and_release(self, url: str, config: Config, ledger: str) -> Fleet | str:
        try:
            return self._ask(url, config, ledger)
        finally:
            self._asking.release()

    def _within(self, seconds: float, config: Config) -> Fleet | str | None:
        answer = self._answer
        if answer and answer.config is config and abs(self._clock() - answer.at) < seconds:
            return answer.fleet
        return None

    def _ask(self, url: str, config: Config, ledger: str) -> Fleet | str:
        fleet: Fleet | str
        try:
            headers, replicas = prometheus_headers(config.settings), self._replicas
            if replicas is None or (replicas.url, replicas.headers) != (url, headers):
                replicas = self._replicas = Replicas(url, headers, self._clock)
            reports = replicas.reports(_TIMEOUT_SECONDS)
            asker = Asker(identity(config.settings), ledger)
            fleet = fleet_results(reports, config.declared, self._clock(), asker)
        except UserError as error:
            fleet = str(error)
            self._problems.report(Failed.request, f"showing this replica, not the fleet: {error}")
        self._answer = _Answer(config, self._clock(), fleet)
        return fleet
