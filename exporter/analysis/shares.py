"""Whether sessions were split as declared, and in the same way throughout."""

from collections.abc import Mapping, Sequence
from datetime import date
from math import lgamma, log
from operator import add, sub

from exporter.analysis.evidence import ArmSums
from exporter.analysis.periods import date_of

_PRIOR_SESSIONS = 100
_MISMATCH = log(1000)
_SHIFT = log(100)


def log_bayes_factor(sessions: Sequence[float], shares: Sequence[float]) -> float:
    """For any other split against this one, with a prior in proportion to it."""
    prior = [_PRIOR_SESSIONS * share for share in shares]
    declared = sum(count * log(share) for count, share in zip(sessions, shares, strict=True))
    return _log_beta(list(map(add, prior, sessions))) - _log_beta(prior) - declared


def is_mismatch(arms: Mapping[str, ArmSums], shares: Mapping[str, float] | None) -> bool:
    if not shares:
        return False
    drawn = [arms.get(key, ArmSums()) for key in shares]
    effect = _design_effect(drawn)
    sessions = [arm.sessions / effect for arm in drawn]
    return log_bayes_factor(sessions, list(shares.values())) > _MISMATCH


def steady_since(arms: Sequence[ArmSums]) -> date | None:
    """The first day after the arms' shares last moved, or None if they never did."""
    arms = [arm for arm in arms if arm.sessions]
    periods = sorted({period for arm in arms for period in arm.assigned})
    rows = [[arm.assigned.get(period, 0) for arm in arms] for period in periods]
    start, excess = 0, (_design_effect(arms) - 1) * sum(map(sum, rows))
    while cut := _shift(rows[start:], excess):
        start += cut + 1  # the change may lie inside the period that follows the cut
    return date_of(sum(periods[start - 1])) if start else None


def _design_effect(arms: Sequence[ArmSums]) -> float:
    sessions = sum(arm.sessions for arm in arms)
    return sum(arm.sessions * arm.design_effect for arm in arms) / sessions if sessions else 1


def _shift(rows: Sequence[Sequence[int]], excess: float) -> int | None:
    """The likeliest cut into two different splits, if that is far likelier than one split.

    `excess` is what users add to the variance of the number of sessions. Buckets do not say on
    which days, so each cut takes the worst case: all of it on its smaller side.
    """
    if len(rows) < 2:
        return None
    total = [sum(column) for column in zip(*rows, strict=True)]
    before, after, flat = [0] * len(total), total, _log_beta([1] * len(total))
    cuts = []
    for row in rows[:-1]:
        before, after = list(map(add, before, row)), list(map(sub, after, row))
        small, large = sorted((sum(before), sum(after)))
        effect = 1 + excess * large / max(small * (small + large), 1)
        # Each count has a flat prior's 1.
        one, other, both = (_log_beta([n / effect + 1 for n in c]) for c in (before, after, total))
        cuts.append(one + other - both - flat)
    best = max(cuts)
    return cuts.index(best) + 1 if best - log(len(cuts)) > _SHIFT else None


def _log_beta(values: Sequence[float]) -> float:
    return sum(map(lgamma, values)) - lgamma(sum(values))
