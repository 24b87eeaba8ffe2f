"""`GET /v1/abs`: its list of sessions, and who sees what."""

import shutil
from datetime import timedelta

import pytest

from tests.support.logs import START

TOKENS = "support: first-token\nsales: {token: second-token}\nadmin: {token: third, sees_all: true}"


def listed(client, **params):
    answer = client.simulate_get("/v1/abs", params=params)
    assert answer.status_code == 200, answer.text
    return [session["sessionId"] for session in answer.json["sessions"]]


@pytest.fixture
def enrolled(rig, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "operator")
    (rig.data / "tokens.yaml").write_text(TOKENS)
    rig.declare("variants: {a: {instructions: PRIVATE}, b: {}}\nsplit: {by: always, variant: a}")
    rig.log("ses_logged").start()
    rig.start(tokens_file=str(rig.data / "tokens.yaml"))
    for token in ("first-token", "second-token"):
        rig.client(token).simulate_post("/v1/enrollments", json={"sessionId": token})
        rig.settle()
    return rig


def test_a_principal_sees_its_own_sessions_and_an_anonymous_caller_none(enrolled):
    everything = ["second-token", "first-token", "ses_logged"]
    expected = {
        None: [],
        "first-token": ["first-token"],
        "second-token": ["second-token"],
        "third": everything,
        "operator": everything,
    }
    enrolled.client("second-token").simulate_post(
        "/v1/enrollments", json={"sessionId": "first-token"}
    )
    enrolled.settle()
    for token, sessions in expected.items():
        client = enrolled.client(token)
        assert listed(client) == listed(client, experiment="exp", variant="a") == sessions
        assert listed(client, only="sessions") == sessions
        assert client.simulate_get("/v1/abs").json["experiments"][0]["variants"][0]["sessions"] == 3


def test_what_a_variant_changes_is_not_shown_to_anonymous_callers(enrolled):
    enrolled.start(allow_anonymous=True)
    assert "PRIVATE" in enrolled.client("first-token").simulate_get("/v1/abs").text
    assert "PRIVATE" not in enrolled.client().simulate_get("/v1/abs").text


def test_a_wrong_or_revoked_token_is_refused(enrolled):
    client = enrolled.client("first-token")
    assert listed(client)
    (enrolled.data / "tokens.yaml").write_text("sales: second-token")
    assert client.simulate_get("/v1/abs").status_code == 401
    assert enrolled.client("é").simulate_get("/v1/abs").status_code == 401


@pytest.mark.parametrize(
    "text", ["a: SECRET\na: SECRET2", "a: SECRET\nb: SECRET", "a: *SECRET", "a: {token:SECRET}"]
)
def test_an_error_in_the_tokens_file_is_logged_once_and_quotes_no_token(enrolled, caplog, text):
    (enrolled.data / "tokens.yaml").write_text(text)
    enrolled.scrape()
    assert enrolled.scrape()("ab_exporter_errors_total", kind="tokens") == 1
    assert "tokens.yaml:" in caplog.text
    assert "SECRET" not in caplog.text


@pytest.mark.parametrize(
    ("text", "working"),
    [
        ("sales:\n  token: second-token\n\nadmin: {token: third, sees_all: true", ["second-token"]),
        ("# support: first-token\nsales: second-token\nadmin third", ["second-token"]),
        ("support: first-token\nadmin: third\nnew: fourth\nsales: [", ["first-token"]),
        (None, []),
    ],
)
def test_an_invalid_tokens_file_shows_and_keeps_only_its_unchanged_entries(enrolled, text, working):
    def state():
        is_valid = enrolled.client().simulate_get("/v1/abs").json["exporter"]["configValid"]
        assert enrolled.scrape()("ab_exporter_config_valid") == is_valid
        tokens = ("first-token", "second-token", "third", "fourth", "operator")
        answers = {token: enrolled.client(token).simulate_get("/v1/abs") for token in tokens}
        return is_valid, [token for token, answer in answers.items() if answer.status_code == 200]

    file = enrolled.data / "tokens.yaml"
    file.unlink()
    if text:
        file.write_text(text)
    assert state() == (False, [*working, "operator"])
    file.write_text(TOKENS)
    assert state() == (True, ["first-token", "second-token", "third", "operator"])


