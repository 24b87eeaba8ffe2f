"""An arm's bucket sums as a summary has them: for each term, a column with every bucket's value.

A term is a quantity in the table of metrics, such as `turns`, or a part of a rule or an outcome,
such as `valued:outcome.merged`. A column that is absent is all zeros.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from operator import add

from exporter.analysis.outcomes import OutcomeSums
from exporter.core.buckets import ALL_DAYS, COST, Buckets, outcome_keys
from exporter.core.counts import Counts
from exporter.core.metrics import OUTCOME_METRIC
from exporter.core.rules import sessions_key
from exporter.core.sums import SESSIONS, Ratio
from exporter.core.users import BUCKETS

Column = Sequence[int]
Columns = Mapping[str, Column]

ZEROS: Column = (0,) * BUCKETS
VALUE, VALUED = "value", "valued"
# An outcome that waits has its own `sessions` and `costUsd`. These are of `OutcomeSums.later`.
LATER = {SESSIONS: "laterSessions", COST: "laterCostUsd"}


def term(part: str, metric: str) -> str:
    return f"{part}:{metric}"


def columns_of(
    buckets: Buckets,
    ratios: Iterable[Ratio],
    outcomes: Mapping[str, OutcomeSums],
    missing: set[str],
) -> Columns:
    """`outcomes` say which days count. `missing` are those that have a stand-in for no value."""

    def over(days: Iterable[int], keys: Mapping[str, str]) -> Columns:
        return added(_columns(buckets.rows[day], keys) for day in days if day in buckets.rows)

    keys = {SESSIONS: SESSIONS}
    for ratio in ratios:
        if ratio.rule is None:
            of, _, per = ratio.name.partition("/")
            keys |= {of: ratio.numerator, per or SESSIONS: ratio.denominator or SESSIONS}
        else:
            keys[term(VALUE, ratio.name)] = ratio.key
            keys[term(SESSIONS, ratio.name)] = sessions_key(ratio.rule)
    found = dict(over([ALL_DAYS], keys))
    for name, sums in outcomes.items():
        metric = OUTCOME_METRIC + name
        keys = dict(
            zip((term(VALUE, metric), term(VALUED, metric)), outcome_keys(name), strict=True)
        )
        if name not in buckets.bucketing.waiting:
            found |= over([ALL_DAYS], keys)
            continue
        last = sums.last_value_day if name in missing else sums.last_day
        days = [day for day in buckets.rows if ALL_DAYS < day <= sums.last_day]
        keys |= {term(key, metric): key for key in LATER}
        found |= over((day for day in days if day <= last), keys)
        later = {term(part, metric): key for key, part in LATER.items()}
        found |= over((day for day in days if day > last), later)
    return {name: column for name, column in found.items() if any(column)}


def added(parts: Iterable[Columns]) -> Columns:
    total: dict[str, Column] = {}
    for part in parts:
        for name, column in part.items():
            total[name] = tuple(map(add, total[name], column)) if name in total else column
    return total


def _columns(rows: Mapping[int, Counts], keys: Mapping[str, str]) -> Columns:
    wanted, zeros = keys.values(), repeat(0)
    table = [map(rows.get(bucket, {}).get, wanted, zeros) for bucket in range(BUCKETS)]
    return dict(zip(keys, zip(*table, strict=True), strict=True))
