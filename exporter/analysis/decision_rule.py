"""What a team wrote down beforehand: the goal, and how much worse other metrics may get."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from exporter.core.metrics import ALWAYS_JUDGED


class Margin(Struct, frozen=True, array_like=True):
    """`2pp` is 0.02 points, `10%` is 0.1 relative, and a bare number is absolute."""

    size: float
    kind: Literal["absolute", "points", "relative"] = "absolute"

    def beside(self, control: float) -> float:
        """In the metric's unit, given the control's mean."""
        return self.size * abs(control) if self.kind == "relative" else self.size


NO_MARGIN = Margin(0)
DEFAULT_MARGIN = Margin(0.02, "points")


class DecisionRule(Struct, frozen=True, omit_defaults=True):
    goal: str | None = None
    guardrails: Mapping[str, Margin] = {}

    @property
    def margins(self) -> dict[str, Margin]:
        """Of every metric that decides. To be better is to be within a margin of 0."""
        margins = {**({self.goal: NO_MARGIN} if self.goal else {}), **self.guardrails}
        return margins | {key: DEFAULT_MARGIN for key in ALWAYS_JUDGED if key not in margins}
