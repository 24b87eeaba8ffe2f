"""`agent_ab_decision`: a series for each status, of which one is 1."""

from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from exporter.analysis.decision import Status, decide
from exporter.analysis.summary import Summary
from exporter.analysis.verdicts import analyse
from exporter.core.bridge import ArmKey
from exporter.outputs.arm_metrics import PREFIX, arm_labels
from exporter.outputs.families import Family, Point

_HELP = "1 for the variant's status, by this replica's sessions or by the whole fleet's."


def decision_families(
    summaries: Iterable[Summary], of_fleet: Mapping[ArmKey, Status], ledger: str
) -> list[Family]:
    by_scope = {"replica": dict(_own(summaries)), "fleet": of_fleet}
    points = [
        Point(arm_labels(key, ledger) | {"scope": scope, "status": status}, int(status == found))
        for scope, decisions in by_scope.items()
        for key, found in decisions.items()
        for status in get_args(Status)
    ]
    return [Family(PREFIX + "decision", "gauge", _HELP, points)] if points else []


def _own(summaries: Iterable[Summary]) -> Iterator[tuple[ArmKey, Status]]:
    for summary in summaries:
        if rule := summary.design.decision:
            # No other metric bears on a decision, and most of the analysis is spent on them.
            metrics = [metric for metric in summary.metrics if metric.key in rule.margins]
            for decision in decide(rule, analyse(summary.design, summary.sums, metrics)):
                yield ArmKey(summary.agent, summary.name, decision.variant), decision.status
