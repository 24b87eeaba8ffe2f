"""Adds up the replicas' bucket sums, so that a user who moves between them is still one unit."""

from collections.abc import Container, Iterator, Mapping, Sequence

from exporter.analysis.columns import LATER, Columns, added, term
from exporter.analysis.evidence import ArmSums
from exporter.analysis.outcomes import OutcomeSums
from exporter.analysis.summary import Summary
from exporter.core.metrics import OUTCOME_METRIC, Thresholds, built_in_ratios


def fleet_buckets(
    variant: str,
    model: Summary,
    parts: Sequence[tuple[Summary, Container[str]]],
    outcomes: Mapping[str, OutcomeSums],
) -> Columns | None:
    """Each part comes with the rules and outcomes that it counts as `model` does.

    `outcomes` are the fleet's sums for this arm.
    """
    found = [
        (part, arm, alike)
        for part, alike in parts
        if (arm := part.sums.get(variant)) and arm.buckets is not None
    ]
    usable = ((arm, alike) for part, arm, alike in found if has_buckets(part, model))
    columns = (each for arm, alike in usable for each in _columns(arm, alike, outcomes))
    return added(columns) if found else None


def has_buckets(part: Summary, model: Summary) -> bool:
    """True if it has bucket sums, of the sessions and the quantities that the model's are of."""
    ratios = built_in_ratios(Thresholds(slow_turn_seconds=model.design.slow_turn_seconds))
    needs_user = {summary.design.unit == "user_or_unknown" for summary in (part, model)}
    arms = [arm for arm in part.sums.values() if arm.buckets is not None]
    has_ratios = all(ratio.name in arm.ratios for ratio in ratios for arm in arms)
    return bool(arms) and has_ratios and len(needs_user) == 1


def _columns(
    arm: ArmSums, alike: Container[str], outcomes: Mapping[str, OutcomeSums]
) -> Iterator[Columns]:
    # Its days after its last value count, if another replica shows that values still came.
    renamed = {
        term(later, OUTCOME_METRIC + name): term(counted, OUTCOME_METRIC + name)
        for name, sums in arm.outcomes.items()
        if sums.last_day <= outcomes[name].last_value_day
        for counted, later in LATER.items()
    }
    for name, column in (arm.buckets or {}).items():
        if not (metric := name.partition(":")[2]) or metric in alike:
            yield {renamed.get(name, name): column}
