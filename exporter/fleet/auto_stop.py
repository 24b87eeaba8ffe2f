"""`auto_stop`: watches the decisions, and keeps the stops that they call for."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from msgspec import structs

from exporter.analysis.stop import Stop
from exporter.analysis.summary import Summary, summaries
from exporter.config.loader import Config
from exporter.config.stops import with_stops
from exporter.core.problems import Failed, type_and_place
from exporter.core.snapshot import Snapshot
from exporter.fleet.cache import FleetCache
from exporter.fleet.results import Fleet
from exporter.ledger.database import Unavailable
from exporter.ledger.journal import Journal
from exporter.pipeline.timer import Every
from exporter.problem_log import Clock, ProblemLog, log
from exporter.report.document import ExperimentResult, experiment_result

CHECK_SECONDS = 10
_MAX_EVIDENCE = 300  # it travels in a label, and backends limit those


class AutoStop:
    def __init__(self, fleet: FleetCache, problems: ProblemLog, clock: Clock) -> None:
        self._fleet = fleet
        self._problems = problems
        self._clock = clock
        self._journal: Journal | None = None
        self._stops: Mapping[str, Stop] = {}  # replaced and never changed, so any thread may read
        self._unsaved: dict[str, Stop] = {}
        self._applied: tuple[Config, Mapping[str, Stop], Config] = Config(), self._stops, Config()
        self._is_due = Every(CHECK_SECONDS)
        self._checking = threading.Lock()

    def applied_to(self, config: Config) -> Config:
        """The same object for as long as neither the config nor the stops change."""
        former, stops, applied = self._applied
        if former is not config or stops is not self._stops:
            stops = self._stops
            applied = with_stops(config, stops)
            self._applied = config, stops, applied
        return applied

    @contextmanager
    def storing_in(self, journal: Journal) -> Iterator[None]:
        self._stops, self._journal = {**journal.stops(), **self._stops}, journal
        try:
            yield
        finally:
            self._journal = None

    def check_soon(self, config: Config, snapshot: Snapshot | None) -> None:
        """Checks now and then, on a thread of its own, since Prometheus may be slow."""
        has_work = self._unsaved or _watched(config)
        if has_work and not self._checking.locked() and self._is_due(self._clock()):
            threading.Thread(target=self.check, args=(config, snapshot), daemon=True).start()

    def check(self, config: Config, snapshot: Snapshot | None) -> None:
        with self._checking:
            try:
                for summary in _sharing_alpha(self._summaries(config, snapshot)):
                    result = experiment_result(summary, config.declared.experiments[summary.name])
                    is_watched = result.name in _watched(with_stops(config, self._stops))
                    if is_watched and (stop := _stop_in(result, self._clock())):
                        self._begin(result.name, stop)
                self._save()
            except Unavailable as error:
                self._problems.report(Failed.auto_stop, f"cannot store a stop yet: {error}")
            except Exception as error:
                self._problems.report(Failed.auto_stop, type_and_place(error))

    def _summaries(self, config: Config, snapshot: Snapshot | None) -> Sequence[Summary]:
        """None while Prometheus is away: each replica alone would be a chance of a false stop."""
        if not (watched := _watched(config)):
            return ()
        if url := config.settings.prometheus:
            fleet = self._fleet.results(url, config, snapshot.ledger if snapshot else "")
            found = fleet.summaries if isinstance(fleet, Fleet) else ()
            return [summary for summary in found if summary.name in watched]
        if snapshot is None:
            return ()
        arms = {key: arm for key, arm in snapshot.arms.items() if key.experiment in watched}
        own = structs.replace(snapshot, arms=arms)
        here = summaries(own, config.declared.designs, self._clock())
        return [summary for summary in here if summary.name in watched]

    def _begin(self, experiment: str, stop: Stop) -> None:
        """It is in force at once, even if it cannot be stored."""
        self._unsaved[experiment] = stop
        self._stops = {**self._stops, experiment: stop}
        log.warning("auto_stop has ended the experiment %r. %s", experiment, stop.evidence)

    def _save(self) -> None:
        if self._unsaved and (journal := self._journal):
            journal.add_stops(self._unsaved)
            self._unsaved = {}


def _watched(config: Config) -> set[str]:
    experiments = config.declared.experiments.items()
    return {name for name, e in experiments if e.auto_stop and not (e.stop or e.retired)}


def _sharing_alpha(found: Sequence[Summary]) -> Iterator[Summary]:
    """Any one agent's results stop the experiment for all, so each gets a part of alpha."""
    agents = Counter(s.name for s in found if any(arm.sessions for arm in s.sums.values()))
    for summary in found:
        alpha = summary.design.alpha / max(agents[summary.name], 1)
        yield structs.replace(summary, design=structs.replace(summary.design, alpha=alpha))


def _stop_in(result: ExperimentResult, now: float) -> Stop | None:
    """Another replica's, or else a new one if any variant should stop."""
    if result.ended and result.ended.stop:
        return result.ended.stop
    analysis = result.analysis
    for decision in analysis.decisions:
        if decision.status == "stop":
            pair = analysis.control, decision.variant
            sessions = {arm.variant: arm.sessions for arm in analysis.arms if arm.variant in pair}
            at = datetime.fromtimestamp(int(now), UTC)
            return Stop(at, decision.variant, sessions, decision.text[:_MAX_EVIDENCE])
    return None
