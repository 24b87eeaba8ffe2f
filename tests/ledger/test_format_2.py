"""The data folder of 0.2.0 opens whole in every later release. Never rewrite `formats/2`.

`figures.json` is what that release showed of it. Each session in `root/` is named for what
happened to it, and `backup/` holds a copy of one. `ses_enrolled` has no log yet, and that of
`ses_vanished` was deleted in mid-turn. The second conversation is a child of the first. The session
`traced` has turns that late spans changed, and a span that waits for its parent.

`exp` is analysed by user, and its rule `starts` is away. `ended` is forced. `stopped` was ended by
`auto_stop`, and the rows of the sessions that showed the harm have expired.
"""

import json
import shutil
from contextlib import closing
from datetime import UTC, datetime

import pytest
from pytest import approx

from exporter.ledger import journal, schema
from exporter.ledger.database import connect_to_read, remove
from tests.ledger.test_formats import FORMATS
from tests.support import spans

FOLDER = FORMATS / "2"
WRITTEN = datetime(2026, 3, 4, 1, 23, 27, tzinfo=UTC).timestamp()
COUNTERS = "sessions_total", "turns_total", "cost_usd_total", "open_turns", "custom_total"


@pytest.fixture(autouse=True)
def opened(rig, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    shutil.copytree(FOLDER, rig.root.parent, dirs_exist_ok=True, copy_function=shutil.copy)
    rig.now = WRITTEN
    return rig.start(openhands_root=str(rig.root.with_name("conversations")))


def get(rig, query=""):
    return rig.client("secret").simulate_get(f"/v1/abs{query}").json


def post(rig, path, body):
    answer = rig.client("secret").simulate_post(path, json=body)
    assert answer.status_code == 200, answer.text
    return answer.json


def experiments(rig):
    return {experiment["name"]: experiment for experiment in get(rig)["experiments"]}


def sessions(rig):
    return {session["sessionId"]: session for session in get(rig)["sessions"]}


def counters(scrape):
    return [scrape(name, experiment="exp") for name in COUNTERS]


def figures(experiment):
    arms = {arm["variant"]: arm for arm in experiment["analysis"]["arms"]}
    variants = {v["key"]: v | {"analysed": arms[v["key"]]} for v in experiment["variants"]}
    return {"skipped": experiment["skipped"]} | variants


def assert_holds(found, expected, path=""):
    """A later release may show more."""
    if not isinstance(expected, dict):
        assert found == approx(expected), path
        return
    for key, value in expected.items():
        assert_holds(found[key], value, f"{path}/{key}")


@pytest.mark.parametrize("module", [schema, journal], ids=["ledger", "journal"])
def test_every_table_has_rows(rig, module):
    with closing(connect_to_read(rig.data / module.FILE, module.FORMAT)) as db:
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        assert [t for (t,) in tables if not db.execute(f"SELECT 1 FROM {t}").fetchone()] == []


def test_its_figures_are_kept_and_no_log_is_read_again(rig, opened):
    found = {name: figures(experiment) for name, experiment in experiments(rig).items()}
    assert_holds(found, json.loads((FOLDER / "figures.json").read_text()))
    assert counters(opened) == approx([11, 17, 2.79, 2, 13])
    assert rig.snapshot.dropped == {
        "malformed_line": 1,
        "conflicting_assignment": 1,
        "lost_turn": 1,
    }
    assert (opened("ab_exporter_read_events_total"), opened.errors()) == (0, {})


def test_its_segments_are_kept(rig):
    (experiment,) = (
        e for e in get(rig, "?experiment=exp&by=plan")["experiments"] if e["name"] == "exp"
    )
    assert {segment["value"] for segment in experiment["analysis"]["segments"]} >= {"free", "pro"}


@pytest.mark.parametrize(("name", "index", "turn"), [("hung", 9, 2), ("running", 5, 1)])
def test_an_open_turn_ends_and_the_samples_go_on(rig, opened, name, index, turn):
    before, log = rig.samples(), rig.live_log(f"ses_{name}")
    log.index = index
    log.append(log.line("turn.completed", turn=f"turn_{turn}"))
    scrape = rig.settle()
    assert [scrape(n) - opened(n) for n in ("turns_total", "open_turns")] == [1, -1]
    (sample,) = rig.samples()[len(before) :]
    assert sample["id"] == f"{before[0]['id'][:8]}-{len(before) + 1:010}"
    assert (sample["sessionId"], sample["metrics"]["turns"]) == (log.id, turn)


def test_a_waiting_span_joins_its_turn(rig, opened):
    *_, root = spans.trace(spans.agent(spans.model(), session="traced"), WRITTEN - 20)
    root |= {"traceId": f"{14:032x}", "spanId": f"{15:016x}"}
    post(rig, "/v1/traces", json.loads(spans.as_json([root])))
    scrape = rig.settle(10)
    added = [scrape(name) - opened(name) for name in ("turns_total", "estimated_cost_usd_total")]
    assert added == approx([1, 0.01])


def test_a_session_that_left_counts_only_where_it_stayed(rig, opened):
    log = rig.live_log("ses_left")
    log.index, log.turns = 9, 2
    log.turn()
    scrape = rig.settle()
    added = [
        scrape("turns_total", experiment=e) - opened("turns_total", experiment=e)
        for e in ("exp", "ended")
    ]
    assert added == [1, 0]


def test_an_outcome_is_replaced(rig):
    post(
        rig, "/v1/outcomes", {"outcomes": [{"sessionId": "ses_full", "name": "rating", "value": 2}]}
    )
    rig.settle()
    rating = experiments(rig)["exp"]["variants"][0]["outcomes"]["rating"]
    assert rating == {"sessions": 1, "sum": 2, "mean": 2}


def test_a_rule_that_was_away_comes_back_with_what_deleted_logs_gave_it(rig):
    path = rig.config / "ab" / "exp.yaml"
    path.write_text(path.read_text() + "  starts: {event: turn.started}\n")
    rig.reload()
    rig.settle()
    logged = sum(log.read_text().count("turn.started") for log in rig.root.glob("sessions/*/*"))
    variants = experiments(rig)["exp"]["variants"]
    # Less the turn after `ses_moved` left, and with the two of `ses_vanished`.
    assert sum(variant["metrics"]["custom"]["starts"] for variant in variants) == logged - 1 + 2


def test_a_lost_ledger_is_rebuilt_from_the_logs_and_the_journal(rig):
    before, ended = sessions(rig), experiments(rig)["stopped"]["ended"]
    assert (len(before), ended["by"]) == (12, "auto_stop")
    rig.close()
    remove(rig.data / schema.FILE)
    assert rig.start().errors() == {}
    assert (sessions(rig), experiments(rig)["stopped"]["ended"]) == (before, ended)
    answer = post(rig, "/v1/enrollments", {"sessionId": "ses_enrolled"})
    assert answer["abs"] == {"exp": "b", "ended": "a", "stopped": "a"}
