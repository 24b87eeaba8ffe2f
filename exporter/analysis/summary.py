"""An experiment's totals and sums: what both a snapshot and a fleet are turned into."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.measures import CUSTOM_TERMS
from exporter.analysis.periods import Period
from exporter.config.experiment import Experiment, Options
from exporter.config.splits import declared_weights
from exporter.core.bridge import Arm, ArmKey
from exporter.core.counts import Counts, accumulate
from exporter.core.moments import TERMS, rule_terms
from exporter.core.rules import Rule, custom_totals
from exporter.core.snapshot import MAX_DAYS, Snapshot

_DEFAULTS = Options()


class Totals(Struct, frozen=True):
    counts: Counts = {}
    custom: dict[str, float] = {}
    label: str | None = None


class Summary(Struct, frozen=True):
    agent: str
    name: str
    design: Design
    rules: Mapping[str, str]  # each custom metric's fingerprint, which every replica agrees on
    skipped: int
    totals: Mapping[str, Totals]  # of all sessions
    sums: Mapping[str, ArmSums]  # of those from `since` to `until`


def design_of(experiment: Experiment | None) -> Design:
    if experiment is None:
        return Design(alpha=_DEFAULTS.alpha, tuning_sessions=_DEFAULTS.tuning_sessions)
    weights = declared_weights(experiment.split, experiment.variants)
    return Design(
        alpha=experiment.alpha,
        tuning_sessions=experiment.tuning_sessions,
        control=experiment.control or next(iter(experiment.variants), None),
        shares=weights and {key: weight / sum(weights.values()) for key, weight in weights.items()},
        metrics=experiment.metrics,
        since=experiment.since,
        until=experiment.until,
    )


def summaries(snapshot: Snapshot, experiments: Mapping[str, Experiment]) -> Iterator[Summary]:
    for (agent, name), found in snapshot.experiments().items():
        design, rules = design_of(experiments.get(name)), snapshot.rules_of(name)
        arms = {key: arm for key, arm in found.items() if key is not None}
        labels, oldest = snapshot.plan.declared.get(name, {}), _oldest_day(arms.values())
        yield Summary(
            agent,
            name,
            design,
            rules={rule.name: rule.fingerprint for rule in rules},
            skipped=found[None].folded.get("sessions", 0),
            totals={
                key: Totals(arm.folded, custom_totals(rules, arm.folded), labels.get(key))
                for key, arm in arms.items()
            },
            sums={key: _sums(arm, design, rules, oldest) for key, arm in arms.items()},
        )


def _oldest_day(arms: Iterable[Arm]) -> int:
    """A full arm has merged its oldest days. To stay comparable, the others must follow."""
    return max((min(arm.days) for arm in arms if len(arm.days) >= MAX_DAYS), default=0)


def _sums(arm: Arm, design: Design, rules: list[Rule], oldest: int) -> ArmSums:
    window, days, assigned = design.days, {}, dict[Period, int]()
    for day, sums in arm.days.items():
        if (moved := day if day > oldest else oldest) in window:
            days[day] = sums
            assigned[moved, 1] = assigned.get((moved, 1), 0) + sums.get("sessions", 0)
    total = _total(arm.key, days)
    custom = {
        rule.name: dict(zip(CUSTOM_TERMS, (total[key] for key in rule_terms(rule)), strict=True))
        for rule in rules
    }
    return ArmSums({term: total[term] for term in ("sessions", *TERMS)}, custom, assigned)


_last_totals: dict[ArmKey, tuple[Mapping[int, Counts], Counter[str]]] = {}


def _total(key: ArmKey, days: Mapping[int, Counts]) -> Counter[str]:
    """Corrects the arm's last total by the days that changed: all of them would slow a scrape."""
    former, total = _last_totals.get(key) or ({}, Counter())
    total = total.copy()
    for sign, these, those in ((-1, former, days), (1, days, former)):
        for day, sums in these.items():
            if those.get(day) is not sums:
                accumulate(total, sums, sign)
    _last_totals[key] = days, total
    return total
