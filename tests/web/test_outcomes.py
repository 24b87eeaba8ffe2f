"""`POST /v1/outcomes`, and where its values show."""

import shutil

import pytest

from exporter.core.outcomes import MAX_BATCH, MAX_OUTCOMES
from exporter.ledger import schema
from exporter.ledger.database import remove

DAY = 86_400


@pytest.fixture
def send(rig, monkeypatch, tmp_path):
    def post(*outcomes, token="secret", status=200):
        body = [
            dict(zip(("sessionId", "name", "value", "agent"), o, strict=False)) for o in outcomes
        ]
        answer = rig.client(token).simulate_post("/v1/outcomes", json={"outcomes": body})
        assert answer.status_code == status, answer.text
        return answer.json

    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    (tmp_path / "tokens.yaml").write_text("ann: anns\nbob: bobs")
    rig.declare("variants: {a: , b: }\nsplit: {by: always, variant: a}\noutcomes: {merged: }")
    rig.log("ses_1").start().turn()
    rig.log("ses_2").start().turn()
    rig.start(tokens_file=str(tmp_path / "tokens.yaml"))
    return post


def totals(scrape, name="rating"):
    return tuple(scrape(f"outcome_{s}", name=name, variant="a") for s in ("sessions", "sum"))


def test_the_last_value_counts_once_and_adds_no_turn_or_sample(rig, send):
    for _ in range(2):
        answer = send(("ses_1", "rating", 1), ("ses_2", "rating", 2.5), ("ses_1", "rating", 4))
        assert answer == {"recorded": 3, "unknown": []}
        assert totals(scrape := rig.settle()) == (2, 6.5)
    assert (scrape("turns_total", variant="a"), rig.samples()) == (2, [])
    send(("ses_2", "rating", None), ("ses_2", "merged", True))
    assert totals(rig.settle()) == (1, 4)

    result = rig.client("secret").simulate_get("/v1/abs").json
    assert result["experiments"][0]["variants"][0]["outcomes"] == {
        "merged": {"sessions": 1, "sum": 1, "mean": 1},
        "rating": {"sessions": 1, "sum": 4, "mean": 4},
    }
    listed = {session["sessionId"]: session["outcomes"] for session in result["sessions"]}
    assert listed == {"ses_1": {"rating": 4}, "ses_2": {"merged": 1}}


def test_an_unknown_id_is_listed_and_is_not_kept_for_a_later_session(rig, send):
    ids = ["ses_9", "../sessions/ses_1", ""]
    answer = send(
        *((id, "rating", 1) for id in ids), ("ses_9", "merged", 1), ("ses_1", "rating", 3)
    )
    assert answer == {"recorded": 1, "unknown": ids}
    rig.log("ses_9").start().turn()
    assert totals(rig.settle()) == (1, 3)


def test_it_outlasts_a_crash_before_the_fold_and_a_lost_ledger(rig, send):
    send(("ses_1", "rating", 3))
    assert totals(rig.start()) == (1, 3)
    rig.close()
    remove(rig.data / schema.FILE)
    assert totals(rig.start()) == (1, 3)


def test_a_log_that_is_not_read_yet_is_known(rig, send):
    rig.log("ses_3").start().turn()
    assert send(("ses_3", "rating", 3))["recorded"] == 1
    assert totals(rig.settle()) == (1, 3)


def test_a_deleted_session_takes_outcomes_until_its_row_expires(rig, send):
    shutil.rmtree(rig.root / "sessions/ses_1")
    rig.settle(60)
    days = rig.sidecar.config.settings.session_retention_days
    rig.settle((days - 1) * DAY)
    assert send(("ses_1", "rating", 3))["recorded"] == 1
    rig.settle()
    rig.settle(2 * DAY)
    assert send(("ses_1", "rating", 5))["unknown"] == ["ses_1"]
    assert totals(rig.settle()) == (1, 3)


def test_a_token_scores_only_the_sessions_that_it_enrolled(rig, send):
    rig.client("anns").simulate_post("/v1/enrollments", json={"sessionId": "ses_ann"})
    rig.log("ses_unread").start()
    all_three = [(id, "rating", 1) for id in ("ses_1", "ses_unread", "ses_ann")]
    for _ in ("before the fold", "after it"):
        assert send(*all_three, token="bobs")["recorded"] == 0
        assert send(*all_three, token="anns")["unknown"] == ["ses_1", "ses_unread"]
        assert totals(rig.settle()) == (1, 1)
    send(*all_three, token=None, status=401)


def test_the_agent_is_needed_only_for_an_id_that_two_agents_have(rig, send):
    rig.log("ses_1", agent="other").start().turn(tools=2)
    rig.log("ses_3", agent="other").start().turn()
    assert "give its `agent`" in send(("ses_1", "rating", 1), status=400)["description"]
    assert send(("ses_1", "rating", 1, "other"), ("ses_3", "rating", 2))["recorded"] == 2
    assert rig.settle()("outcome_sum", name="rating", variant="a", agent="other") == 3


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ([("ses_2", "a b", 1)], "name must be"),
        ([("ses_2", "rating", "good")], "outcomes[1].value"),
        ([("ses_2", "rating", 1e13)], "±1e12"),
        ([("ses_2", "rating")], "`value`"),
        ([("ses_2", "rating", 1)] * MAX_BATCH, str(MAX_BATCH)),
    ],
)
def test_one_bad_outcome_refuses_the_request_and_names_the_cause(rig, send, bad, cause):
    assert cause in send(("ses_1", "merged", 1), *bad, status=400)["description"]
    assert totals(rig.settle(), "merged") == (0, 0)


def test_a_session_has_room_for_so_many_names_besides_the_declared(send):
    send(*(("ses_1", f"n{number}", 1) for number in range(MAX_OUTCOMES)))
    assert "no room for 'more'" in send(("ses_1", "more", 1), status=400)["description"]
    assert send(("ses_1", "n0", 2), ("ses_1", "merged", 1))["recorded"] == 2


def test_scoring_loses_no_turn_that_is_yet_to_be_read(rig, send):
    log = rig.live_log("ses_3").start().turn()
    rig.settle()
    log.turn()
    send(("ses_3", "rating", 1))
    rig.step(0)
    assert rig.start()("turns_total", variant="a") == 4
