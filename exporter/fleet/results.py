"""A whole fleet's results: its replicas' summaries added up, and then analysed like any other."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from msgspec import structs

from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.outcomes import OutcomeSums, added, outcome_ratios
from exporter.analysis.periods import Period, aligned, day_of
from exporter.analysis.stop import Stop
from exporter.analysis.summary import Summary, Totals, summaries
from exporter.analysis.users import unit_of
from exporter.config.folder import Declared
from exporter.core.bridge import DAY
from exporter.core.counters import COUNTERS
from exporter.core.metrics import CUSTOM_METRIC, HUNG_TURNS, OUTCOME_METRIC, metrics_with
from exporter.core.outcomes import OutcomeOptions
from exporter.core.snapshot import Snapshot
from exporter.core.sums import SumsByRatio, add_sums
from exporter.fleet.buckets import fleet_buckets, has_buckets
from exporter.fleet.coverage import Asker, Coverage
from exporter.fleet.replicas import Reports
from exporter.fleet.scrape import Replica
from exporter.outputs.arm_metrics import PREFIX
from exporter.report.document import ExperimentResult, FleetResult, FleetScope, experiment_result
from exporter.report.partial import withhold_shipping

_RECENT_SECONDS = 600

Key = TypeVar("Key")


class Fleet(NamedTuple):
    experiments: list[ExperimentResult]
    scope: FleetScope
    summaries: Sequence[Summary] = ()  # what the results were made from


def fleet_results(
    reports: Reports, declared: Declared, now: float, asker: Asker | None = None
) -> Fleet:
    """An experiment that is not in `declared` is taken as the latest replica seen defines it."""
    plan, coverage = declared.plan.from_scratch(), Coverage(reports, now, asker)
    ours = {summary.name: summary for summary in summaries(Snapshot(plan), declared.designs, now)}
    found: dict[tuple[str, str], dict[Replica, Summary]] = {("", name): {} for name in ours}
    latest = max(replica.seen for replica in reports.scrapes)
    for replica, scrape in reports.scrapes.items():
        for summary in scrape.summaries:
            if _is_used(summary) or replica.seen > latest - _RECENT_SECONDS:
                found.setdefault((summary.agent, summary.name), {})[replica] = summary
    # Until an experiment has sessions, it is listed once, with no agent.
    with_agent = {name for agent, name in found if agent}
    results, wholes, scope = [], [], coverage.scope()
    for (agent, name), by_replica in sorted(found.items()):
        parts = list(by_replica.values())
        is_placeholder = not agent and name in with_agent and not any(map(_is_used, parts))
        if not (is_placeholder or name in plan.retired):
            model = ours.get(name) or parts[0]
            parts = [_comparable(part, model.design) for part in parts]
            whole = _added(agent, model, parts, int(now // DAY))
            wholes.append(whole)
            result = experiment_result(whole, declared.experiments.get(name))
            for variant in result.variants:  # no series has them, so all would read as `unknown`
                variant.failures_by_code, variant.cost_usd_by_model = {}, {}
            notes = [*coverage.notes(), *_forgotten(reports, whole), *_misfits(model, parts)]
            notes += _without_buckets(whole, parts)
            result.fleet = FleetResult(len(parts), notes, coverage.silent(by_replica))
            if scope.stale or scope.missing:
                withhold_shipping(result, "are old" if scope.stale else "lack a replica")
            results.append(result)
    return Fleet(results, scope, wholes)


def _is_used(summary: Summary) -> bool:
    return bool(summary.skipped or _variants_used(summary))


def _variants_used(summary: Summary) -> list[str]:
    return [
        k for k, arm in summary.sums.items() if arm.sessions or summary.totals[k].counts["sessions"]
    ]


def _fits(part: Summary, design: Design) -> bool:
    """True if a replica summed the very sessions that it would have under this window."""
    theirs, ours = part.design.days, design.days
    return theirs == ours or (
        theirs.start <= ours.start
        and ours.stop <= theirs.stop
        and all(
            first in ours and first + days - 1 in ours
            for arm in part.sums.values()
            for first, days in arm.assigned
        )
    )


def _comparable(part: Summary, design: Design) -> Summary:
    """Without its hung turns, if it counted them by another limit."""
    if part.design.hung_turn_seconds == design.hung_turn_seconds:
        return part
    sums = {
        key: structs.replace(arm, ratios={r: s for r, s in arm.ratios.items() if r != HUNG_TURNS})
        for key, arm in part.sums.items()
    }
    return structs.replace(part, sums=sums)


def _added(agent: str, model: Summary, parts: Sequence[Summary], today: int) -> Summary:
    """`model` says how the experiment is defined."""
    design = structs.replace(model.design, stop=_first_stop(model.design, parts))
    fitting = [part for part in parts if _fits(part, design)]
    periods = {period for part in fitting for arm in part.sums.values() for period in arm.assigned}
    alike = {name: _with_rule(name, model, parts) for name in model.rules}

    names = dict.fromkeys(name for part in (model, *fitting) for name in part.outcomes)

    def totals(key: str) -> Totals:
        def of(some: Iterable[Summary]) -> list[Totals]:
            return [part.totals[key] for part in some if key in part.totals]

        custom = {name: sum(t.custom.get(name, 0) for t in of(alike[name])) for name in alike}
        label = model.totals.get(key, Totals()).label
        outcomes: dict[str, tuple[int, int]] = {}
        for name, (sessions, total) in (item for t in of(parts) for item in t.outcomes.items()):
            before = outcomes.get(name, (0, 0))
            outcomes[name] = before[0] + sessions, before[1] + total
        return Totals(_sum(t.counts for t in of(parts)), custom, label, outcomes)

    def alike_in(part: Summary) -> set[str]:
        rules = {CUSTOM_METRIC + name for name in alike if part in alike[name]}
        return rules | {OUTCOME_METRIC + n for n in names if _with_outcome(n, model, [part])}

    def sums(key: str) -> ArmSums:
        sessions, assigned = 0, Counter[Period]()
        ratios: SumsByRatio = {}
        for part in (part for part in fitting if key in part.sums):
            arm = part.sums[key]
            others = {
                CUSTOM_METRIC + name for name in part.rules if part not in alike.get(name, ())
            }
            ratios = add_sums(
                ratios, {r: sums for r, sums in arm.ratios.items() if r not in others}
            )
            sessions += arm.sessions
            assigned.update(aligned(arm.assigned, periods))
        outcomes = {
            name: _outcome(name, key, _with_outcome(name, model, fitting)) for name in names
        }
        ratios = {**ratios, **outcome_ratios(outcomes, design.outcomes)}
        buckets = fleet_buckets(key, model, [(p, alike_in(p)) for p in fitting], outcomes)
        return ArmSums(sessions, ratios, assigned, outcomes, buckets)

    keys = dict.fromkeys((*model.sums, *sorted(k for part in parts for k in _variants_used(part))))
    return Summary(
        agent,
        model.name,
        design,
        model.rules,
        skipped=sum(part.skipped for part in parts),
        totals={key: totals(key) for key in keys},
        sums={key: sums(key) for key in keys},
        today=today,
    )


def _first_stop(design: Design, parts: Sequence[Summary]) -> Stop | None:
    """A replica with another `since` may have stopped on evidence that is now left out."""
    designs = (design, *(part.design for part in parts if part.design.since == design.since))
    stops = (each.stop for each in designs if each.stop)
    return min(stops, key=lambda stop: stop.at, default=None)


def _with_rule(name: str, model: Summary, parts: Sequence[Summary]) -> list[Summary]:
    """Those whose rule is the model's, or one that a replica has shown to give the same values."""
    same = set(model.rules[name])
    for part in parts:
        if model.rules[name][0] in part.rules.get(name, ()):
            same.update(part.rules[name])
    return [part for part in parts if not same.isdisjoint(part.rules.get(name, ()))]


