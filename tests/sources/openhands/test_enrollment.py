"""`POST /v1/enrollments` for a conversation that no automation started."""

import json
import uuid

import pytest

from exporter import Recorder
from tests.sources.openhands.test_declaration import CONFIG

ID = str(uuid.UUID(int=1))


@pytest.fixture
def enroll(rig, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    rig.declare(json.dumps(CONFIG), "exp.json")
    rig.go_live()
    return lambda **fields: rig.client("secret").simulate_post(
        "/v1/enrollments", json={"sessionId": ID, **fields}
    )


@pytest.mark.parametrize("is_tagged", [False, True])
def test_a_conversation_enrolled_by_its_uuid_counts_once(rig, enroll, is_tagged):
    answer = enroll().json
    variant, key = answer["variants"]["exp"], answer["abs"]["exp"]
    assert variant["plugins"] == [{"source": "github:o/r"}]
    assert variant["tags"] == {"experimentid": "exp", "variant": key}
    rig.conversation(tags=variant["tags"] if is_tagged else {}).run()
    scrape = rig.settle()
    assert (scrape("sessions_total"), scrape("turns_total", variant=key)) == (1, 1)
    assert scrape.dropped() == {}


@pytest.mark.parametrize("key", ["a", "b"])
def test_tags_that_are_already_there_win(rig, enroll, key):
    rig.conversation(tags={"experimentid": "exp", "variant": key})
    assert enroll().json["abs"] == {"exp": key}


def test_naming_an_agent_is_refused_as_it_would_count_twice(rig, enroll):
    rig.conversation().run()
    answer = enroll(agent="reviewer")
    assert (answer.status_code, rig.settle()("turns_total")) == (400, 1)
    assert "no `agent`" in answer.text


def test_an_id_that_no_conversation_can_have_is_refused(rig, enroll):
    answer = enroll(sessionId="ses_1")
    assert (answer.status_code, rig.settle()("sessions_total")) == (400, 0)
    assert "UUID" in answer.text


def test_beside_an_agent_sdk_root_the_source_is_named(rig, enroll, tmp_path):
    rig.start(state_root=str(tmp_path / "sdk"))
    key = enroll(source="openhands").json["abs"]["exp"]
    rig.conversation(tags={}).run()
    assert rig.settle()("turns_total", variant=key) == 1


def test_an_automation_enrolls_no_session_of_another_agent(rig, enroll, tmp_path):
    rig.start(state_root=str(tmp_path / "sdk"))
    assert enroll().json["abs"] == {}
    assert Recorder(tmp_path / "sdk", rig.config).session("ses_1").abs == {}
