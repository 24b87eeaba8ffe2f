"""The parts of `/v1/abs` that are built from session rows, on the thread of the request."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from exporter.core.problems import Failed
from exporter.core.snapshot import Snapshot
from exporter.ledger.database import Damaged, Unavailable
from exporter.ledger.listing import all_sessions
from exporter.report.document import ExperimentResult
from exporter.report.explanation import Experiments, Explainer, RowSums
from exporter.web.context import Context

_REUSE_FACTOR = 10  # sums are used again for so many times as long as they took to build
_ANSWERS_KEPT = 8
_NEEDS_TOKEN = "Segments are shown only to callers who may see sessions."
_NOT_NOW = "The sessions cannot be read just now. Ask again in a moment."


class Viewer(NamedTuple):
    sees: str  # whose sessions: `all`, `own` or `none`
    principal: str | None  # with `own`


class _Question(NamedTuple):
    key: str | None
    experiment: str | None
    principal: str | None


class _Answer(NamedTuple):
    sums: RowSums
    snapshot: Snapshot
    experiments: Experiments
    good_until: float


class Explaining:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._answers: dict[_Question, _Answer] = {}
        self._building = threading.Lock()
        # One request builds and one may wait, so that plain results always find a thread.
        self._room = threading.Semaphore(2)

    def explain(
        self,
        results: Sequence[ExperimentResult],
        snapshot: Snapshot,
        experiment: str | None,
        key: str | None,
        viewer: Viewer,
    ) -> None:
        """Adds the history if one `experiment` is asked for, and the segments if a `key` is."""
        declared = self._context.config().declared.experiments
        explainer = Explainer(snapshot, declared, self._context.clock())
        for result in (result for result in results if experiment in (None, result.name)):
            if experiment and not result.fleet:
                by_day = _Question(key=None, experiment=experiment, principal=None)
                is_by_user = result.analysis.unit == "user"
                explainer.add_history(result, self._sums(by_day, snapshot) if is_by_user else None)
            if key not in result.analysis.segment_keys:
                continue
            if viewer.sees == "none":
                result.analysis.segments_note = _NEEDS_TOKEN
            elif sums := self._sums(_Question(key, experiment, viewer.principal), snapshot):
                whose = " that this token enrolled" if viewer.principal else ""
                whose += " on this replica alone" if result.fleet else ""
                explainer.add_segments(result, sums, whose)
            else:
                result.analysis.segments_note = _NOT_NOW

    def _sums(self, question: _Question, snapshot: Snapshot) -> RowSums | None:
        experiments = self._context.config().declared.experiments

        def kept(*, may_be_old: bool = False) -> RowSums | None:
            answer = self._answers.get(question)
            if not answer or answer.experiments is not experiments:
                return None
            is_same = answer.snapshot.arms is snapshot.arms
            is_good = may_be_old or is_same or self._context.clock() < answer.good_until
            return answer.sums if is_good and answer.snapshot.plan is snapshot.plan else None

        if sums := kept():
            return sums
        if not self._room.acquire(blocking=False):
            return kept(may_be_old=True)
        try:
            with self._building:
                return kept() or self._build(question, snapshot, experiments)
        except (Damaged, Unavailable) as error:
            self._context.problems.report(Failed.request, str(error))
            return None
        finally:
            self._room.release()

    def _build(self, question: _Question, snapshot: Snapshot, experiments: Experiments) -> RowSums:
        began = self._context.clock()
        sums = RowSums(snapshot.plan, experiments, question.key, began)
        for agent, session in all_sessions(self._context.stores.view, question.experiment):
            if question.principal in (None, session.principal):
                sums.add(agent, session, question.experiment)
        sums.finish()
        now = self._context.clock()
        others = [item for item in self._answers.items() if item[0] != question][
            1 - _ANSWERS_KEPT :
        ]
        answer = _Answer(sums, snapshot, experiments, now + _REUSE_FACTOR * (now - began))
        self._answers = dict([*others, (question, answer)])
        return sums
