"""How an arm's sums are spelt as the `term` labels of a series, and read back from them.

Ratios share terms such as `turns` and `turns:turns`. A ratio that covers only some of the arm's
sessions cannot, so it has terms of its own, such as `costUsd/turns.mm`.
"""

from collections.abc import Iterable, Mapping

from msgspec import structs

from exporter.analysis.evidence import ArmSums
from exporter.analysis.outcomes import OutcomeSums
from exporter.core.metrics import COST_PER_OUTCOME, CUSTOM_METRIC, OUTCOME_METRIC
from exporter.core.sums import Sums

CUSTOM_TERMS = ("sessions", "value", "value:value")
_OUTCOME_TERMS = (
    *(f"valued.{field}" for field in Sums._fields),
    *(f"{part}.{field}" for part in ("sessions", "later") for field in Sums._fields[:3]),
    *OutcomeSums.__struct_fields__[3:],
)


def terms_of(arm: ArmSums) -> dict[str, int]:
    """Of the built-in ratios."""
    terms: dict[str, int] = {}
    for ratio, sums in arm.ratios.items():
        if ratio.startswith((CUSTOM_METRIC, OUTCOME_METRIC, COST_PER_OUTCOME)):
            continue
        if sums.n == arm.sessions:
            terms.update(zip(_shared_terms(ratio), sums[1:], strict=False))
        else:
            terms.update(zip(_own_terms(ratio), sums, strict=True))
    return terms


def ratios_in(terms: Mapping[str, int], sessions: int, ratios: Iterable[str]) -> dict[str, Sums]:
    """Those of `ratios` whose terms are all there. Another release may export other ratios."""
    found = {}
    for ratio in ratios:
        own, shared = _own_terms(ratio), _shared_terms(ratio)
        if all(term in terms for term in own):
            found[ratio] = Sums(*(terms[term] for term in own))
        elif all(term in terms for term in shared):
            make = Sums if "/" in ratio else Sums.per_session
            found[ratio] = make(sessions, *(terms[term] for term in shared))
    return found


def outcome_terms(sums: OutcomeSums) -> dict[str, int]:
    values = (*sums.valued, *sums.sessions[:3], *sums.later[:3], *structs.astuple(sums)[3:])
    return dict(zip(_OUTCOME_TERMS, values, strict=True))


def outcome_in(terms: Mapping[str, int]) -> OutcomeSums:
    values = [terms[term] for term in _OUTCOME_TERMS]
    sums = Sums(*values[:6]), Sums.per_session(*values[6:9]), Sums.per_session(*values[9:12])
    last_value_day, last_day, lowest, highest, is_share, own_day = values[12:]
    return OutcomeSums(*sums, last_value_day, last_day, lowest, highest, bool(is_share), own_day)


def _shared_terms(ratio: str) -> list[str]:
    """In the order of `Sums`, after `n`."""
    of, _, per = ratio.partition("/")
    return [of, f"{of}:{of}", *([per, f"{per}:{per}", f"{of}:{per}"] if per else [])]


def _own_terms(ratio: str) -> list[str]:
    return [f"{ratio}.{field}" for field in Sums._fields]
