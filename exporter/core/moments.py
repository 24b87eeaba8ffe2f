"""The sums, squares and products that the statistics need. They add across sessions and pods."""

from collections.abc import Iterable

from exporter.core.counts import Counts
from exporter.core.rules import Rule

# Each is a numerator and its denominator. `errorTurns` are failures other than cancellations.
RATIOS = (
    ("errorTurns", "turns"),
    ("completedTurns", "turns"),
    ("toolCalls", "turns"),
    ("wallTimeMs", "turns"),
    ("inputTokens", "completedTurns"),
    ("outputTokens", "completedTurns"),
    ("costUsd", "completedTurns"),
    ("unpricedTurns", "completedTurns"),
    ("toolErrors", "toolCalls"),
)
QUANTITIES = tuple(dict.fromkeys(("openTurns", *(name for ratio in RATIOS for name in ratio))))


def product_key(left: str, right: str) -> str:
    return f"{left}:{right}"


_PRODUCTS = [
    (product_key(left, right), left, right)
    for left, right in (*zip(QUANTITIES, QUANTITIES, strict=True), *RATIOS)
]
TERMS = (*QUANTITIES, *(key for key, _, _ in _PRODUCTS))


def moments(settled: Counts) -> Counts:
    """What one session adds to the sums of the built-in metrics."""
    sums = {name: settled.get(name, 0) for name in QUANTITIES}
    failures = settled.get("turnFailures", 0)
    sums["errorTurns"] = failures - settled.get("turnCancellations", 0)
    sums["completedTurns"] = sums["turns"] - failures
    for key, left, right in _PRODUCTS:
        sums[key] = sums[left] * sums[right]
    sums["sessions"] = 1
    return sums


def rule_terms(rule: Rule) -> tuple[str, str, str]:
    """The keys of a custom metric's sessions, sum and sum of squares."""
    return rule.sessions, rule.positive, product_key(rule.positive, rule.positive)


def custom_moments(settled: Counts, rules: Iterable[Rule]) -> Counts:
    sums: dict[str, int] = {}
    for rule in rules:
        net, (sessions, total, squares) = rule.net(settled), rule_terms(rule)
        sums |= {sessions: 1, total: net, squares: net * net}
    return sums
