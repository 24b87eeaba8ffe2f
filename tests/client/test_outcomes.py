"""Outcomes from the log, from the Recorder and from a file."""

import shutil

import pytest

from exporter import Recorder
from exporter.client.outcome_file import read_outcomes
from exporter.errors import UserError

CLEAN = "sessionId,rating,merged\ns1,4.5,1\ns2,,0\n"
EXPECTED = [("s1", "rating", 4.5), ("s1", "merged", 1), ("s2", "merged", 0)]


def read(content):
    outcomes = read_outcomes(content if isinstance(content, bytes) else content.encode(), "f")
    return [(o.session_id, o.name, o.value) for o in outcomes]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        "\ufeffsessionId;rating;merged\r\ns1;4,5;WAHR\r\n;;\r\n\r\ns2;;FALSCH\r\n",
        'Ratings, May\n\n"Session ID","rating","merged",\ns1,"4,5",TRUE,\ns2, N/A ,FALSE,\n',
        "sep=;\nrating;session_id;merged\n450%;s1;yes\n;s2;no\n",
        "sessionId\tname\tvalue\tnote\ns1\trating\t4.5\tgood\ns1\tmerged\t1\ns2\tmerged\t0\n",
        '{"sessionId":"s1","name":"rating","value":4.5}\n\n'
        '{"sessionId":"s1","name":"merged","value":true}\n'
        '{"sessionId":"s2","name":"merged","value":0}',
    ],
)
def test_a_file_gives_the_same_however_it_was_saved(content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,rating\ns1,4", "no column is called sessionId"),
        ("sessionId\ns1", "no column of numbers"),
        ("sessionId,a,a\ns1,4,5", "two columns are called 'a'"),
        ("sessionId,a\ns1,4,5", "line 2: it has more cells"),
        ("sessionId,a\ns1,4\n,4", "line 3: column 'a': it has a value but no sessionId"),
        ("sessionId,a\ns1,good\ns2,1", "'good' is not a plain number"),
        ('sessionId,a\ns1,"1,234"', "write 1234 or 1,2340"),
        ("sessionId;a\ns1;1.234", "thousands or decimals"),
        ("sessionId,my score\ns1,1", "column 'my score': an outcome's name must be"),
        ('sessionId,a\n"s1,1\ns2,1\n', "quote"),
        (b"sessionId,a\n\xe9,1", "not UTF-8"),
        ('{"sessionId":"s1","name":"a"}', "line 1: .*`value`"),
    ],
)
def test_a_file_that_is_not_clear_is_refused_with_the_cause(content, cause):
    with pytest.raises(UserError, match=cause):
        read(content)


def test_a_column_of_text_is_left_out_with_a_warning(caplog):
    assert read("sessionId,Our remarks,a\ns1,fine,1") == [("s1", "a", 1)]
    assert "'Our remarks'" in caplog.text


def test_other_numbers_show_what_three_decimals_mean():
    assert read("sessionId;a\ns1;1.234\ns2;0.5")[0] == ("s1", "a", 1.234)
    assert read("sessionId;a\ns1;1,234")[0] == ("s1", "a", 1.234)


@pytest.fixture
def recorder(rig):
    rig.declare("variants: {a: , b: }\nsplit: {by: always, variant: a}")
    return Recorder(rig.root, rig.config)


def totals(scrape):
    return tuple(scrape(f"outcome_{s}", name="rating", variant="a") for s in ("sessions", "sum"))


def test_a_session_is_scored_at_once_or_later_by_its_id(rig, recorder):
    assert recorder.session("s1").outcome("rating", True)
    recorder.session("s2").outcome("rating", 5)
    recorder.session("s3").outcome("rating", 5)
    assert totals(rig.start()) == (3, 11)
    later = Recorder(rig.root)
    assert later.outcome("s2", "rating", 2.5)
    assert later.outcome("s3", "rating", None)
    assert totals(rig.settle()) == (2, 3.5)


@pytest.mark.parametrize(
    "bad",
    [("s9", "a", 1), ("../s1", "a", 1), (7, "a", 1), ("s1", "a b", 1), ("s1", 7, 1)]
    + [("s1", "a", value) for value in ("5", float("nan"), 10**400, [])],
)
def test_what_cannot_be_recorded_is_a_warning_and_writes_nothing(rig, recorder, caplog, bad):
    recorder.session("s1")
    before = {path: path.stat().st_size for path in rig.root.rglob("*")}
    assert not recorder.outcome(*bad)
    assert "left out the outcome" in caplog.text
    assert {path: path.stat().st_size for path in rig.root.rglob("*")} == before


def test_a_deleted_session_takes_an_outcome_and_does_not_come_back_as_a_new_one(rig, recorder):
    recorder.session("s1")
    rig.start()
    shutil.rmtree(rig.root / "sessions/s1")
    rig.settle(60)
    assert Recorder(rig.root, clock=lambda: rig.now).outcome("s1", "rating", 4)
    assert totals(rig.settle()) == (1, 4)
    rig.close()
    shutil.rmtree(rig.data)
    rig.data.mkdir()
    assert rig.start()("sessions_total", variant="a") == 0


def test_a_bad_outcome_in_a_log_is_reported_and_withdraws_nothing(rig):
    log = rig.log().start()
    for data in ({"value": 4, "by": "ann"}, {"value": "CANARY"}, {}):
        log.append(log.line("outcome.recorded", {"name": "rating", **data}))
    scrape = rig.start()
    assert totals(scrape) == (1, 4)
    assert scrape.dropped() == {"bad_field": 2}