@pytest.mark.parametrize(
    ("dev", "address", "headers", "is_trusted"),
    [
        (True, "127.0.0.1", {}, True),
        (True, "::1", {"Host": "[::1]:19464", "Origin": "http://[::1]:19464"}, True),
        (False, "127.0.0.1", {}, False),
        (True, "192.0.2.1", {}, False),
        (True, "127.0.0.1", {"Host": "rebound.example:19464"}, False),
        (True, "127.0.0.1", {"Origin": "https://other.example"}, False),
        (True, "127.0.0.1", {"X-Forwarded-For": "192.0.2.1"}, False),
    ],
)
def test_dev_trusts_only_programs_on_this_machine(rig, dev, address, headers, is_trusted):
    rig.log().start()
    rig.start(dev=dev)
    headers = {"Host": "localhost:19464"} | headers
    answer = rig.client().simulate_get("/v1/abs", remote_addr=address, headers=headers)
    assert bool(answer.json["sessions"]) == is_trusted


@pytest.fixture
def anyone(rig):
    for number, variant in enumerate(["a", "b", None, "a", "b"]):
        log = rig.log(f"ses_{number}", start=START + timedelta(hours=number // 2))
        log.start({"exp": variant, "other": "a"}).turn(
            status={0: "error", 1: "cancelled"}.get(number)
        )
    rig.log("ses_eval").start({}).turn()
    rig.start(allow_anonymous=True)
    return rig.client()


def test_pages_hold_each_session_once_newest_first(anyone):
    pages, params = [], {"limit": 2}
    while params.get("page", True):
        answer = anyone.simulate_get("/v1/abs", params=params).json
        pages.append([session["sessionId"][-1] for session in answer["sessions"]])
        params["page"] = answer["nextPage"]
    assert pages == [["4", "3"], ["2", "1"], ["0"]]


def test_sessions_can_be_had_without_the_analysis(anyone):
    whole = anyone.simulate_get("/v1/abs").json
    del whole["experiments"], whole["scope"]
    assert anyone.simulate_get("/v1/abs?only=sessions").json == whole


def test_each_arm_of_a_session_has_its_own_start_and_custom_metrics(rig):
    rig.declare("variants: {a: {}, b: {}}\nderive: {calls: {event: action.result}}")
    log = rig.log().start({"first": "a", "exp": "a", "skip": None, "last": "a"}).turn()
    log.append(log.line("ab.assigned", {"experiment": "late", "variant": "a"})).turn()
    rig.start(allow_anonymous=True)
    (session,) = rig.client().simulate_get("/v1/abs").json["sessions"]
    found = [(m := arm["metrics"]) and (m["turns"], m["custom"]) for arm in session["abs"]]
    assert found == [(2, {}), (2, {"calls": 2}), None, (2, {}), (1, {})]


def test_filters(anyone):
    assert listed(anyone, experiment="exp", variant="a") == ["ses_3", "ses_0"]
    assert listed(anyone, variant="b") == ["ses_4", "ses_1"]
    assert len(listed(anyone, experiment="exp")) == 5
    assert listed(anyone, experiment="nope") == []
    assert listed(anyone, failed="true") == ["ses_0"]


def test_a_failure_before_a_session_joined_is_not_listed_against_the_arm(rig):
    log = rig.log().start().turn(status="error")
    log.append(log.line("ab.assigned", {"experiment": "late", "variant": "a"})).turn()
    rig.start(allow_anonymous=True)
    client = rig.client()
    assert listed(client, experiment="late", variant="a", failed="true") == []
    assert listed(client, experiment="late", failed="false") == ["ses_1"]
    assert listed(client, experiment="exp", failed="true") == ["ses_1"]
    log.turn(status="error")
    rig.settle()
    assert listed(client, experiment="late", variant="a", failed="true") == ["ses_1"]


@pytest.mark.parametrize("query", ["page=x", "limit=-1", "failed=maybe", "experimnt=exp", "only=x"])
def test_a_bad_query_is_refused(anyone, query):
    assert anyone.simulate_get("/v1/abs", query_string=query).status_code == 400


def test_a_deleted_session_leaves_the_list_and_no_log_is_read_for_an_answer(rig, anyone):
    shutil.rmtree(rig.root / "sessions/ses_4")
    assert "ses_4" in listed(anyone)
    rig.settle()
    assert "ses_4" not in listed(anyone)


def test_without_the_ledger_the_totals_are_served_and_the_list_is_an_error(rig, anyone):
    rig.close()
    whole, only = (anyone.simulate_get(f"/v1/abs?{query}") for query in ("", "only=sessions"))
    assert (whole.status_code, len(whole.json["experiments"]), only.status_code) == (200, 2, 503)
    for answer in (whole.json, only.json):
        assert answer["sessions"] is None
        assert "the ledger cannot be used" in answer["sessionsProblem"]


def test_there_are_no_results_until_the_replay_is_complete(rig):
    rig.open()
    answer = rig.client().simulate_get("/v1/abs")
    assert (answer.status_code, answer.json["exporter"]["state"]) == (503, "replaying")
