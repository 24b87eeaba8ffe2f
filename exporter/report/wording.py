"""What differs between the arms, in plain words. With no decision, that is all there is to say."""

from collections import Counter
from collections.abc import Mapping, Sequence

from exporter.analysis.comparison import Comparison, Tone
from exporter.analysis.doubts import SHORTAGES, Reason
from exporter.analysis.verdicts import Findings
from exporter.core.metrics import CUSTOM_METRIC, OUTCOME_METRIC, Metric
from exporter.report.numbers import counted, listed
from exporter.report.reasons import why_and_remedy

_FOUND: tuple[Tone, ...] = ("worse", "better", "differs")
_HARMLESS = (None, Reason.not_chosen, *SHORTAGES)


def headline(comparisons: Sequence[Comparison]) -> tuple[Tone, str]:
    """A few words that follow a variant's name. Only a decision may call a variant better."""
    is_blocked = any(comparison.reason not in _HARMLESS for comparison in comparisons)
    if found := [c for tone in _FOUND for c in comparisons if c.tone == tone]:
        first, *others = found
        text = f"has {first.verdict} {in_sentence(first.metric)}"
        text += f", and {counted(len(others), 'other difference')}" if others else ""
        if first.tone != "worse":
            return "differs", text
        return "mixed" if any(c.tone == "better" for c in others) else "worse", text
    if any(comparison.tone == "undecided" for comparison in comparisons):
        if is_blocked:
            return "withheld", "has verdicts withheld"
        return "undecided", "shows no clear difference"
    if is_blocked:
        return "withheld", "gets no verdict"
    return "undecided", "cannot be compared yet"


def conclusion(
    findings: Findings,
    names: Mapping[str, str],
    lifts: Mapping[tuple[str, str], str],
    has_outcomes: bool,
) -> str:
    """`lifts` has the text of each lift, by variant and metric."""
    if findings.control is None or not findings.comparisons:
        return "There is nothing to compare until two variants have sessions."
    by_variant = findings.by_variant()
    clauses = (f"{names[key]} {_clause(own, lifts)}" for key, own in by_variant.items())
    sentences = [f"Against {names[findings.control]}, {'; '.join(clauses)}."]
    for own in by_variant.values():
        if all(c.doubt for c in own):
            ((reason, _),) = _reasons(own).most_common(1)
            example = next(c for c in own if c.reason == reason)
            sentences.append(why_and_remedy(example, findings, names)[0])
    if not has_outcomes:
        sentences.append("Quality was not measured, as no outcome is recorded.")
    sentences.append("For a decision, give the experiment a `decision` with a `goal`.")
    return " ".join(dict.fromkeys(sentences))


def in_sentence(metric: Metric) -> str:
    """Its title. One that a user named keeps its capitals."""
    is_named = metric.key.startswith((CUSTOM_METRIC, OUTCOME_METRIC))
    return metric.title if is_named else metric.title[0].lower() + metric.title[1:]


def _clause(comparisons: Sequence[Comparison], lifts: Mapping[tuple[str, str], str]) -> str:
    if all(comparison.doubt for comparison in comparisons):
        return "gets no verdict"
    changes = []
    for verdict in ("lower", "higher"):
        if found := [_named(c, lifts) for c in comparisons if c.verdict == verdict]:
            changes.append(f"{verdict} {listed(found)}")
    shown = f"has {', but '.join(changes)}" if changes else "shows no clear difference so far"
    withheld = _reasons(comparisons).total()
    return f"{shown}, with {withheld} of its verdicts withheld" if withheld else shown


def _reasons(comparisons: Sequence[Comparison]) -> Counter[Reason]:
    return Counter(c.reason for c in comparisons if c.reason and c.is_chosen)


def _named(comparison: Comparison, lifts: Mapping[tuple[str, str], str]) -> str:
    title = in_sentence(comparison.metric)
    lift = lifts.get((comparison.variant, comparison.metric.key))
    return f"{title} ({lift})" if lift else title
