"""What the findings mean, in plain words."""

from collections import Counter
from collections.abc import Mapping, Sequence

from exporter.analysis.verdicts import MIN_SESSIONS, Comparison, Findings, Reason, Tone
from exporter.core.metrics import CUSTOM_METRIC

_FOUND: tuple[Tone, ...] = ("better", "worse", "differs")
_EARLY = {Reason.too_few_sessions, Reason.too_little_data, Reason.not_chosen}
_WHY_AND_REMEDY = {
    Reason.not_chosen: (
        "The experiment's `metrics` does not name this one.",
        "Take it as a hint, and name it in the next experiment.",
    ),
    Reason.not_in_split: (
        "The declared split gives one of the two arms no sessions.",
        "Declare both variants with a positive weight, or name another `control`.",
    ),
    Reason.shares_moved: (
        "The arms' shares changed along the way, so one arm's sessions are older.",
        "Set `since: {since}`, or end the experiment with an `until` before the change. "
        "To ramp up, lower `holdout` and leave the weights alone.",
    ),
    Reason.sample_ratio_mismatch: (
        "The sessions are not split as the weights declare, so some may be missing.",
        "Check that the weights match the agent's and that no arm loses logs, then set `since` "
        "to the day after the fix.",
    ),
    Reason.too_few_sessions: (
        f"An arm has fewer than {MIN_SESSIONS} sessions.",
        "Wait for more sessions, or widen `since` and `until` if they are set.",
    ),
    Reason.open_turns_differ: (
        "One arm leaves more turns unfinished, and those turns are missing from its figures.",
        "Find out why its turns hang or crash, then set `since` to the day after the fix.",
    ),
    Reason.unpriced: (
        "An arm has no recorded cost.",
        "Have the agent record its cost, or compare tokens.",
    ),
    Reason.too_little_data: (
        "Too few sessions have a part in this metric.",
        "Wait for more sessions that do.",
    ),
    Reason.unpriced_shares_differ: (
        "One arm has more turns with no recorded cost, so it only looks cheaper.",
        "Have the agent record every model's cost, or compare tokens.",
    ),
    Reason.failure_rates_differ: (
        "One arm has more failed or cancelled turns, which may record no cost.",
        "Go by the cost per completed turn.",
    ),
}


def why_and_remedy(reason: Reason, findings: Findings) -> tuple[str, str]:
    why, remedy = _WHY_AND_REMEDY[reason]
    return why, remedy.format(since=findings.steady_since)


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
    clauses = (f"{names[key]} {_clause(own, lifts)}" for key, own in by_variant.items())
    return f"Against {names[findings.control]}, {'; '.join(clauses)}."


def _clause(comparisons: Sequence[Comparison], lifts: Mapping[tuple[str, str], str]) -> str:
    changes = []
    for verdict in ("lower", "higher"):
        if found := [_named(c, lifts) for c in comparisons if c.verdict == verdict]:
            changes.append(f"{verdict} {_listed(found)}")
    reasons = Counter(c.reason for c in comparisons if c.reason and c.is_chosen)
    if changes or any(comparison.verdict == "undecided" for comparison in comparisons):
        shown = f"has {', but '.join(changes)}" if changes else "shows no clear difference so far"
        if Reason.open_turns_differ in reasons:
            return (
                f"{shown}, but most verdicts are withheld because one arm leaves turns unfinished"
            )
        return f"{shown}, with {reasons.total()} of its verdicts withheld" if reasons else shown
    reason = next((reason for reason, _ in reasons.most_common()), None)
    why = _WHY_AND_REMEDY[reason][0] if reason else "The experiment's `metrics` names none."
    return f"gets no verdict: {_inside(why.removesuffix('.'))}"


def _named(comparison: Comparison, lifts: Mapping[tuple[str, str], str]) -> str:
    metric = comparison.metric
    title = metric.title if metric.key.startswith(CUSTOM_METRIC) else _inside(metric.title)
    lift = lifts.get((comparison.variant, metric.key))
    return f"{title} ({lift})" if lift else title


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def _inside(text: str) -> str:
    return text[0].lower() + text[1:]