def _with_outcome(name: str, model: Summary, parts: Sequence[Summary]) -> list[Summary]:
    """Those that count the same sessions for it as the model does."""

    def counting(summary: Summary) -> tuple[bool, int]:
        options = summary.design.outcomes.get(name, OutcomeOptions())
        return options.missing is None, options.wait_days or 0

    return [part for part in parts if counting(part) == counting(model)]


def _outcome(name: str, variant: str, parts: Sequence[Summary]) -> OutcomeSums:
    everywhere = (arm.outcomes.get(name) for part in parts for arm in part.sums.values())
    last_value_day = max((sums.last_value_day for sums in everywhere if sums), default=0)
    # A replica that has met no value for an undeclared outcome still has sessions without one.
    arms = [part.sums[variant] for part in parts if variant in part.sums]
    found = [arm.outcomes.get(name) or OutcomeSums(sessions=arm.sums("costUsd")) for arm in arms]
    return added(found, last_value_day)


def _sum(parts: Iterable[Mapping[Key, int]]) -> Counter[Key]:
    total = Counter[Key]()
    for part in parts:
        total.update(part)
    return total


def _forgotten(reports: Reports, whole: Summary) -> Iterator[str]:
    starts = (first for arm in whole.sums.values() for first, _ in arm.assigned)
    if (oldest := reports.forgotten_before) and any(day < day_of(oldest) for day in starts):
        yield (
            f"Prometheus holds nothing before {oldest}, so a replica that stopped earlier is left "
            "out. Give Prometheus a retention longer than the experiment."
        )


def _without_buckets(whole: Summary, parts: Sequence[Summary]) -> Iterator[str]:
    used = (part for part in parts if any(arm.sessions for arm in part.sums.values()))
    others = sum(not has_buckets(part, whole) for part in used)
    if others and unit_of(whole.design, whole.sums) == "user":
        yield (
            f"The analysis leaves out {others} of {len(parts)} replicas, which report no sums by "
            "user that fit. Give the running ones the same release and config, with `unit: user`."
        )


def _misfits(model: Summary, parts: Sequence[Summary]) -> Iterator[str]:
    if others := sum(not _fits(part, model.design) for part in parts):
        yield (
            f"The analysis leaves out {others} of {len(parts)} replicas, which last reported under "
            "another `since` or `until`. Give the running ones the same config."
        )
    for metric in metrics_with(slow_turn_seconds=model.design.slow_turn_seconds):
        lacking = (any(metric.ratio not in arm.ratios for arm in p.sums.values()) for p in parts)
        if others := sum(lacking):
            yield (
                f"{metric.title} leaves out {others} of {len(parts)} replicas, which do not report "
                "the same sums. Give the running ones the same release and config."
            )
    for key, series in COUNTERS.items():
        if others := sum(any(key not in t.counts for t in p.totals.values()) for p in parts):
            yield (
                f"The totals leave out {PREFIX}{series.name} of {others} of {len(parts)} replicas. "
                "Upgrade the running ones to the same release, and keep all their series."
            )
    for name in model.design.outcomes:
        if others := len(parts) - len(_with_outcome(name, model, parts)):
            yield (
                f"The outcome {name} leaves out {others} of {len(parts)} replicas, which last "
                "reported under another `missing` or `wait_days`. Give the running ones the same "
                "config."
            )
    for name in model.rules:
        if others := len(parts) - len(_with_rule(name, model, parts)):
            yield (
                f"The metric {name} leaves out {others} of {len(parts)} replicas, which last "
                "reported under another rule or none. Give the running ones the same config."
            )
