"""What the analysis takes: how an experiment was set up, and sums that add across replicas."""

from collections.abc import Iterable, Mapping
from datetime import date

from msgspec import Struct

from exporter.analysis.outcomes import OutcomeSums
from exporter.analysis.periods import Period, day_of
from exporter.core.metrics import Direction
from exporter.core.outcomes import OutcomeOptions
from exporter.core.sums import NO_SUMS, Sums

_USUAL_CONTROLS = ("control", "baseline", "stable")


class Design(Struct, frozen=True, kw_only=True):
    alpha: float = 0.05
    tuning_sessions: int = 5000
    control: str | None = None
    shares: Mapping[str, float] | None = None  # the declared ones: positive, and adding up to 1
    metrics: list[str] | None = None
    since: date | None = None
    until: date | None = None
    better: Mapping[str, Direction] = {}  # for the derive rules that say which way is good
    outcomes: Mapping[str, OutcomeOptions] = {}  # the declared ones

    @property
    def days(self) -> range:
        """The days of assignment that are analysed, `since` and `until` included."""
        return range(day_of(self.since or date.min), day_of(self.until or date.max) + 1)

    def control_among(self, variants: Iterable[str]) -> str | None:
        found = sorted(variants)
        candidates = (self.control, *_USUAL_CONTROLS, *found)
        return next((key for key in candidates if key in found), None)

    def draws(self, variant: str) -> bool:
        """False for a variant to which the declared split gives no sessions."""
        return self.shares is None or variant in self.shares


class ArmSums(Struct, frozen=True):
    """An arm's sessions from `since` to `until`."""

    sessions: int = 0
    ratios: Mapping[str, Sums] = {}  # by name. Some may cover fewer sessions than the arm has
    assigned: Mapping[Period, int] = {}
    outcomes: Mapping[str, OutcomeSums] = {}  # what the outcomes' ratios were made from

    def sums(self, ratio: str) -> Sums:
        return self.ratios.get(ratio, NO_SUMS)
