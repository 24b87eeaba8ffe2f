"""An experiment's history and segments. They cost more than the rest, so they are asked for."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from msgspec import structs

from exporter.analysis.evidence import Design
from exporter.analysis.subsets import Subsets, arms_by_day
from exporter.analysis.summary import summaries
from exporter.config.experiment import Experiment, file_of, segment_keys
from exporter.core.bridge import DAY, Arm
from exporter.core.plan import Plan
from exporter.core.segments import CHANNEL
from exporter.core.session import Membership, Session
from exporter.core.slices import Slices
from exporter.core.snapshot import Snapshot
from exporter.errors import UserError
from exporter.report.comparisons import HistoryPoint, Segment, arm_results, comparison_results
from exporter.report.document import ExperimentResult
from exporter.report.numbers import counted

MAX_SEGMENTS = 20  # values that are shown apart
MAX_VALUES = 200  # values that are summed apart, to find the largest among them
_NO_VALUE = ""
_OTHER = None

Experiments = Mapping[str, Experiment]


def check_key(key: str, experiments: Experiments, only: str | None = None) -> None:
    asked = (e for name, e in experiments.items() if only in (None, name))
    if key not in (known := dict.fromkeys(chain([CHANNEL], *map(segment_keys, asked)))):
        raise UserError(
            f"cannot break the results down by {key!r}; choose one of: {', '.join(known)}, "
            "or list the attribute under the experiment's `segments`"
        )


class RowSums:
    """Takes session rows, and sums them by the value of `key`. With no key, it sums them by day."""

    def __init__(self, plan: Plan, experiments: Experiments, key: str | None, now: float) -> None:
        self.key = key
        self._plan = plan
        self._experiments = experiments
        self._now = now
        self._sorters: dict[str, _Sorter | None] = {}

    def add(self, agent: str, session: Session, only: str | None = None) -> None:
        for name, membership in session.arms.items():
            if only in (None, name) and membership.counted and membership.variant is not None:
                if name not in self._sorters:
                    self._sorters[name] = self._sorter(name)
                if sorter := self._sorters[name]:
                    sorter.add(agent, session, membership)

    def arms(self, agent: str, experiment: str) -> dict[str | int | None, list[Arm]]:
        sorter = self._sorters.get(experiment)
        return sorter.slices.arms(agent) if sorter else {}

    def finish(self) -> None:
        """After this, any thread may read it."""
        for sorter in filter(None, self._sorters.values()):
            sorter.slices.sum_pending()

    def _sorter(self, name: str) -> "_Sorter | None":
        declared = self._experiments.get(name)
        design = declared.design if declared else Design()
        is_wanted = self.key in segment_keys(declared) if self.key else design.unit != "session"
        return _Sorter(Slices(self._plan, name, self._now), design, self.key) if is_wanted else None


class _Sorter:
    """Puts each of one experiment's sessions in the slice of its value, or of its day."""

    def __init__(self, slices: Slices[str | int | None], design: Design, key: str | None) -> None:
        self.slices = slices
        self._key = key
        self._window = design.days
        self._values = {_NO_VALUE}
        # A segment needs its days only for an outcome that waits. One day is far quicker to sum.
        waits = any(options.waits for options in design.outcomes.values())
        self._one_time = None if waits else max(self._window.start, 1) * DAY

    def add(self, agent: str, session: Session, membership: Membership) -> None:
        if (day := int(membership.at // DAY)) not in self._window:
            return None
        if (key := self._key) is None:
            return self.slices.add(day, agent, session, membership)
        value = (session.channel if key == CHANNEL else session.attributes.get(key)) or _NO_VALUE
        if len(self._values) <= MAX_VALUES:
            self._values.add(value)
        if self._one_time:
            membership = structs.replace(membership, at=self._one_time)
        return self.slices.add(
            value if value in self._values else _OTHER, agent, session, membership
        )


class Explainer:
    """Adds to results what one replica or root knows of them."""

    def __init__(self, snapshot: Snapshot, experiments: Experiments, now: float) -> None:
        self._snapshot = snapshot
        self._experiments = experiments
        self._now = now
        designs = {name: experiment.design for name, experiment in experiments.items()}
        self._summaries = {(s.agent, s.name): s for s in summaries(snapshot, designs, now)}

    def add_history(self, result: ExperimentResult, by_day: RowSums | None) -> None:
        """Where users are the unit, it needs the rows' sums `by_day`."""
        if not (subsets := self._subsets(result)):
            return
        if subsets.findings.unit != "user":
            days = arms_by_day(self._snapshot, subsets.whole)
        elif by_day:
            found = by_day.arms(subsets.whole.agent, result.name)
            days = {day: arms for day, arms in found.items() if isinstance(day, int)}
        else:
            return
        result.analysis.history = [
            HistoryPoint(
                day,
                sum(arm.sessions for arm in findings.arms.values()),
                comparison_results(findings, result.names, self._file(result)),
            )
            for day, findings in subsets.history(days)
        ]

    def add_segments(self, result: ExperimentResult, sums: RowSums, whose: str = "") -> None:
        """`whose` follows "sessions", if those summed are not all of the experiment's."""
        analysis = result.analysis
        if sums.key not in analysis.segment_keys:
            return
        analysis.segments = []
        if not (subsets := self._subsets(result)):
            return
        found = list(_largest(sums.arms(subsets.whole.agent, result.name)))
        for value, arms in found:
            findings = subsets.segment(arms, among=len(found) * len(analysis.segment_keys))
            analysis.segments.append(
                Segment(
                    value=value or None,
                    title="(other values)" if value is _OTHER else value or "(no value)",
                    arms=list(arm_results(findings, subsets.whole.design).values()),
                    comparisons=comparison_results(findings, result.names, self._file(result)),
                )
            )
        covered = sum(arm.sessions for segment in analysis.segments for arm in segment.arms)
        analysis.segments_note = (
            f"Segments cover {counted(covered, 'session')}{whose}. They share one alpha of "
            f"{analysis.alpha:g}, and never make a decision."
        )

    def _subsets(self, result: ExperimentResult) -> Subsets | None:
        whole = self._summaries.get((result.agent or "", result.name))
        return Subsets(whole, self._snapshot.plan, self._now) if whole else None

    def _file(self, result: ExperimentResult) -> str:
        return file_of(result.name, self._experiments.get(result.name))


def _largest(found: Mapping[str | int | None, list[Arm]]) -> Iterator[tuple[str | None, list[Arm]]]:
    """The values with the most sessions, then the sessions with no value, then all the others."""

    def sessions(arms: Iterable[Arm]) -> int:
        return sum(arm.settled["sessions"] for arm in arms)

    values = [value for value in found if isinstance(value, str) and value]
    values.sort(key=lambda value: (-sessions(found[value]), value))
    yield from ((value, found[value]) for value in values[:MAX_SEGMENTS])
    if _NO_VALUE in found:
        yield _NO_VALUE, found[_NO_VALUE]
    if rest := [arm for value in (*values[MAX_SEGMENTS:], _OTHER) for arm in found.get(value, ())]:
        yield _OTHER, rest
