"""One experiment's totals and sums: what both a snapshot and a fleet are turned into."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct, structs

from exporter.analysis.columns import Columns, columns_of
from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.outcomes import OutcomeSums, outcome_ratios, outcome_sums
from exporter.analysis.periods import Period
from exporter.core.bridge import DAY, Arm, ArmKey
from exporter.core.counts import Counts
from exporter.core.metrics import Metric, metrics_with
from exporter.core.outcomes import OutcomeOptions, outcome_ratio
from exporter.core.plan import Plan
from exporter.core.rules import Rule, custom_totals
from exporter.core.snapshot import MAX_DAYS, Snapshot
from exporter.core.sums import NO_SUMS, SESSIONS, Ratio, SumsByRatio, add_sums


class Totals(Struct, frozen=True):
    counts: Counts = {}
    custom: dict[str, float] = {}
    label: str | None = None
    outcomes: Mapping[str, tuple[int, int]] = {}  # sessions with a value, and its sum in billionths


class Summary(Struct, frozen=True):
    agent: str
    name: str
    design: Design
    rules: Mapping[str, tuple[str, ...]]  # each custom metric's fingerprints, the current one first
    skipped: int
    totals: Mapping[str, Totals]  # of all sessions
    sums: Mapping[str, ArmSums]  # of those from `since` to `until`
    today: int = 0  # in days since 1970. A replica's has none, as only the whole is analysed

    @property
    def outcomes(self) -> dict[str, OutcomeOptions]:
        """Those that are declared, or that a session has."""
        seen = (name for arm in self.sums.values() for name in arm.outcomes)
        return {**dict.fromkeys(seen, OutcomeOptions()), **self.design.outcomes}

    @property
    def metrics(self) -> list[Metric]:
        outcomes, arms = self.outcomes, self.sums.values()
        shares = [
            n for n in outcomes if all(a.outcomes.get(n, OutcomeSums()).is_share for a in arms)
        ]
        design = self.design
        return metrics_with(self.rules, design.better, outcomes, shares, design.slow_turn_seconds)


def summaries(
    snapshot: Snapshot,
    designs: Mapping[str, Design],
    now: float,
    last_value_days: Mapping[str, int] | None = None,
) -> Iterator[Summary]:
    """`now` decides which sessions have waited long enough for their outcomes.

    For a segment, `last_value_days` are those of the whole experiment, by outcome.
    """
    plan, today = snapshot.plan, int(now // DAY)
    for (agent, name), found in snapshot.experiments().items():
        design, rules = designs.get(name, Design()), plan.complete_rules_of(name)
        shown = (None, *(rule.id for rule in rules))
        ratios = [ratio for ratio in plan.ratios_of(name) if ratio.rule in shown]
        arms = {key: arm for key, arm in found.items() if key is not None}
        labels = plan.declared.get(name, {})
        yield Summary(
            agent,
            name,
            design,
            rules={rule.name: _fingerprints(rule, plan) for rule in rules},
            skipped=found[None].folded.get("sessions", 0),
            totals={
                key: Totals(
                    arm.folded,
                    custom_totals(rules, arm.folded),
                    labels.get(key),
                    _outcome_totals(arm),
                )
                for key, arm in arms.items()
            },
            sums=_sums(arms, design, ratios, today, last_value_days or {}),
            today=today,
        )


def _fingerprints(rule: Rule, plan: Plan) -> tuple[str, ...]:
    return tuple(dict.fromkeys((rule.fingerprint, *plan.revision_of[rule.id].fingerprints)))


def _outcome_totals(arm: Arm) -> dict[str, tuple[int, int]]:
    total = _total((arm.key, "all"), arm.days) if arm.outcomes else {}
    found = {name: total.get(outcome_ratio(name).key, NO_SUMS) for name in arm.outcomes}
    return {name: (sums.n, sums.m) for name, sums in found.items() if sums.n}


def oldest_day(arms: Iterable[Arm]) -> int:
    """A full arm has merged its oldest days. To stay comparable, the others must follow."""
    return max((min(arm.days) for arm in arms if len(arm.days) >= MAX_DAYS), default=0)


def _sums(
    arms: Mapping[str, Arm],
    design: Design,
    ratios: list[Ratio],
    today: int,
    last_value_days: Mapping[str, int],
) -> dict[str, ArmSums]:
    oldest, window = oldest_day(arms.values()), design.days
    analysed = {}
    for key, arm in arms.items():
        days = {day: sums for day, sums in arm.days.items() if max(day, oldest) in window}
        which = "all" if len(days) == len(arm.days) else "analysed"
        analysed[key] = days, _total((arm.key, which), days)
    seen = (
        name
        for key, arm in arms.items()
        for name in arm.outcomes
        if analysed[key][1].get(outcome_ratio(name).key, NO_SUMS).n
    )
    declared = {**dict.fromkeys(seen, OutcomeOptions()), **design.outcomes}
    by_outcome = {
        n: outcome_sums(n, options, analysed, today, last_value_days.get(n, 0))
        for n, options in declared.items()
    }

    has_users = design.unit == "user" or (
        design.unit != "session" and any(a.buckets and a.buckets.has_users for a in arms.values())
    )

    def of(key: str, days: Mapping[int, SumsByRatio], total: SumsByRatio) -> ArmSums:
        assigned: dict[Period, int] = {}
        for day, sums in days.items():
            period = max(day, oldest), 1
            assigned[period] = assigned.get(period, 0) + sums[SESSIONS].n
        outcomes = {name: by_arm[key] for name, by_arm in by_outcome.items()}
        named = {ratio.name: total.get(ratio.key, NO_SUMS) for ratio in ratios}
        named |= outcome_ratios(outcomes, declared)
        buckets = _columns(arms[key], design, ratios, outcomes) if has_users else None
        return ArmSums(sum(assigned.values()), named, assigned, outcomes, buckets)

    return {key: of(key, *sums) for key, sums in analysed.items()}


def _columns(
    arm: Arm, design: Design, ratios: list[Ratio], outcomes: Mapping[str, OutcomeSums]
) -> Columns:
    """Empty for the moment between a change of config and the sums' being built again."""
    if not arm.buckets or structs.replace(arm.buckets.bucketing, formulas=()) != design.bucketing:
        return {}
    missing = {name for name, options in design.outcomes.items() if options.missing is not None}
    return columns_of(arm.buckets, ratios, outcomes, missing)


_last_totals: dict[tuple[ArmKey, str], tuple[Mapping[int, SumsByRatio], SumsByRatio]] = {}


def _total(key: tuple[ArmKey, str], days: Mapping[int, SumsByRatio]) -> SumsByRatio:
    """Corrects the arm's last total by the days that changed: all of them would slow a scrape."""
    former, total = _last_totals.get(key) or ({}, {})
    for sign, these, those in ((-1, former, days), (1, days, former)):
        for day, sums in these.items():
            if those.get(day) is not sums:
                total = add_sums(total, sums, sign)
    _last_totals[key] = days, total
    return total
