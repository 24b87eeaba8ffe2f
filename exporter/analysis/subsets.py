"""The analysis of a subset of an experiment's sessions: a segment, or those up to some day."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from math import ceil

from msgspec import structs

from exporter.analysis.doubts import Reason
from exporter.analysis.evidence import ArmSums
from exporter.analysis.periods import date_of
from exporter.analysis.summary import Summary, oldest_day, summaries
from exporter.analysis.verdicts import Findings, analyse
from exporter.core.bridge import Arm, ArmKey
from exporter.core.plan import Plan
from exporter.core.snapshot import Snapshot

MAX_POINTS = 30
_OF_THE_SPLIT = (Reason.shares_moved, Reason.sample_ratio_mismatch, Reason.unknown_unit)


class Subsets:
    """A subset has the whole's arms, control and metrics, whichever of them its sessions have."""

    def __init__(self, whole: Summary, plan: Plan, now: float) -> None:
        self.whole = whole
        self.findings = analyse(whole.design, whole.sums, whole.metrics)
        self._design = structs.replace(whole.design, outcomes=whole.outcomes)
        self._now = now
        keys = (ArmKey(whole.agent, whole.name, variant) for variant in whole.sums)
        only_this = structs.replace(plan, declared={})
        self._empty = Snapshot(only_this, {key: Arm(key, 0) for key in keys})

    def segment(self, arms: Iterable[Arm], among: int) -> Findings:
        """It gets an equal share of alpha `among` all segments, and decides nothing."""
        design, whole = self._design, self.findings
        chosen = [metric.key for metric in whole.metrics if design.chooses(metric)]
        design = structs.replace(
            design, alpha=design.alpha / among, decision=None, metrics=chosen, control=whole.control
        )
        # Values in any segment show that the sender works, so `missing` fills those days in all.
        last_value_days = {
            name: sums.last_value_day
            for arm in self.whole.sums.values()
            for name, sums in arm.outcomes.items()
            if design.options_of(name).missing is not None
        }
        sums = self._sums(self._empty.plus(arms, self._now), last_value_days)
        found = analyse(design, sums, whole.metrics)
        # A segment may be too small to show what is wrong with the split, but it shares the fault.
        doubts = {c.variant: c.doubt for c in whole.comparisons if c.reason in _OF_THE_SPLIT}
        for comparison in found.comparisons:
            comparison.doubt = doubts.get(comparison.variant) or comparison.doubt
        return structs.replace(found, steady_since=whole.steady_since or found.steady_since)

    def history(self, by_day: Mapping[int, Iterable[Arm]]) -> Iterator[tuple[date, Findings]]:
        """Of the metrics that decide, or with no decision, of all. The last point is the whole."""
        design, whole = self._design, self.findings
        days = sorted(day for day in by_day if day in design.days)
        shown = set(days[:: -ceil(len(days) / MAX_POINTS)]) if days else ()
        deciding = design.decision.margins if design.decision else None
        metrics = [m for m in self.whole.metrics if deciding is None or m.key in deciding]
        design, so_far = structs.replace(design, control=whole.control), self._empty
        for day in days[:-1]:
            so_far = so_far.plus(by_day[day], self._now)
            if day in shown:
                yield date_of(day), self._as_whole(analyse(design, self._sums(so_far), metrics))
        if days:
            comparisons = [c for c in whole.comparisons if c.metric in metrics]
            yield date_of(days[-1]), structs.replace(whole, comparisons=comparisons)

    def _as_whole(self, found: Findings) -> Findings:
        """Early on, it is not yet known that a metric does not apply."""
        comparisons = [c for c in found.comparisons if c.metric in self.findings.metrics]
        return structs.replace(found, comparisons=comparisons)

    def _sums(
        self, snapshot: Snapshot, last_value_days: Mapping[str, int] | None = None
    ) -> Mapping[str, ArmSums]:
        found = summaries(snapshot, {self.whole.name: self._design}, self._now, last_value_days)
        return next((summary.sums for summary in found), {})


def arms_by_day(snapshot: Snapshot, whole: Summary) -> dict[int, list[Arm]]:
    """What each day's sessions add. That leaves out the sums by user, which have no days."""
    keys = (ArmKey(whole.agent, whole.name, variant) for variant in whole.sums)
    arms = [snapshot.arms[key] for key in keys if key in snapshot.arms]
    oldest, by_day = oldest_day(arms), dict[int, list[Arm]]()
    for arm in arms:
        for own_day, sums in arm.days.items():
            day = max(own_day, oldest)
            added = Arm(arm.key, 0, days={day: sums}, outcomes=arm.outcomes)
            by_day.setdefault(day, []).append(added)
    return by_day
