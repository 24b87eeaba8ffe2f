"""What the analysis takes: how an experiment was set up, and sums that add across replicas."""

from collections.abc import Mapping
from datetime import date

from msgspec import Struct

from exporter.analysis.columns import Columns
from exporter.analysis.decision_rule import DecisionRule
from exporter.analysis.doubts import MIN_SESSIONS
from exporter.analysis.intervals import Estimate
from exporter.analysis.outcomes import OutcomeSums
from exporter.analysis.periods import Period, day_of
from exporter.analysis.stop import Stop
from exporter.core.buckets import Bucketing, bucketing_for
from exporter.core.metrics import ALWAYS_JUDGED, Direction, Metric, Thresholds
from exporter.core.outcomes import OutcomeOptions
from exporter.core.sums import NO_SUMS, Sums
from exporter.core.users import DEFAULT_UNIT, Unit

_USUAL_CONTROLS = ("control", "baseline", "stable")


class Design(Struct, frozen=True, kw_only=True):
    alpha: float = 0.05
    tuning_sessions: int | None = None
    control: str | None = None
    shares: Mapping[str, float] | None = None  # the declared ones: positive, and adding up to 1
    metrics: list[str] | None = None
    since: date | None = None
    until: date | None = None
    better: Mapping[str, Direction] = {}  # for the derive rules that say which way is good
    outcomes: Mapping[str, OutcomeOptions] = {}  # the declared ones
    hung_turn_seconds: int = Thresholds().hung_turn_seconds
    slow_turn_seconds: float | None = None
    decision: DecisionRule | None = None
    force: str | None = None
    unit: Unit = DEFAULT_UNIT
    stop: Stop | None = None

    @property
    def forced(self) -> str | None:
        """The variant that everyone is served, if the experiment has ended."""
        return self.force or (self.control if self.stop else None)

    @property
    def days(self) -> range:
        """The days of assignment that are analysed, `since` and `until` included."""
        return range(day_of(self.since or date.min), day_of(self.until or date.max) + 1)

    @property
    def bucketing(self) -> Bucketing | None:
        waits = {name: o.wait_days or 0 for name, o in self.outcomes.items() if o.waits}
        return bucketing_for(self.unit, self.days, waits)

    def control_among(self, arms: Mapping[str, "ArmSums"]) -> str | None:
        found = sorted(self.contenders(arms))
        candidates = (self.control, *_USUAL_CONTROLS, *found)
        return next((key for key in candidates if key in found), None)

    def contenders(self, arms: Mapping[str, "ArmSums"]) -> list[str]:
        """With no config, a variant with a handful of sessions beside two real ones is a stray."""
        if self.control is not None or len(arms) < 3:
            return list(arms)
        second = sorted(arm.sessions for arm in arms.values())[-2]
        return [key for key, arm in arms.items() if arm.sessions >= min(MIN_SESSIONS, second // 10)]

    def names(self, metric: Metric) -> bool:
        """True if `metrics` or the decision asks for it, or nothing has to."""
        guardrails, goal = (
            (self.decision.guardrails, self.decision.goal) if self.decision else ((), "")
        )
        return metric.key in (*ALWAYS_JUDGED, *(self.metrics or ()), *guardrails, goal)

    def chooses(self, metric: Metric) -> bool:
        """True if it gets a verdict."""
        return self.metrics is None or self.names(metric)

    def options_of(self, outcome: str) -> OutcomeOptions:
        return self.outcomes.get(outcome, OutcomeOptions())

    def draws(self, variant: str) -> bool:
        """False for a variant to which the declared split gives no sessions."""
        return self.shares is None or variant in self.shares


class ArmSums(Struct, frozen=True):
    """An arm's sessions from `since` to `until`."""

    sessions: int = 0
    ratios: Mapping[str, Sums] = {}  # by name. Some may cover fewer sessions than the arm has
    assigned: Mapping[Period, int] = {}
    outcomes: Mapping[str, OutcomeSums] = {}  # what the outcomes' ratios were made from
    buckets: Columns | None = None  # only where users are the unit
    # `by_unit` sets these, when it makes the sums run over buckets and no longer over sessions.
    ratio_sessions: Mapping[str, int] | None = None
    design_effect: float = 1  # so many sessions tell as much of the split as one independent one

    def sums(self, ratio: str) -> Sums:
        return self.ratios.get(ratio, NO_SUMS)

    def covered(self, ratio: str) -> int:
        """How many of its sessions are in the ratio's sums. Those sums count units."""
        sessions = self.ratio_sessions
        return self.sums(ratio).n if sessions is None else sessions.get(ratio, 0)

    def estimate(self, ratio: str, scale: int = 1) -> Estimate | None:
        return Estimate.of(self.sums(ratio), self.covered(ratio), scale, self.design_effect)

    def share(self, ratio: str) -> float:
        """The ratio's value, or 0 with nothing to divide by."""
        sums = self.sums(ratio)
        return sums.m / sums.d if sums.d else 0
