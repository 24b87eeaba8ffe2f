"""A conversation leaves at the same turn, whenever its files are read."""

import uuid
from datetime import UTC, datetime

import pytest

from exporter.ledger import schema
from exporter.ledger.database import remove

DECLARED = "variants: {a: {}, b: {}}\n"


@pytest.fixture
def leave(rig, monkeypatch):
    def ask():
        rig.declare(DECLARED + "force: b")
        rig.reload()
        body = {"sessionId": str(uuid.UUID(int=1))}
        answer = rig.client("secret").simulate_post("/v1/enrollments", json=body)
        assert answer.json["abs"] == {"exp": "b"}
        rig.settle()

    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    rig.declare(DECLARED)
    rig.go_live()
    return ask


def live_and_replayed(rig):
    scrapes = [rig.settle()]
    rig.close()
    remove(rig.data / schema.FILE)
    scrapes.append(rig.start())
    return {(scrape("turns_total"), scrape("input_tokens_total")) for scrape in scrapes}


def test_usage_that_is_saved_after_it_left_counts_with_its_turn(rig, leave):
    conversation = rig.conversation().status("running").tool().status("finished")
    leave()
    conversation.save()
    rig.settle()
    conversation.run()
    assert live_and_replayed(rig) == {(1, 100)}


def test_a_turn_that_was_sent_back_to_work_counts_whole(rig, leave):
    conversation = rig.conversation().run().stop_hook(blocked=True).run().run()
    leave()
    conversation.run()
    assert live_and_replayed(rig) == {(2, 300)}


def test_only_the_children_that_it_had_started_count(rig, leave):
    parent = rig.conversation().run()
    rig.conversation(2, parent=1).run()
    leave()
    parent.run()
    rig.conversation(3, parent=1, now=datetime.fromtimestamp(rig.now, UTC)).run()
    assert live_and_replayed(rig) == {(2, 200)}
