"""A session's user, from each way in to the results."""

import json
import shutil
from datetime import timedelta

import pytest

from exporter import Recorder
from exporter.core.buckets import ALL_DAYS
from exporter.core.users import bucket_of
from tests.fleet.fleets import assert_same, experiments
from tests.ledger.test_formats import opened  # noqa: F401
from tests.support.logs import START
from tests.support.users import EXPERIMENT, start, write_session

TWO = "variants: {a: {}, b: {}}\n"
BY_USER = TWO + "split: {by: user_hash}\n"
PYTHON = """from exporter import *
experiment = define_ab(variants=dict(a={}, b={}), split=%s)"""
DAY = 86_400


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")


def analysis(rig):
    return rig.client().simulate_get("/v1/abs").json["experiments"][0]["analysis"]


def post(rig, path, **body):
    return rig.client("secret").simulate_post(path, json=body)


def enroll(rig, session_id, **fields):
    return post(rig, "/v1/enrollments", sessionId=session_id, **fields).json["abs"]


def in_bucket(scrape, user):
    return scrape("analysis_bucket_sum", term="sessions", bucket=str(bucket_of(user)))


def write(rig, count, days=1, **options):
    return [write_session(rig, number, number % days, **options) for number in range(count)]


def test_buckets_never_change():
    assert [bucket_of(name) for name in ("user_1", "7", "żółw")] == [16, 27, 35]


def test_every_way_in_gives_a_user_one_arm_and_one_bucket_and_keeps_no_id(rig, caplog):
    rig.declare(BY_USER)
    rig.start()
    user, flag = "CANARY@example.com", "/ofrep/v1/evaluate/flags/exp"
    arms = Recorder(rig.root, rig.config).session("recorded", user_id=user).abs
    start(rig.log("logged"), user, arms["exp"]).turn()
    answers = [post(rig, "/v1/enrollments", sessionId=f"ses_{n}", userId=user) for n in range(8)]
    answers.append(post(rig, flag, context={"targetingKey": "flagged", "userId": user}))
    assert [answer.json["abs"] for answer in answers[:8]] == [arms] * 8
    assert answers[8].json["value"] == arms["exp"]
    scrape = rig.settle()
    assert in_bucket(scrape, user) == scrape("sessions_total") == 11

    answers.append(post(rig, "/v1/enrollments", sessionId="bad", userId=[user]))
    assert answers[-1].status_code == 400
    answers += [rig.client("secret").simulate_get(path) for path in ("/v1/abs", "/metrics")]
    stored = [path.read_bytes() for path in rig.data.iterdir()]
    for text in (*stored, *(answer.content for answer in answers), caplog.text.encode()):
        assert b"CANARY" not in text

    rig.close()
    for path in rig.data.glob("ledger*"):
        path.unlink()
    assert in_bucket(rig.start(), user) == 11


def test_user_hash_skips_a_session_with_no_user_and_takes_a_number_for_its_text(rig):
    rig.declare(BY_USER)
    rig.start()
    assert enroll(rig, "none") == enroll(rig, "empty", userId="") == {"exp": None}
    by_number = [enroll(rig, f"n{n}", userId=n) for n in range(12)]
    assert by_number == [enroll(rig, f"t{n}", userId=str(n)) for n in range(12)]
    assert {arms["exp"] for arms in by_number} == {"a", "b"}


def test_a_user_id_that_is_no_id_is_reported(rig, caplog):
    start(rig.log(), {"id": 7}, "a").turn()
    assert rig.start()("turns_total") == 1
    assert "invalid field" in caplog.text
    assert ": userId" in caplog.text


def test_arms_from_another_system_win_over_the_split(rig, caplog):
    rig.declare(TWO + "split: {by: always, variant: a}")
    rig.start()
    recorder = Recorder(rig.root, rig.config)
    cases = [
        ({"exp": "b", "theirs": "on"}, {"exp": "b", "theirs": "on"}),
        ({"exp": None}, {"exp": None}),
        ({"exp": "typo", "": "x"}, {"exp": None}),
    ]
    for number, (given, expected) in enumerate(cases):
        assert enroll(rig, f"http_{number}", abs=given) == expected
        assert recorder.session(f"python_{number}", abs=given).abs == expected
    assert "`abs` gives exp something that is not a variant's key" in caplog.text
    assert recorder.session("flag", abs={"theirs": True}).abs == {"exp": "a", "theirs": None}
    assert enroll(rig, "http_0", abs={"exp": "a"}) == cases[0][1]
    assert recorder.session("python_0", abs={"exp": "a"}).abs == cases[0][1]
    assert rig.settle()("sessions_total", experiment="theirs", variant="on") == 2


def test_force_wins_over_another_systems_arm(rig):
    rig.declare(TWO + "force: a")
    rig.start()
    assert enroll(rig, "ses_1", abs={"exp": "b"}) == {"exp": "a"}
    assert rig.settle()("sessions_skipped_total") == 1


