"""One experiment's totals and sums: what both a snapshot and a fleet are turned into."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.periods import Period
from exporter.core.bridge import Arm, ArmKey
from exporter.core.counts import Counts
from exporter.core.rules import custom_totals
from exporter.core.snapshot import MAX_DAYS, Snapshot
from exporter.core.sums import NO_SUMS, SESSIONS, Ratio, SumsByRatio, add_sums


class Totals(Struct, frozen=True):
    counts: Counts = {}
    custom: dict[str, float] = {}
    label: str | None = None


class Summary(Struct, frozen=True):
    agent: str
    name: str
    design: Design
    rules: Mapping[str, tuple[str, ...]]  # each custom metric's fingerprints, the current one first
    skipped: int
    totals: Mapping[str, Totals]  # of all sessions
    sums: Mapping[str, ArmSums]  # of those from `since` to `until`


def summaries(snapshot: Snapshot, designs: Mapping[str, Design]) -> Iterator[Summary]:
    plan = snapshot.plan
    for (agent, name), found in snapshot.experiments().items():
        design, rules = designs.get(name, Design()), plan.complete_rules_of(name)
        shown = (None, *(rule.id for rule in rules))
        ratios = [ratio for ratio in plan.ratios_of(name) if ratio.rule in shown]
        arms = {key: arm for key, arm in found.items() if key is not None}
        labels, oldest = plan.declared.get(name, {}), _oldest_day(arms.values())
        yield Summary(
            agent,
            name,
            design,
            rules={
                rule.name: tuple(
                    dict.fromkeys((rule.fingerprint, *plan.revision_of[rule.id].fingerprints))
                )
                for rule in rules
            },
            skipped=found[None].folded.get("sessions", 0),
            totals={
                key: Totals(arm.folded, custom_totals(rules, arm.folded), labels.get(key))
                for key, arm in arms.items()
            },
            sums={key: _sums(arm, design, ratios, oldest) for key, arm in arms.items()},
        )


def _oldest_day(arms: Iterable[Arm]) -> int:
    """A full arm has merged its oldest days. To stay comparable, the others must follow."""
    return max((min(arm.days) for arm in arms if len(arm.days) >= MAX_DAYS), default=0)


def _sums(arm: Arm, design: Design, ratios: list[Ratio], oldest: int) -> ArmSums:
    window, days, assigned = design.days, {}, dict[Period, int]()
    for day, sums in arm.days.items():
        if (moved := day if day > oldest else oldest) in window:
            days[day] = sums
            assigned[moved, 1] = assigned.get((moved, 1), 0) + sums[SESSIONS].n
    total = _total(arm.key, days)
    named = {ratio.name: total.get(ratio.key, NO_SUMS) for ratio in ratios}
    return ArmSums(sum(assigned.values()), named, assigned)


_last_totals: dict[ArmKey, tuple[Mapping[int, SumsByRatio], SumsByRatio]] = {}


def _total(key: ArmKey, days: Mapping[int, SumsByRatio]) -> SumsByRatio:
    """Corrects the arm's last total by the days that changed: all of them would slow a scrape."""
    former, total = _last_totals.get(key) or ({}, {})
    for sign, these, those in ((-1, former, days), (1, days, former)):
        for day, sums in these.items():
            if those.get(day) is not sums:
                total = add_sums(total, sums, sign)
    _last_totals[key] = days, total
    return total
