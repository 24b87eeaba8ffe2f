"""Where users are the unit, each bucket of them is treated as a session is otherwise."""

from collections.abc import Mapping
from operator import mul
from typing import Literal

from msgspec import structs

from exporter.analysis.columns import LATER, VALUE, VALUED, ZEROS, Column, Columns, term
from exporter.analysis.evidence import ArmSums, Design
from exporter.analysis.intervals import Estimate
from exporter.analysis.outcomes import filled
from exporter.core.buckets import COST
from exporter.core.counters import NANO
from exporter.core.metrics import COST_PER_OUTCOME, CUSTOM_METRIC, OUTCOME_METRIC
from exporter.core.outcomes import OutcomeOptions
from exporter.core.sums import SESSIONS, Sums
from exporter.core.users import BUCKETS

AnalysedUnit = Literal["session", "user"]


def unit_of(design: Design, arms: Mapping[str, ArmSums]) -> AnalysedUnit | None:
    """None while nothing says whether a Python split assigns sessions or users."""
    if design.unit == "session" or design.unit == "user":
        return design.unit
    if any(arm.buckets is not None for arm in arms.values()):
        return "user"
    return "session" if design.unit == "user_or_session" else None


def by_unit(design: Design, arms: Mapping[str, ArmSums]) -> Mapping[str, ArmSums]:
    """The arms with sums over units. By user, a session that is in no bucket is left out."""
    if unit_of(design, arms) != "user":
        return arms
    return {key: _by_user(arm, design) for key, arm in arms.items()}


def with_unrated_at(value: int, arm: ArmSums, name: str, design: Design) -> Estimate | None:
    """An outcome's mean, with `value` for each session that has none. `arm` is from `by_unit`."""
    sums = arm.outcomes[name]
    if arm.ratio_sessions is None:
        return Estimate.of(filled(sums, value), sums.sessions.n, NANO)
    outcome = _Outcome(arm.buckets or {}, name, design.options_of(name))
    found = _sums(outcome.counted, outcome.filled(value), outcome.counted)
    return Estimate.of(found, sums.sessions.n, NANO, arm.design_effect)


class _Outcome:
    """One outcome's columns."""

    def __init__(self, columns: Columns, name: str, options: OutcomeOptions) -> None:
        def own(part: str) -> Column:
            return columns.get(term(part, OUTCOME_METRIC + name), ZEROS)

        self.values, self.valued, self.later = own(VALUE), own(VALUED), own(LATER[SESSIONS])
        self.counted, self.costs = (
            own(part) if options.waits else columns.get(part, ZEROS) for part in (SESSIONS, COST)
        )

    def filled(self, value: int) -> Column:
        buckets = zip(self.values, self.counted, self.valued, strict=True)
        return [total + (counted - valued) * value for total, counted, valued in buckets]


def _by_user(arm: ArmSums, design: Design) -> ArmSums:
    columns = arm.buckets or {}
    sessions = columns.get(SESSIONS, ZEROS)
    # For each ratio: the sessions that it covers, its numerator, and its denominator.
    parts: dict[str, tuple[Column, Column, Column]] = {}
    for name in arm.ratios:
        if name.startswith(CUSTOM_METRIC):
            read = columns.get(term(SESSIONS, name), ZEROS)
            parts[name] = read, columns.get(term(VALUE, name), ZEROS), read
        elif not name.startswith((OUTCOME_METRIC, COST_PER_OUTCOME)):
            of, _, per = name.partition("/")
            parts[name] = sessions, columns.get(of, ZEROS), columns.get(per or SESSIONS, ZEROS)
    outcomes = {}
    for name, sums in arm.outcomes.items():
        options = design.options_of(name)
        found = _Outcome(columns, name, options)
        parts[OUTCOME_METRIC + name] = (
            (found.valued, found.values, found.valued)
            if options.missing is None
            else (found.counted, found.filled(round(options.missing * NANO)), found.counted)
        )
        if options.missing == 0:
            parts[COST_PER_OUTCOME + name] = found.counted, found.costs, found.values
        valued, counted, later = (Sums(sum(c)) for c in (found.valued, found.counted, found.later))
        outcomes[name] = structs.replace(sums, valued=valued, sessions=counted, later=later)
    return structs.replace(
        arm,
        sessions=sum(sessions),
        ratios={name: _sums(*three) for name, three in parts.items()},
        outcomes=outcomes,
        ratio_sessions={name: sum(covered) for name, (covered, _, _) in parts.items()},
        design_effect=_design_effect(sessions),
    )


def _sums(covered: Column, m: Column, d: Column) -> Sums:
    """Over the buckets that have a session."""
    mm, dd, md = (sum(map(mul, *pair)) for pair in ((m, m), (d, d), (m, d)))
    return Sums(BUCKETS - covered.count(0), sum(m), mm, sum(d), dd, md)


def _design_effect(sessions: Column) -> float:
    """How many times more the buckets' sizes vary than if each session had been drawn alone."""
    total = sum(sessions)
    squares = sum(map(mul, sessions, sessions)) - total**2 / BUCKETS
    return max(squares * BUCKETS / (BUCKETS - 1) / total, 1) if total else 1
