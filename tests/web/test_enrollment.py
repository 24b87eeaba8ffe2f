"""`POST /v1/enrollments` and OFREP."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from zlib import crc32

import pytest
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

from exporter.ledger import journal, schema
from exporter.ledger.database import Unavailable, remove
from exporter.pipeline import enroller
from exporter.sources.agent_sdk.source import AgentSdk
from tests.support.process import run

TOKEN = {"AB_EXPORTER_TOKEN": "secret"}
BEARER = {"Authorization": "Bearer secret"}


def always(variant):
    return f"""variants:
  a:
  b:
    instructions: Be brief.
    model: small
    plugins: [{{source: "github:o/r"}}]
    tags: {{variant: b}}
split: {{by: always, variant: {variant}}}"""


@pytest.fixture
def enroll(rig, monkeypatch):
    def post(session_id="ses_1", **fields):
        body = {"sessionId": session_id, **fields}
        answer = rig.client("secret").simulate_post("/v1/enrollments", json=body)
        assert answer.status_code == 200, answer.text
        return answer.json

    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    rig.declare(always("b"))
    rig.log("ses_earlier").start({})
    rig.start()
    return post


def test_the_answer_holds_all_that_the_agent_must_apply(enroll):
    answer = enroll()
    assert (answer["abs"], answer["instructions"]) == ({"exp": "b"}, "Be brief.")
    variant = answer["variants"]["exp"]
    assert (variant["model"], variant["tags"]) == ("small", {"variant": "b"})
    assert variant["plugins"] == [{"source": "github:o/r"}]


def test_it_counts_at_once_and_is_credited_with_the_whole_log(rig, enroll):
    log = rig.log().start({})
    *running, end = log.turn_lines(tools=2)
    log.append(*running)
    rig.settle()
    enroll()
    enroll("ses_no_log_yet", channelId="slack")
    assert rig.step(seconds=0)("sessions_total", variant="b") == 2
    log.append(end)
    assert rig.settle()("tool_calls_total", variant="b") == 2
    assert [sample["variant"] for sample in rig.samples()] == ["b"]


def test_a_session_keeps_its_arms_and_joins_no_later_experiment(rig, enroll):
    enroll()
    rig.declare(always("a"))
    rig.declare(always("a"), "later.yaml")
    rig.start()
    assert enroll()["abs"] == {"exp": "b"}
    assert enroll("ses_2")["abs"] == {"exp": "a", "later": "a"}


def test_the_log_is_read_to_its_end_before_deciding(rig, enroll):
    rig.declare(always("b"), "other.yaml")
    rig.reload()
    rig.log("ses_assigned").start({"exp": "a"})
    log = rig.log("ses_ended").start({})
    log.append(log.line("message.appended", {"text": "x" * 10_000}) * 2000).turn()
    assert enroll("ses_assigned")["abs"] == {"exp": "a", "other": "b"}
    assert enroll("ses_ended")["abs"] == {}
    scrape = rig.settle()
    assert (scrape("sessions_total"), scrape.dropped()) == (2, {})


def test_a_later_assignment_that_disagrees_makes_the_session_leave(rig, enroll):
    enroll()
    rig.log().start({"exp": "a"}).turn()
    scrape = rig.settle()
    assert (scrape("turns_total", variant="b"), enroll()["abs"]) == (0, {"exp": None})
    assert scrape.dropped() == {"conflicting_assignment": 1}


@pytest.mark.parametrize("arms", [{}, {"exp": "a"}], ids=["a turn ends", "the log assigns"])
def test_a_call_that_another_overtakes_gives_the_arm_that_is_counted(
    rig, enroll, monkeypatch, arms
):
    read = AgentSdk.read

    def overtaken(*arguments):
        monkeypatch.setattr(AgentSdk, "read", read)
        enroll()
        log = rig.log().start(arms)
        if not arms:
            log.turn()
        return read(*arguments)

    monkeypatch.setattr(AgentSdk, "read", overtaken)
    assert enroll()["abs"] == {"exp": None if arms else "b"}  # a conflict makes it leave
    assert rig.settle()("sessions_total", variant="b") == 1


def test_a_call_during_the_folds_reading_is_refused_rather_than_left_hanging(
    rig, enroll, monkeypatch
):
    enroll("ses_other")
    rig.settle()
    read, calls = AgentSdk.read, []

    def stalled(*arguments):
        monkeypatch.setattr(AgentSdk, "read", read)
        post = rig.client("secret").simulate_post
        calls.append(pool.submit(post, "/v1/enrollments", json={"sessionId": "ses_1"}))
        calls[0].result(timeout=10)
        return read(*arguments)

    monkeypatch.setattr(enroller, "_LOCK_SECONDS", 0)
    monkeypatch.setattr(AgentSdk, "read", stalled)
    rig.log().start({})
    with ThreadPoolExecutor(1) as pool:
        rig.settle()
    assert calls[0].result().status_code == 503


def test_an_enrollment_stored_in_format_1_is_read(rig, enroll):
    rig.close()
    text = b'{"principal":"bot","channel":"slack","at":1.5,"arms":{"exp":"a","other":null}}'
    with closing(sqlite3.connect(rig.data / journal.FILE)) as db, db:
        row = "INSERT INTO entries VALUES (1, 'sdk', '', 'ses_1', 'enrollment', 1.5, NULL, ?)"
        db.execute(row, (crc32(text).to_bytes(4) + text,))
    assert rig.start()("sessions_total", variant="a") == 1
    assert enroll()["abs"] == {"exp": "a", "other": None}


def test_neither_attributes_nor_a_long_channel_id_are_stored(rig, enroll):
    enroll(channelId="x" * 200 + "CANARY", attributes={"plan": "CANARY"})
    rig.settle()
    assert not any(b"CANARY" in path.read_bytes() for path in rig.data.iterdir())


def test_an_eval_is_nowhere(rig, enroll):
    assert enroll(purpose="eval") == {"abs": {}, "instructions": "", "variants": {}}
    rig.log().start({}).turn()
    assert rig.settle()("sessions_total") == 0


def test_a_split_that_raises_is_a_sticky_skip(rig, enroll):
    code = "from exporter import *\nx = define_ab(variants=dict(a={}, b={}), split=lambda s: %s)"
    rig.declare(code % "1 / 0", "odd.py")
    rig.reload()
    assert (enroll()["abs"]["odd"], rig.scrape().errors()) == (None, {"split": 1})
    rig.declare(code % "'a'", "odd.py")
    assert rig.start()("sessions_skipped_total", experiment="odd") == 1
    assert enroll()["abs"]["odd"] is None


def test_an_enrollment_whose_log_never_appears_is_reported_once(rig, enroll, caplog):
    enroll()
    enroll("ses_elsewhere")
    rig.log().start({})
    assert rig.settle(seconds=60).dropped() == {}
    rig.settle(seconds=600)
    assert rig.settle(seconds=600).dropped() == {"enrollment_without_log": 1}
    assert "'ses_elsewhere'" in caplog.text


def test_a_rebuilt_ledger_and_report_have_the_enrollments_but_no_deleted_session(rig, enroll):
    for name in ("ses_1", "ses_deleted", "ses_no_log"):
        enroll(name)
    rig.log().start({}).turn()
    deleted = rig.log("ses_deleted").start({}).turn()
    rig.settle(seconds=700)
    shutil.rmtree(deleted.path.parent)
    rig.close()
    remove(rig.data / schema.FILE)
    scrape = rig.start()
    assert (scrape("sessions_total", variant="b"), scrape("turns_total", variant="b")) == (2, 1)
    report = run("report", "--state-root", rig.root, "--data-dir", rig.data, "--format", "json")
    (variant,) = json.loads(report.stdout)["experiments"][0]["variants"]
    assert (variant["key"], variant["sessions"], variant["metrics"]["turns"]) == ("b", 2, 1)


def test_an_enrollment_is_forgotten_with_its_session(rig, enroll):
    enroll()
    rig.settle()
    rig.declare(always("a"))
    rig.settle(seconds=366 * 86_400)
    rig.start()
    assert enroll()["abs"] == {"exp": "a"}


def test_damaged_enrollments_are_never_discarded(rig, enroll):
    rig.close()
    (rig.data / journal.FILE).write_bytes(b"damaged" * 100)
    with pytest.raises(Unavailable, match="restore that file from a backup"):
        rig.start()
    assert (rig.data / journal.FILE).read_bytes() == b"damaged" * 100


def test_an_unreadable_log_gets_no_guess(rig, enroll):
    rig.log().path.mkdir(parents=True)
    answer = rig.client("secret").simulate_post("/v1/enrollments", json={"sessionId": "ses_1"})
    assert (answer.status_code, rig.settle()("sessions_total")) == (503, 0)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b'{"session_id": "x"}',
        b'{"sessionId": "../x"}',
        b'{"sessionId": "x", "agent": "a/b"}',
        b'{"sessionId": "x", "source": "other"}',
        b'{"sessionId": "\xff"}',
        b'{"sessionId": "x", "attributes": {"a": ' + b"[" * 30_000,
    ],
    ids=lambda body: repr(body[:40]),
)
def test_a_bad_request_is_refused(rig, enroll, body):
    answer = rig.client("secret").simulate_post("/v1/enrollments", body=body)
    assert (answer.status_code, rig.settle()("sessions_total")) == (400, 0)


@pytest.mark.parametrize(
    ("flag", "body", "status", "code"),
    [
        ("/exp", "{", 400, "PARSE_ERROR"),
        ("/exp", '{"context": {}}', 400, "TARGETING_KEY_MISSING"),
        ("", '{"context": {"targetingKey": "a/b"}}', 400, "INVALID_CONTEXT"),
        ("/nope", '{"context": {"targetingKey": "s"}}', 404, "FLAG_NOT_FOUND"),
    ],
)
def test_ofrep_errors_have_the_protocols_codes(rig, enroll, flag, body, status, code):
    answer = rig.client("secret").simulate_post(f"/ofrep/v1/evaluate/flags{flag}", body=body)
    assert (answer.status_code, answer.json["errorCode"]) == (status, code)
    assert rig.settle()("sessions_total") == 0


def test_ofrep_evaluates_all_flags_at_once(rig, enroll):
    rig.log().start({"theirs": "x", "skip": None})
    answer = rig.client().simulate_post(
        "/ofrep/v1/evaluate/flags",
        json={"context": {"targetingKey": "ses_1"}},
        headers={"X-API-Key": "secret"},
    )
    values = {flag["key"]: flag.get("value") for flag in answer.json["flags"]}
    assert values == {"exp": "b", "skip": None, "theirs": "x"}
    assert [flag["reason"] for flag in answer.json["flags"]] == ["SPLIT", "DISABLED", "SPLIT"]


def test_the_stock_openfeature_client_gets_arms_and_skips(rig, serve, cleanup):
    split = "{by: if, where: {attributes.plan: pro}, then: {by: always, variant: b}}"
    rig.declare(f"variants: {{a: {{}}, b: {{instructions: Be brief.}}}}\nsplit: {split}")
    served = serve(env=TOKEN).ready()
    api.set_provider_and_wait(OFREPProvider(served.url, headers_factory=lambda: BEARER))
    cleanup.callback(api.clear_providers)
    arm, skip = (
        api.get_client().get_string_details(
            "exp", "default", EvaluationContext(plan, {"plan": plan})
        )
        for plan in ("pro", "free")
    )
    assert (arm.value, arm.flag_metadata["instructions"], arm.error_code) == (
        "b",
        "Be brief.",
        None,
    )
    assert (skip.value, skip.error_code) == ("default", None)
    scrape = served.scrape()
    assert (scrape("sessions_total"), scrape("sessions_skipped_total")) == (1, 1)


def test_concurrent_first_calls_get_one_answer_that_outlives_sigkill_and_new_weights(rig, serve):
    def arm(_=None):
        return json.loads(served.get("/v1/enrollments", b'{"sessionId": "s"}', BEARER)[1])["abs"][
            "exp"
        ]

    variants = "variants: {a: , b: , c: , d: , e: }\n"
    rig.declare(variants + "split: {by: random}")
    served = serve(env=TOKEN).ready()
    with ThreadPoolExecutor(50) as pool:
        (first,) = set(pool.map(arm, range(50)))
    served.kill()
    rig.declare(variants + f"split: {{by: random, weights: {{{first}: 0}}}}")
    served = serve(env=TOKEN).ready()
    assert (arm(), served.scrape()("sessions_total")) == (first, 1)


@pytest.mark.parametrize("route", ["/v1/enrollments", "/ofrep/v1/evaluate/flags"])
def test_both_routes_need_a_token_and_bound_the_body(serve, route):
    served = serve("--allow-anonymous", env=TOKEN).ready()
    assert served.get(route, b"{}")[0] == 401
    assert served.get(route, b"{}", BEARER | {"Content-Length": "70000"})[0] == 413
