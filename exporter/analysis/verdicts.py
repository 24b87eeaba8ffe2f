"""Each variant against the control, metric by metric."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date

from msgspec import Struct

from exporter.analysis import checks
from exporter.analysis.bounds import Levels
from exporter.analysis.comparison import Comparison, compare
from exporter.analysis.doubts import MIN_SESSIONS, SHORTAGES, Doubt, Reason
from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.readings import Pair
from exporter.analysis.shares import is_mismatch, steady_since
from exporter.analysis.users import AnalysedUnit, by_unit, unit_of
from exporter.core.metrics import METRICS, Metric


class Findings(Struct, frozen=True):
    control: str | None
    metrics: Sequence[Metric]
    mismatch: bool
    steady_since: date | None
    comparisons: list[Comparison]
    unit: AnalysedUnit | None
    arms: Mapping[str, ArmSums]  # as they were analysed: with sums over that unit

    def by_variant(self) -> dict[str, list[Comparison]]:
        found: dict[str, list[Comparison]] = {}
        for comparison in self.comparisons:
            found.setdefault(comparison.variant, []).append(comparison)
        return found


def analyse(
    design: Design, arms: Mapping[str, ArmSums], metrics: Sequence[Metric] = METRICS
) -> Findings:
    unit, arms = unit_of(design, arms), by_unit(design, arms)
    control = design.control_among(arms)
    drawn = [arms[key] for key in design.contenders(arms) if design.draws(key)]
    mismatch, since = is_mismatch(arms, design.shares), steady_since(drawn) if unit else None
    applicable = [metric for metric in metrics if _applies(metric, design, arms.values())]
    findings = Findings(control, applicable, mismatch, since, [], unit, arms)
    margins = design.decision.margins if design.decision else {}
    alpha = design.alpha / max(len(drawn) - 1, 1)
    each_side = alpha / max(2 * sum(map(design.chooses, metrics)), 1)
    for_verdicts = Levels(each_side, each_side, design.tuning_sessions)
    # To ship, every metric must pass, so none needs a smaller alpha. Any one is enough to stop.
    for_decision = Levels(alpha, alpha / max(len(margins), 1), design.tuning_sessions)
    for key, arm in arms.items():
        if control is None or key == control:
            continue
        pair = Pair(control, key, arms[control], arm)
        doubt_of_split = _doubt_of_split(design, findings, arms, pair)
        for metric in applicable:
            margin = margins.get(metric.key)
            found = compare(metric, pair, design, margin, for_decision if margin else for_verdicts)
            found.doubt = doubt_of_split or found.doubt
            if unit is None:
                found.bounds, found.harms = None, ()  # they would be too narrow for users
            # A metric that was not chosen is still a hint, unless it is biased.
            if not found.is_chosen and found.reason in (None, *SHORTAGES):
                found.doubt = Doubt(Reason.not_chosen)
            findings.comparisons.append(found)
    return findings


def mean(arm: ArmSums, metric: Metric) -> float | None:
    """None where there is nothing to divide by, and for what was never recorded."""
    found = arm.estimate(metric.ratio, metric.scale)
    return found.value if found and not checks.is_unrecorded(arm, metric) else None


def _applies(metric: Metric, design: Design, arms: Collection[ArmSums]) -> bool:
    """False where no arm has any of it, as with tool errors for an agent that has no tools."""
    if metric.unit == "usd" or metric.outcome or design.names(metric):
        return True
    is_early = all(arm.covered(metric.ratio) < MIN_SESSIONS for arm in arms)
    return is_early or any(mean(arm, metric) is not None for arm in arms)


def _doubt_of_split(
    design: Design, findings: Findings, arms: Mapping[str, ArmSums], pair: Pair
) -> Doubt | None:
    for key, _ in pair.arms:
        if not design.draws(key):
            return Doubt(Reason.not_in_split, key)
    if findings.unit is None:
        return Doubt(Reason.unknown_unit)
    if findings.steady_since:
        return Doubt(Reason.shares_moved)
    if not (findings.mismatch and (declared := design.shares)):
        return None
    sessions = {key: arms.get(key, ArmSums()).sessions for key in declared}
    short = min(declared, key=lambda key: sessions[key] / declared[key])
    share = sessions[short] / sum(sessions.values())
    return Doubt(Reason.sample_ratio_mismatch, short, share, declared[short])
