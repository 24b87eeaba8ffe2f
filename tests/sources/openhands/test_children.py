"""A child conversation's work counts in its parent's session."""

import shutil
from datetime import UTC, datetime
from itertools import permutations

import pytest

from exporter.config.loader import ConfigLoader
from exporter.pipeline import replay, workers
from exporter.pipeline.once import fold_once
from exporter.sources.openhands import reading
from tests.sources.openhands.conversation import TAGS

DECLARED = "variants: {a: {}, b: {}}\n"
RULE = "derive: {actions: {event: ActionEvent}}\n"


def totals(scrape):
    return scrape("sessions_total"), scrape("turns_total"), scrape("input_tokens_total")


def report(rig, on_session=None):
    return fold_once(ConfigLoader(rig.config, {"openhands_root": str(rig.root)}).load(), on_session)


def sums(snapshot):
    return {key: arm.days for key, arm in snapshot.arms.items()}


@pytest.mark.parametrize("between", ["nothing", "settle", "start"])
@pytest.mark.parametrize("order", list(permutations([(2, None), (1, 2), (3, 2)])))
def test_a_family_is_one_session_in_whichever_order_it_comes(rig, order, between):
    rig.go_live()
    read = getattr(rig, between, lambda: None)
    family = []
    for number, parent in order:
        family.append(rig.conversation(number, parent=parent).run())
        read()
    for conversation in family:
        conversation.run()
        read()
    scrape = rig.settle()
    assert (totals(scrape), scrape.dropped()) == ((1, 6, 600), {})
    assert sums(rig.snapshot) == sums(report(rig))
    assert [sample["sessionId"] for sample in rig.samples()] == [f"{2:032x}"] * 6
    assert rig.samples()[-1]["metrics"]["inputTokens"] == 600


@pytest.mark.parametrize("cores", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_replay_counts_children_and_grandchildren_once(rig, monkeypatch, cores):
    monkeypatch.setattr(replay, "_BATCH_BYTES", 1)
    monkeypatch.setattr(replay, "_BUDGET", 10_000)
    monkeypatch.setattr(workers, "usable_cores", lambda: cores)
    for number, parent in [(1, 2), (2, 3), (3, None), (4, 3), (5, None)]:
        rig.conversation(number, parent=parent).run().run()
    assert totals(rig.start()) == (2, 10, 1000)
    assert rig.samples() == []
    listed = []
    assert sums(report(rig, lambda key, _: listed.append(int(key.id)))) == sums(rig.snapshot)
    assert sorted(listed) == [3, 5]


@pytest.mark.parametrize("deleted", [0, 1])
def test_either_may_be_deleted_and_put_back(rig, tmp_path, deleted):
    family = [rig.conversation(1).run(), rig.conversation(2, parent=1).run()]
    rig.start()
    shutil.move(family[deleted].path, tmp_path / "away")
    rig.settle()
    family[1 - deleted].run()
    assert totals(rig.settle()) == (1, 3, 300)
    shutil.move(tmp_path / "away", family[deleted].path)
    assert totals(rig.start()) == (1, 3, 300)


def test_a_child_that_outlives_its_parents_row_adds_only_its_new_work(rig):
    parent, child = rig.conversation(1).run(), rig.conversation(2, parent=1).run()
    rig.start(session_retention_days=1)
    shutil.rmtree(parent.path)
    rig.settle()
    rig.settle(2 * 86_400)
    child.run()
    assert totals(rig.settle()) == (1, 3, 300)


@pytest.mark.parametrize("tags", [{}, TAGS | {"variant": "b"}])
def test_the_parents_arm_is_the_childs(rig, tags):
    rig.go_live()
    rig.conversation(1, tags, parent=2).run()
    rig.conversation(2).run()
    assert totals(rig.settle()) == (1, 2, 200)
    assert [key.variant for key in rig.snapshot.arms] == ["a"]


def test_tagged_children_of_an_untagged_parent_are_sessions(rig):
    rig.conversation(1, {}).run()
    rig.conversation(2, parent=1).run()
    rig.conversation(3, parent=1).run()
    assert totals(rig.start()) == (2, 2, 200)


def test_conversations_that_name_each_other_as_parent_are_sessions(rig):
    rig.conversation(1, parent=2).run()
    rig.conversation(2, parent=1).run()
    assert totals(rig.start()) == (2, 2, 200)


def test_a_child_that_was_counted_as_a_session_stays_one(rig, monkeypatch):
    parent, child = rig.conversation(1).run(), rig.conversation(2, parent=1).run()
    with monkeypatch.context() as patch:
        patch.setattr(reading, "oldest_ancestor", lambda *_: None)
        rig.start()
    parent.run()
    child.run()
    assert totals(rig.start()) == (2, 4, 400)


def test_a_new_rule_is_recounted_over_the_family(rig):
    rig.conversation(1, parent=2).run().run()
    rig.conversation(2).run()
    rig.declare(DECLARED)
    rig.start()
    rig.declare(DECLARED + RULE)
    rig.reload()
    assert rig.settle()("custom_total") == 3
    assert sums(rig.snapshot) == sums(report(rig))


def test_a_childs_turn_that_hangs_is_its_parents(rig):
    now = datetime.fromtimestamp(rig.now, UTC)
    rig.conversation(1, now=now).run()
    rig.conversation(2, {}, now=now, parent=1).status("running").tool().save()
    scrape = rig.start()
    assert (scrape("open_turns"), scrape("input_tokens_total")) == (1, 100)
    assert rig.settle(3700)("input_tokens_total") == 200


def test_a_childs_hung_turn_does_not_hide_that_its_parents_turn_was_lost(rig):
    parent = rig.live_conversation().status("running").tool().save()
    long_ago = datetime.fromtimestamp(rig.now - 7200, UTC)
    rig.conversation(2, now=long_ago, parent=1).status("running").tool().save()
    rig.start()
    shutil.rmtree(parent.path)
    assert rig.settle().dropped() == {"lost_turn": 1}