@pytest.mark.parametrize(
    ("text", "without_users", "with_users"),
    [
        (TWO + "split: {by: session_hash}", "session", "session"),
        (TWO + "split: {by: random}\nunit: user", "user", "user"),
        (BY_USER, "user", "user"),
        (BY_USER + "unit: session", "session", "session"),
        (TWO, "session", "user"),
        (TWO + "split: {by: none}", "session", "user"),
        (PYTHON % "split_if(bool, split_by_random())", "session", "session"),
        (PYTHON % "split_if(bool, split_by_user_hash())", "user", "user"),
        (PYTHON % "lambda _: 'a'", None, "user"),
        (PYTHON % "lambda _: 'a', unit='session'", "session", "session"),
    ],
)
def test_the_unit_follows_from_how_arms_were_assigned(rig, text, without_users, with_users):
    rig.declare(text, "exp.py" if "import" in text else "exp.yaml")
    write(rig, 2, is_named=False)
    rig.start()
    assert analysis(rig)["unit"] == without_users
    write_session(rig, 2, 0)
    scrape = rig.settle()
    assert analysis(rig)["unit"] == with_users
    has_series = any(sample.name.endswith("bucket_sum") for sample in scrape.samples)
    assert has_series == (with_users == "user")
    if with_users == "session":
        assert not any(arm.buckets for arm in rig.snapshot.arms.values())


def test_a_python_split_gets_no_verdict_from_sessions_that_name_no_user(rig):
    rig.declare(PYTHON % "lambda _: 'a', decision=dict(goal='costUsdPerSession')", "exp.py")
    write(rig, 120, is_named=False)
    rig.start()
    found = analysis(rig)
    assert {(c["reason"], c["interval"]) for c in found["comparisons"]} == {("unknown_unit", None)}
    assert found["decisions"][0]["status"] == "blocked"
    assert "`unit: session`" in found["decisions"][0]["text"]

    write_session(rig, 120, 0)  # one that names its user must not vouch for the others
    rig.settle()
    found = analysis(rig)
    assert {c["reason"] for c in found["comparisons"]} == {"too_few_sessions"}
    assert "left out: 60 of 61 in a and 60 of 60 in b. They name no user" in found["notes"][0]


@pytest.mark.slow
def test_by_user_the_means_are_the_same_and_an_interval_is_wider(rig):
    rig.declare(EXPERIMENT)
    write(rig, 480, days=6)
    rig.now = (START + timedelta(7)).timestamp()  # the last day has yet to wait
    rig.start()
    by_user = analysis(rig)
    rig.declare(EXPERIMENT + "unit: session")
    rig.reload()
    by_session = analysis(rig)
    assert_same(by_user["arms"], by_session["arms"])
    assert by_user["arms"][1]["coverage"]["outcome.merged"] == 160

    def width(found):
        (cost,) = (c for c in found["comparisons"] if c["metric"] == "costUsdPerSession")
        return cost["interval"][1] - cost["interval"][0]

    assert width(by_user) > 1.3 * width(by_session)


@pytest.mark.slow
def test_sums_by_user_are_built_again_from_the_rows_when_the_config_changes(rig):
    rig.declare(EXPERIMENT + "unit: session")
    write(rig, 240, days=4)
    rig.start()
    for change in ("", "since: 2026-03-02", "until: 2026-03-03\nhung_turn_seconds: 60"):
        rig.declare(EXPERIMENT + change)
        (expected,) = experiments("--state-root", rig.root, "--config", rig.config)
        assert rig.start()("ab_exporter_read_events_total") == 0
        assert_same(analysis(rig), expected["analysis"])


def test_sessions_that_expired_before_a_change_of_window_are_said_to_be_left_out(rig):
    rig.declare(BY_USER)
    logs = write(rig, 4)
    rig.start(session_retention_days=1)
    shutil.rmtree(logs[0].path.parent)
    for _ in range(3):
        rig.settle(2 * DAY)
    assert not any("left out" in note for note in analysis(rig)["notes"])
    rig.declare(BY_USER + "since: 2026-01-01")
    rig.reload()
    assert "left out: 1 of 2 in a." in analysis(rig)["notes"][0]


def test_sessions_of_the_first_release_are_left_out_by_user(rig, opened):  # noqa: F811
    (path,) = (rig.config / "ab").iterdir()
    path.write_text(path.read_text() + "\nunit: user\n")
    rig.reload()
    found = analysis(rig)
    assert [arm["sessions"] for arm in found["arms"]] == [0, 0]
    assert "left out: 3 of 3 in " in found["notes"][0]
    assert json.dumps(found).count("counted by 0.1.0") == 1


def test_only_the_days_that_may_not_count_yet_are_kept_apart(rig):
    rig.declare(BY_USER + "outcomes: {merged: {missing: 0, wait_days: 2}}")
    for day in range(40):
        log = start(rig.log(f"ses_{day}", start=START + timedelta(day)), "user", "a")
        log.append(log.line("outcome.recorded", {"name": "merged", "value": 1}))
    rig.now = (START + timedelta(39.5)).timestamp()
    rig.start()
    first = int(START.timestamp()) // DAY
    (arm,) = rig.snapshot.arms.values()
    assert sorted(arm.buckets.rows) == [ALL_DAYS, *range(first + 36, first + 40)]
    assert analysis(rig)["arms"][0]["coverage"]["outcome.merged"] == 37
