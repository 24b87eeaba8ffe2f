"""Sessions that leave an experiment before they are over."""

from datetime import UTC, datetime

import pytest

from exporter import define_ab
from exporter.analysis.summary import summaries
from exporter.core import facts
from exporter.core.fold import fold
from exporter.core.plan import Plan
from exporter.core.session import Session
from exporter.core.snapshot import Snapshot
from exporter.report.document import experiment_result
from tests.support.sums import rebuilt

AT = datetime(2026, 3, 1, tzinfo=UTC)
PLAN = Plan(declared={"exp": dict.fromkeys("ab")})


def sessions(variant, count, between=(), price=100):
    """Each has two turns, with the facts `between` them."""
    for n in range(count):
        turn = [
            facts.TurnStarted(AT),
            facts.Used(10, 10, 0, 0, price * (1 + n % 3) * 10**4),
            facts.TurnEnded("completed", AT, 10**6, AT),
        ]
        user = facts.InBucket(n % 64, 0)
        said = [user, facts.Assigned("exp", variant, AT), *turn, *between, *turn]
        yield "", fold(Session(), said, PLAN).session


def decision(*rows, unit="session"):
    declared = define_ab(
        variants={"a": {}, "b": {}}, decision={"goal": "costUsdPerSession"}, unit=unit
    )
    snapshot = Snapshot(PLAN).plus(list(rebuilt(PLAN, rows).values()), 0)
    (summary,) = summaries(snapshot, {"exp": declared.design}, AT.timestamp())
    return experiment_result(summary, declared).analysis.decisions[0]


@pytest.mark.parametrize("unit", ["session", "user"])
def test_an_arm_whose_sessions_are_moved_to_the_other_is_not_cheaper_for_it(unit):
    moved = sessions("b", 300, [facts.Assigned("exp", "a", AT)])
    found = decision(*sessions("a", 1000), *sessions("b", 700), *moved, unit=unit)
    assert found.status == "blocked"
    assert "30.0% of the sessions in b were later assigned another variant" in found.text


def test_a_few_moved_sessions_do_not_hide_a_saving():
    moved = sessions("b", 10, [facts.Assigned("exp", "a", AT)], price=70)
    assert decision(*sessions("a", 1000), *sessions("b", 990, price=70), *moved).status == "ship"


def test_force_cuts_both_arms_short_alike_and_leaves_the_decision():
    forced = [facts.Left("exp", AT.timestamp()), facts.Assigned("exp", "b", AT)]
    arms = *sessions("a", 1000, forced), *sessions("b", 1000, forced, price=70)
    assert decision(*arms).status == "ship"
