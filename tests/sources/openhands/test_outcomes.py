import uuid

import pytest

from exporter.core.outcomes import Outcome
from exporter.pipeline.once import fold_once

PARENT, CHILD = (str(uuid.UUID(int=number)) for number in (1, 2))


@pytest.fixture
def family(rig, tmp_path):
    rig.conversation(1).run()
    rig.conversation(2, parent=1).run()
    rig.start()


def test_a_conversation_is_scored_by_its_uuid_and_a_child_is_listed(rig, family, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    body = [{"sessionId": id, "name": "merged", "value": True} for id in (PARENT, CHILD, "ses_1")]
    answer = rig.client("secret").simulate_post("/v1/outcomes", json={"outcomes": body})
    assert answer.json == {"recorded": 1, "unknown": [CHILD, "ses_1"]}
    assert rig.settle()("outcome_sum", name="merged") == 1


def test_a_file_gives_the_same(rig, family, caplog):
    found = []
    outcomes = [Outcome(id, "merged", True) for id in (PARENT, CHILD)]
    fold_once(rig.sidecar.config, lambda _, session: found.append(session.outcomes), outcomes)
    assert found == [{"merged": 10**9}]
    assert f"unknown sessions: {CHILD}" in caplog.text


@pytest.mark.parametrize("has_meta", [True, False])
def test_a_child_is_listed_before_its_first_reading_too(rig, monkeypatch, has_meta):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    rig.go_live()
    rig.conversation(1).run()
    rig.conversation(2, parent=1).run()
    if not has_meta:
        (rig.root / uuid.UUID(CHILD).hex / "meta.json").unlink()
    body = [{"sessionId": id, "name": "merged", "value": True} for id in (PARENT, CHILD)]
    answer = rig.client("secret").simulate_post("/v1/outcomes", json={"outcomes": body})
    assert answer.json == {"recorded": 1, "unknown": [CHILD]}
    assert rig.settle()("outcome_sum", name="merged") == 1
