"""A data folder that a release wrote opens whole in every later one. Never rewrite `formats/`.

Format 1 has four sessions. In arm `a`: `ses_kept` (a completed, a failed and an open turn), a
deleted one and an OpenHands conversation (a turn each). In `b`: `ses_enrolled`, with no log yet.
"""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from exporter.ledger import journal, schema
from exporter.ledger.database import remove

FORMATS = Path(__file__).parents[1] / "formats"
LEDGER = "21f684e2"


@pytest.fixture
def opened(rig, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    shutil.copytree(FORMATS / "1", rig.root.parent, dirs_exist_ok=True)
    rig.now = datetime(2027, 1, 4, tzinfo=UTC).timestamp()  # before its sample expires
    return rig.start(openhands_root=str(rig.root.with_name("conversations")))


def test_every_format_has_a_folder():
    current = max(schema.FORMAT.version, journal.FORMAT.version)
    assert {int(folder.name) for folder in FORMATS.iterdir()} == set(range(1, current + 1))


def test_its_totals_are_kept_and_no_log_is_read_again(opened):
    expected = {
        "sessions_total": 3,
        "turns_total": 4,
        "turn_failures_total": 1,
        "tool_errors_by_tool_total": 1,
        "input_tokens_total": 300,
        "cost_usd_total": 0.75,
        "turn_duration_seconds_sum": 12,
        "open_turns": 1,
        "analysis_sessions": 3,
    }
    assert {name: opened(name, variant="a", ledger=LEDGER) for name in expected} == expected
    assert (opened("custom_total", revision="2"), opened("sessions_skipped_total")) == (3, 1)
    assert opened("analysis_moment", variant="a", term="turns:turns") == 2**2 + 1 + 1
    assert (opened("ab_exporter_read_events_total"), opened.errors()) == (0, {})


def test_its_open_turn_ends_and_its_samples_go_on(rig, opened):
    log = rig.log("ses_kept")
    log.index = 14
    log.append(log.line("turn.completed", turn="turn_3"))
    scrape = rig.settle()
    assert [scrape(name) for name in ("tool_calls_total", "wall_time_seconds_total")] == [5, 15]
    samples = [(sample["id"], sample["metrics"]["turns"]) for sample in rig.samples()]
    assert samples == [(f"{LEDGER}-0000000001", 2), (f"{LEDGER}-0000000002", 3)]


def test_its_tool_calls_are_not_left_out_beside_later_ones(rig, opened):
    rig.live_log("ses_new").start().turn()
    rig.settle()
    variant = rig.client().simulate_get("/v1/abs").json["experiments"][0]["variants"][0]
    assert variant["toolCallsByTool"] == {
        "unknown": variant["metrics"]["toolCalls"] - 1,
        "search": 1,
    }


def test_its_deleted_session_is_unlisted_and_not_counted_again(rig, opened):
    listed = rig.client("secret").simulate_get("/v1/abs?experiment=exp&variant=a").json["sessions"]
    assert {session["sessionId"] for session in listed} == {"ses_kept", f"{1:032x}"}
    rig.log("ses_deleted").start().turn()
    assert rig.settle()("turns_total") == 4


def test_its_enrollment_stands_even_without_the_ledger(rig, opened):
    rig.close()
    remove(rig.data / schema.FILE)
    rig.declare("variants: {a: {}, b: {}}\nsplit: {by: always, variant: a}")
    rig.start()
    answer = rig.client("secret").simulate_post(
        "/v1/enrollments", json={"sessionId": "ses_enrolled"}
    )
    assert answer.json["abs"] == {"exp": "b"}
