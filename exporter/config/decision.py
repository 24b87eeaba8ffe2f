"""An experiment's `decision`."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from exporter.analysis.decision_rule import DecisionRule, Margin
from exporter.config.spelling import number
from exporter.config.validation import ConfigError, convert, convert_each, suggestion
from exporter.core.metrics import (
    COST_PER_OUTCOME,
    CUSTOM_METRIC,
    OUTCOME_METRIC,
    SLOW_TURN_RATE,
    Metric,
)

_MAX_MARGIN = 1e12
_HOW_TO_DECLARE = {
    CUSTOM_METRIC: "declare it under `derive`",
    OUTCOME_METRIC: "declare it under `outcomes`",
    COST_PER_OUTCOME: "declare it under `outcomes`, with `missing: 0`",
}


class DeclaredDecision(Struct, forbid_unknown_fields=True):
    goal: str | None = None
    guardrails: dict[str, Any] = {}
    auto_stop: bool = False


def parse_decision(definition: object) -> tuple[DecisionRule | None, bool]:
    """The rule, and its `auto_stop`."""
    if definition is None:
        return None, False
    declared: DeclaredDecision = convert(definition, DeclaredDecision, "decision")
    if declared.goal is None and not declared.guardrails:
        raise ConfigError("needs a `goal`, `guardrails`, or both", "decision")
    margins = convert_each(declared.guardrails, _parse_margin)
    return DecisionRule(declared.goal, margins), declared.auto_stop


def _parse_margin(definition: object, key: str) -> Margin:
    text = str(definition).strip().lower()
    digits = text.removesuffix("pp") if text.endswith("pp") else text.removesuffix("%")
    size = number(digits)
    if isinstance(size, str) or not 0 < size <= _MAX_MARGIN:
        raise ConfigError(
            "must be a margin above 0, such as 2pp (percentage points), 10% (of the control's "
            "mean) or a number in the metric's unit",
            *("decision", "guardrails", key),
        )
    if digits == text:
        return Margin(size)
    return Margin(size / 100, "points" if text.endswith("pp") else "relative")


def check_decision(rule: DecisionRule, metrics: Iterable[Metric]) -> None:
    """In `metrics`, an outcome is a share unless its declaration rules that out."""
    metrics = list(metrics)
    if rule.goal is not None:
        _directed(rule.goal, metrics, "decision", "goal")
    for key, margin in rule.guardrails.items():
        place = "decision", "guardrails", key
        metric = _directed(key, metrics, *place)
        if key == rule.goal:
            raise ConfigError("is the goal, which must be better, so it needs no margin", *place)
        if margin.kind == "points" and not metric.takes_points:
            raise ConfigError("is no share, so `pp` does not fit; write 10%, or a number", *place)
        is_of_share = metric.takes_points and not metric.outcome and margin.kind == "absolute"
        is_fall = margin.kind == "relative" and metric.better == "higher"
        if margin.size >= 1 and (is_of_share or is_fall or margin.kind == "points"):
            advice = f"; for percentage points, write {margin.size:g}pp" if is_of_share else ""
            raise ConfigError(f"is so wide that any result would pass{advice}", *place)


def _directed(key: str, metrics: list[Metric], *place: str) -> Metric:
    metric = find_metric(key, metrics, *place)
    if metric.better is None:
        is_ours = metric.outcome or key.startswith(CUSTOM_METRIC)
        advice = "declare it with `better: higher` or `lower`" if is_ours else "choose another"
        raise ConfigError(f"nothing says which way {key!r} is better; {advice}", *place)
    return metric


def find_metric(key: str, metrics: Iterable[Metric], *place: str) -> Metric:
    known = {metric.key: metric for metric in metrics}
    if key in known:
        return known[key]
    prefixed = (prefix + key for prefix in (CUSTOM_METRIC, OUTCOME_METRIC))
    meant = next((each for each in prefixed if each in known), key)
    # Only the name is compared, since every two outcomes look alike with their prefix.
    kind, dot, name = meant.partition(".")
    same_kind = [each.partition(".")[2] for each in known if each.startswith(kind + ".")]
    if key == SLOW_TURN_RATE:
        advice = "; set `slow_turn_seconds`"
    elif dot and kind + dot in _HOW_TO_DECLARE and not suggestion(name, same_kind):
        advice = f"; {_HOW_TO_DECLARE[kind + dot]}"
    else:
        advice = suggestion(meant, known) or f"; choose from {', '.join(known)}"
    raise ConfigError(f"{key!r} is not a compared metric{advice}", *place)
