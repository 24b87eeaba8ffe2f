"""`agent_ab_decision`: a series for each status, of which one is 1."""

from collections.abc import Iterator
from typing import get_args

from msgspec import structs

from exporter.analysis.decision import Status, decide
from exporter.analysis.summary import summaries
from exporter.analysis.verdicts import analyse
from exporter.core.bridge import ArmKey
from exporter.core.snapshot import Snapshot
from exporter.outputs.arm_metrics import PREFIX, arm_labels
from exporter.outputs.families import Family, Point
from exporter.outputs.published import Published

_HELP = "1 for the variant's status, by this replica's sessions or by the whole fleet's."


def decision_families(state: Published, snapshot: Snapshot, ledger: str) -> list[Family]:
    by_scope = {"replica": dict(_own(state, snapshot)), "fleet": state.fleet_decisions}
    points = [
        Point(arm_labels(key, ledger) | {"scope": scope, "status": status}, int(status == found))
        for scope, decisions in by_scope.items()
        for key, found in decisions.items()
        for status in get_args(Status)
    ]
    return [Family(PREFIX + "decision", "gauge", _HELP, points)] if points else []


def _own(state: Published, snapshot: Snapshot) -> Iterator[tuple[ArmKey, Status]]:
    if not (deciding := state.config.declared.deciding):
        return
    arms = {key: arm for key, arm in snapshot.arms.items() if key.experiment in deciding}
    designs = state.config.declared.designs
    for summary in summaries(structs.replace(snapshot, arms=arms), designs, state.now):
        if summary.name in deciding and (rule := summary.design.decision):
            for decision in decide(rule, analyse(summary.design, summary.sums, summary.metrics)):
                yield ArmKey(summary.agent, summary.name, decision.variant), decision.status
