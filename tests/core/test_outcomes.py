"""From outcomes to the sums that the analysis takes."""

from exporter.analysis.evidence import Design
from exporter.analysis.summary import summaries
from exporter.core.bridge import DAY, Bridge
from exporter.core.counters import NANO
from exporter.core.facts import Scored
from exporter.core.fold import fold
from exporter.core.outcomes import MAX_OUTCOMES, OutcomeOptions, stored_value
from exporter.core.plan import Plan
from exporter.core.problems import Dropped
from exporter.core.session import Membership, Session
from exporter.core.snapshot import Snapshot

MERGED = OutcomeOptions(better="higher", missing=0, wait_days=3)


class Ledger:
    def __init__(self):
        self.snapshot, self.rows = Snapshot(Plan()), []

    def session(self, day=1, variant="a", cost=1, **outcomes):
        arms = {"exp": Membership(variant, day * DAY)}
        self.rows.append(Session())
        self._put(-1, Session(settled={"costUsd": cost * NANO}, settlements=1, arms=arms))
        return self.score(-1, **outcomes)

    def score(self, row, *, is_sent=False, **outcomes):
        facts = [Scored(name, stored_value(value), is_sent) for name, value in outcomes.items()]
        self._put(row, fold(self.rows[row], facts, self.snapshot.plan).session)
        return self

    def summary(self, today=100, **declared):
        (found,) = summaries(self.snapshot, {"exp": Design(outcomes=declared)}, today * DAY)
        return found

    def mean(self, ratio, **options):
        sums = self.summary(**options).sums["a"].sums(ratio)
        return sums.n, sums.m / sums.d / (NANO if ratio.startswith("outcome.") else 1)

    def _put(self, row, session):
        bridge = Bridge(self.snapshot.plan)
        bridge.add("", self.rows[row], session, live=True)
        self.snapshot, self.rows[row] = self.snapshot.plus(bridge.deltas(), 0), session


def test_the_last_value_wins_and_null_withdraws_it():
    ledger = Ledger().session(rating=1).session(rating=4).session()
    assert ledger.score(0, rating=2).mean("outcome.rating") == (2, 3)
    assert ledger.score(0, rating=None).mean("outcome.rating") == (1, 4)
    assert ledger.summary().totals["a"].outcomes == {"rating": (1, 4 * NANO)}


def test_a_value_that_was_sent_wins_over_the_log_whichever_came_last():
    ledger = Ledger().session().score(0, is_sent=True, rating=5).score(0, rating=1)
    assert ledger.mean("outcome.rating") == (1, 5)
    assert ledger.score(0, is_sent=True, rating=None).summary().outcomes == {}


def test_the_range_follows_a_replaced_value_and_tells_a_share():
    ledger = Ledger().session(score=1).session(score=0).session(score=870)
    sums = ledger.summary().sums["a"].outcomes["score"]
    assert (sums.lowest, sums.highest, sums.is_share) == (0, 900 * NANO, False)
    assert ledger.score(2, score=True).summary().metrics[-1].unit == "share"


def test_with_missing_every_session_counts_once_its_day_is_old_enough():
    ledger = Ledger().session(1, merged=1).session(1, cost=3).session(2, merged=1)
    assert ledger.mean("outcome.merged", today=5, merged=MERGED) == (2, 0.5)
    assert ledger.mean("costUsdPer.merged", today=5, merged=MERGED) == (2, 4)
    assert ledger.mean("outcome.merged", today=6, merged=MERGED)[0] == 3


def test_with_missing_the_days_after_the_last_value_in_any_arm_do_not_count():
    ledger = Ledger().session(1, merged=1).session(2).session(3)
    assert ledger.mean("outcome.merged", merged=MERGED) == (1, 1)
    assert ledger.session(2, "b", merged=0).mean("outcome.merged", merged=MERGED) == (2, 0.5)


def test_names_are_bounded_for_a_session_and_for_an_arm_until_one_is_declared():
    facts = [Scored(f"n{number}", 1) for number in range(MAX_OUTCOMES + 1)]
    assert fold(Session(), facts, Plan()).refused == [Dropped.too_many_outcomes]

    ledger = Ledger()
    for number in range(MAX_OUTCOMES):
        ledger.session(**{f"n{number}": 1})
    ledger.session(late=2).session(late=6)
    assert len(ledger.summary().outcomes) == MAX_OUTCOMES
    rows = [("", session) for session in ledger.rows]
    ledger.snapshot = ledger.snapshot.with_plan(Plan(outcomes={"exp": ("late",)}), rows)
    assert ledger.score(-1, late=4).mean("outcome.late") == (2, 3)
