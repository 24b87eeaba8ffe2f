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


def log_bayes_factor(sessions: Sequence[int], shares: Sequence[float]) -> float:
    """For any other split against this one, with a prior in proportion to it."""
    prior = [_PRIOR_SESSIONS * share for share in shares]
    declared = sum(count * log(share) for count, share in zip(sessions, shares, strict=True))
    return _log_beta(list(map(add, prior, sessions))) - _log_beta(prior) - declared


def is_mismatch(arms: Mapping[str, ArmSums], shares: Mapping[str, float] | None) -> bool:
    if not shares:
        return False
    sessions = [arms.get(key, ArmSums()).sessions for key in shares]
    return log_bayes_factor(sessions, list(shares.values())) > _MISMATCH


def steady_since(arms: Sequence[ArmSums]) -> date | None:
    """The first day after the arms' shares last moved, or None if they never did."""
    arms = [arm for arm in arms if arm.sessions]
    periods = sorted({period for arm in arms for period in arm.assigned})
    rows = [[arm.assigned.get(period, 0) for arm in arms] for period in periods]
    start = 0
    while cut := _shift(rows[start:]):
        start += cut + 1  # the change may lie inside the period that follows the cut
    return date_of(sum(periods[start - 1])) if start else None


def _shift(rows: Sequence[Sequence[int]]) -> int | None:
    """The likeliest cut into two different splits, if that is far likelier than one split."""
    if len(rows) < 2:
        return None
    total = [sum(column) + 1 for column in zip(*rows, strict=True)]  # with a flat prior's 1
    before, flat = [1] * len(total), _log_beta([1] * len(total))
    after, cuts = total, []
    for row in rows[:-1]:
        before, after = list(map(add, before, row)), list(map(sub, after, row))
        cuts.append(_log_beta(before) + _log_beta(after))
    best = max(cuts)
    is_shift = best - flat - _log_beta(total) - log(len(cuts)) > _SHIFT
    return cuts.index(best) + 1 if is_shift else None


def _log_beta(values: Sequence[float]) -> float:
    return sum(map(lgamma, values)) - lgamma(sum(values))
