"""What one recorded session is served: its arms, until an experiment ends."""

import threading
from collections.abc import Callable, Mapping

from exporter.client.arm_memory import ArmMemory
from exporter.client.event_log import Entry, EventLog, log
from exporter.config.enrollment import Arms, EnrollmentRequest, variants_of
from exporter.config.experiment import Experiment, Variant
from exporter.config.forcing import forced_variants, served

Experiments = Mapping[str, Experiment]


class Serving:
    """Any thread may use it. While a turn runs, only the start of another changes its answer."""

    def __init__(
        self,
        request: EnrollmentRequest,
        arms: Arms,
        opening: list[Entry],
        files: tuple[EventLog, ArmMemory],
        experiments: Callable[[], Experiments],
    ) -> None:
        self._request = request
        self._arms = arms
        self._opening = opening
        self._events, self._memory = files
        self._current_experiments = experiments
        self._experiments: Experiments | None = None
        self._answer: tuple[Arms, dict[str, Variant]] = {}, {}
        self._left: set[str] = set()
        self._unrecorded: list[str] = []  # the departures that the log has yet to take
        self._open_turns = 0
        self._lock = threading.RLock()
        self._refresh()

    def answer(self) -> tuple[Arms, dict[str, Variant]]:
        with self._lock:
            if not self._open_turns:
                self._refresh()
            return self._answer

    def begin_turn(self) -> None:
        with self._lock:
            self._refresh()
            self._open_turns += 1

    def end_turn(self) -> None:
        with self._lock:
            self._open_turns -= 1

    def append(self, entry: Entry, turn_id: str | None) -> bool:
        return self._events.append(self._opening, entry, turn_id)

    def _refresh(self) -> None:
        if (experiments := self._current_experiments()) is not self._experiments:
            self._experiments = experiments
            self._follow(experiments)
        self._unrecorded = [name for name in self._unrecorded if not self._record_leaving(name)]

    def _follow(self, experiments: Experiments) -> None:
        for name in sorted(self._memory.recall_departures() - self._left):
            self._left.add(name)
            self._opening = [*self._opening, leaving(name)]
        forced = forced_variants(experiments, self._request, self._arms, self._left, warn_of_split)
        self._unrecorded += sorted(forced.keys() - self._left)
        self._left |= forced.keys()
        arms = served(self._arms, self._left, forced)
        # No other change to the config reaches a session that is open.
        former_arms, former = self._answer
        kept = {n: v for n, v in former.items() if n not in forced and arms[n] == former_arms[n]}
        variants = variants_of(experiments, arms) | kept
        self._answer = arms, dict(sorted(variants.items()))

    def _record_leaving(self, experiment: str) -> bool:
        if not self.append(leaving(experiment), None):
            return False
        self._opening = [*self._opening, leaving(experiment)]
        self._memory.keep_departure(experiment)
        return True


def leaving(experiment: str) -> Entry:
    return "ab.left", {"experiment": experiment}


def warn_of_split(failure: str) -> None:
    log.warning("a split failed, so the session is skipped: %s", failure)
