"""What the findings mean, in plain words."""

from collections import Counter
from collections.abc import Mapping, Sequence

from exporter.analysis.doubts import SHORTAGES, Reason
from exporter.analysis.verdicts import Comparison, Findings, Tone
from exporter.core.metrics import CUSTOM_METRIC
from exporter.report.numbers import listed
from exporter.report.reasons import why_and_remedy

_FOUND: tuple[Tone, ...] = ("better", "worse", "differs")
_EARLY = {*SHORTAGES, Reason.not_chosen}


def headline(comparisons: Sequence[Comparison]) -> tuple[Tone, str]:
    """A variant's result in a few words, which follow its name."""
    tones = Counter(comparison.tone for comparison in comparisons)
    if found := [tone for tone in _FOUND if tones[tone]]:
        first, *others = found
        metrics = f"{tones[first]} metric{'s' if tones[first] > 1 else ''}"
        words = [f"{'' if first == 'differs' else 'is '}{first} on {metrics}"]
        words += (f"{tone} on {tones[tone]}" for tone in others)
        return "mixed" if "worse" in others else first, ", ".join(words)
    reasons = {comparison.reason for comparison in comparisons}
    if tones["undecided"] and Reason.open_turns_differ not in reasons:
        return "undecided", "shows no clear difference"
    if reasons <= _EARLY:
        return "undecided", "cannot be compared yet"
    return "withheld", "gets no verdict"


def conclusion(
    findings: Findings, names: Mapping[str, str], lifts: Mapping[tuple[str, str], str]
) -> str:
    """One sentence. `lifts` has the text of each lift, by variant and metric."""
    if findings.control is None or not findings.comparisons:
        return "There is nothing to compare until two variants have sessions."
    by_variant: dict[str, list[Comparison]] = {}
    for comparison in findings.comparisons:
        by_variant.setdefault(comparison.variant, []).append(comparison)
    clauses = (
        f"{names[key]} {_clause(own, lifts, findings, names)}" for key, own in by_variant.items()
    )
    return f"Against {names[findings.control]}, {'; '.join(clauses)}."


def _clause(
    comparisons: Sequence[Comparison],
    lifts: Mapping[tuple[str, str], str],
    findings: Findings,
    names: Mapping[str, str],
) -> str:
    changes = []
    for verdict in ("lower", "higher"):
        if found := [_named(c, lifts) for c in comparisons if c.verdict == verdict]:
            changes.append(f"{verdict} {listed(found)}")
    reasons = Counter(c.reason for c in comparisons if c.reason and c.is_chosen)
    if changes or any(comparison.verdict == "undecided" for comparison in comparisons):
        shown = f"has {', but '.join(changes)}" if changes else "shows no clear difference so far"
        if Reason.open_turns_differ in reasons:
            return (
                f"{shown}, but most verdicts are withheld because one arm leaves turns unfinished"
            )
        return f"{shown}, with {reasons.total()} of its verdicts withheld" if reasons else shown
    ((reason, _),) = reasons.most_common(1)
    why, _ = why_and_remedy(next(c for c in comparisons if c.reason == reason), findings, names)
    return f"gets no verdict. {why.removesuffix('.')}"


def _named(comparison: Comparison, lifts: Mapping[tuple[str, str], str]) -> str:
    metric = comparison.metric
    title = metric.title if metric.key.startswith(CUSTOM_METRIC) else _inside(metric.title)
    lift = lifts.get((comparison.variant, metric.key))
    return f"{title} ({lift})" if lift else title


def _inside(text: str) -> str:
    return text[0].lower() + text[1:]
