"""Segments, history and breakdowns, from the agent's calls to `/v1/abs` and `report`."""

import csv
import json
import shutil
from datetime import timedelta

import pytest
from click.testing import CliRunner
from pytest import approx

from exporter import Recorder
from exporter.cli import main
from exporter.core.counters import MAX_NAMES
from exporter.report.explanation import MAX_SEGMENTS, MAX_VALUES
from tests.support.logs import START

COST = "costUsdPerSession"
EXPERIMENT = "variants: {a: {}, b: {}}\nsegments: [plan]\n"
TOKENS = "support: first\nsales: second\nadmin: {token: third, sees_all: true}"


def get(rig, token=None, **params):
    answer = rig.client(token).simulate_get("/v1/abs", params=params)
    assert answer.status_code == 200, answer.text
    return answer.json


def analysis(rig, token=None, **params):
    return get(rig, token, experiment="exp", **params)["experiments"][0]["analysis"]


def sizes(found):
    return {s["title"]: sum(arm["sessions"] for arm in s["arms"]) for s in found["segments"]}


def cost_of(part):
    return next(c for c in part["comparisons"] if c["metric"] == COST)


def session(rig, name, variant, day=0, **started):
    log = rig.log(name, start=START + timedelta(days=day))
    assigned = {"experiment": "exp", "variant": variant}
    return log.append(log.line("session.started", started), log.line("ab.assigned", assigned))


def report(rig, *arguments):
    folders = "--state-root", str(rig.root), "--config", str(rig.config)
    return CliRunner().invoke(main, ["report", *folders, *arguments])


def harm_in_slack(rig, days=3, users=False):
    for n in range(240):
        variant, channel = "ab"[n % 2], ("slack", "http")[n // 2 % 2]
        user = {"userId": f"user {n}"} if users else {}
        cost = (0.1 + n % 7 / 1000) * (2 if (variant, channel) == ("b", "slack") else 1)
        session(rig, f"s{n}", variant, n // 4 % days, channelId=channel, **user).turn(cost=cost)


@pytest.mark.slow
def test_segments_show_where_the_harm_is_and_report_agrees(rig):
    rig.declare(EXPERIMENT + f"decision: {{goal: {COST}}}")
    harm_in_slack(rig)
    rig.start(allow_anonymous=True)
    found, plain = analysis(rig, by="channel"), analysis(rig)
    assert found["segmentKeys"] == ["channel", "plan"]
    assert {s["value"]: cost_of(s)["verdict"] for s in found["segments"]} == {
        "slack": "higher",
        "http": "undecided",
    }
    assert (found["decisions"], plain["segments"]) == (plain["decisions"], None)
    printed = json.loads(report(rig, "--by", "channel", "--format", "json").stdout)
    assert printed["experiments"][0]["analysis"] == found
    assert (
        "Where channel is slack. Sessions: 60 in a, 60 in b."
        in report(rig, "--by", "channel").stdout
    )
    rows = csv.DictReader(report(rig, "--by", "channel", "--format", "csv").stdout.splitlines())
    assert [row["segment"] for row in rows if row["metric"] == COST] == ["", "http", "slack"]


def test_only_listed_attributes_are_stored_and_as_they_first_were(rig):
    rig.declare(EXPERIMENT + "split: {by: random}")
    (rig.data / "tokens.yaml").write_text(TOKENS)
    rig.start(tokens_file=str(rig.data / "tokens.yaml"))
    post = rig.client("third").simulate_post
    for plan in ("pro", "CANARY"):
        given = {"plan": plan, "email": "CANARY"}
        post("/v1/enrollments", json={"sessionId": "enrolled", "attributes": given})
        post("/ofrep/v1/evaluate/flags", json={"context": {"targetingKey": "flagged", **given}})
        with Recorder(rig.root, rig.config).session("recorded", attributes=given).turn():
            pass
    session(rig, "logged", "a", segments={"plan": True, "email": "HIDDEN"})
    late = session(rig, "late", "a").turn()
    late.append(late.line("session.started", {"segments": {"plan": "HIDDEN"}}))
    rig.settle()
    assert sizes(analysis(rig, "third", by="plan")) == {"pro": 3, "true": 1, "(no value)": 1}
    stored = b"".join(path.read_bytes() for path in rig.data.glob("*.sqlite*"))
    assert b"CANARY" not in stored + rig.log("recorded").path.read_bytes()
    assert b"HIDDEN" not in stored


def test_a_caller_gets_the_segments_of_the_sessions_that_it_may_see(rig):
    rig.declare(EXPERIMENT + "split: {by: random}")
    (rig.data / "tokens.yaml").write_text(TOKENS)
    rig.start(tokens_file=str(rig.data / "tokens.yaml"))
    for token in ("first", "second"):
        body = {"sessionId": token, "attributes": {"plan": f"of {token}"}}
        rig.client(token).simulate_post("/v1/enrollments", json=body)
    rig.settle()
    assert sizes(analysis(rig, "third", by="plan")) == {"of first": 1, "of second": 1}
    assert sizes(analysis(rig, "first", by="plan")) == {"of first": 1}
    anonymous = analysis(rig, by="plan")
    assert anonymous["segments"] is None
    assert "may see sessions" in anonymous["segmentsNote"]


def test_values_are_bounded_and_stay_text(rig):
    rig.declare(EXPERIMENT)
    for n in range(MAX_VALUES + 5):
        session(rig, f"s{n}", "a", segments={"plan": f"=\x1b{n}" + "x" * 500})
    rig.start(allow_anonymous=True)
    found = sizes(analysis(rig, by="plan"))
    assert (len(found), sum(found.values())) == (MAX_SEGMENTS + 1, MAX_VALUES + 5)
    assert max(map(len, found)) == 100
    assert "\x1b" not in report(rig, "--by", "plan").stdout


def test_segments_keep_to_the_window_and_keep_deleted_sessions(rig):
    rig.declare(EXPERIMENT + "since: 2026-03-02")
    logs = [session(rig, f"s{day}", "a", day, channelId="http").turn() for day in range(3)]
    rig.start(allow_anonymous=True)
    shutil.rmtree(logs[2].path.parent)
    rig.settle(100)
    assert sizes(analysis(rig, by="channel")) == {"http": 2}


@pytest.mark.parametrize("users", [False, True])
def test_a_segment_counts_the_days_that_the_whole_does_for_an_outcome(rig, users):
    rig.declare(EXPERIMENT + "outcomes: {merged: {missing: 0, wait_days: 0}}")
    for day in range(4):
        for channel, merges in {"http": True, "slack": day == 0, "email": False}.items():
            user = {"userId": f"{channel} {day}"} if users else {}
            log = session(rig, f"{channel}{day}", "a", day, channelId=channel, **user).turn()
            if merges:
                log.append(log.line("outcome.recorded", {"name": "merged", "value": 1}))
    rig.start(allow_anonymous=True)
    segments = analysis(rig, by="channel")["segments"]
    means = {s["value"]: s["arms"][0]["means"]["outcome.merged"] for s in segments}
    assert means == {"http": 1, "slack": 0.25, "email": 0}


def test_an_unlisted_key_is_refused_with_the_choices(rig):
    rig.declare(EXPERIMENT)
    rig.start(allow_anonymous=True)
    answer = rig.client().simulate_get("/v1/abs", params={"by": "region"})
    assert answer.status_code == 400
    assert "channel, plan" in answer.text
    assert "channel, plan" in report(rig, "--by", "region").output


@pytest.mark.slow
@pytest.mark.parametrize("users", [False, True])
def test_each_point_of_the_history_is_the_analysis_until_its_day(rig, users):
    declared = EXPERIMENT + f"decision: {{goal: {COST}}}\n"
    rig.declare(declared)
    harm_in_slack(rig, users=users)
    rig.start()
    assert get(rig)["experiments"][0]["analysis"]["history"] is None
    found = analysis(rig)
    assert found["unit"] == ("user" if users else "session")
    assert [point["sessions"] for point in found["history"]] == [80, 160, 240]
    assert len(found["history"][0]["comparisons"]) == len(found["decisions"][0]["requirements"])
    assert cost_of(found["history"][-1]) == cost_of(found)
    printed = json.loads(report(rig, "--format", "json").stdout)
    assert printed["experiments"][0]["analysis"]["history"] == found["history"]
    rig.declare(declared + "until: 2026-03-02")
    rig.start()
    assert cost_of(found["history"][1]) == cost_of(analysis(rig))
    assert cost_of(found["history"][1])["interval"]


def test_a_long_history_has_few_points_and_ends_today(rig):
    for day in range(100):
        session(rig, f"s{day}", "ab"[day % 2], day)
    rig.start()
    assert [point["sessions"] for point in analysis(rig)["history"]] == list(range(4, 101, 4))


def test_a_variant_has_its_failures_tools_models_and_turn_times(rig, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    rig.declare("variants: {a: {}, b: {}}\nsplit: {by: always, variant: a}")
    recorded = Recorder(rig.root, rig.config, clock=lambda: rig.now).session("ses_1")
    for code in ("timeout", "timeout", "the user said CANARY", None):
        with recorded.turn() as turn:
            turn.tool_result("Web Search", is_error=code is None)
            turn.usage(input_tokens=1, cost_usd=0.5, model="large")
            turn.usage(input_tokens=1, cost_usd=0.25)
            rig.now += 7
            turn.fail(code or "stopped", cancelled=code is None)
    rig.log("ses_2").start().turn(tools=98, status="error")
    rig.start()
    variant = get(rig, "secret")["experiments"][0]["variants"][0]
    assert variant["failuresByCode"] == {"timeout": 2, "other": 1, "unknown": 1}
    assert variant["toolCallsByTool"] == {"search": 98, "Web Search": 4}
    assert variant["toolErrorsByTool"] == {"Web Search": 1}
    assert variant["costUsdByModel"] == {"large": 2, "unknown": 1}
    assert "large" not in rig.client().simulate_get("/v1/abs").text
    times = variant["turnTime"]
    assert {b["upToMs"]: b["turns"] for b in times["histogram"] if b["turns"]} == {
        10_000: 4,
        120_000: 1,
    }
    assert (times["medianMs"], times["p95Ms"]) == approx((8125, 105_000))
    assert (times["medianText"], times["p95Text"]) == ("5 to 10 s", "60 to 120 s")
    assert "Failures: timeout" in report(rig).stdout


def test_codes_are_bounded_and_the_tool_that_fails_most_comes_first(rig):
    log = rig.log().start()
    for tool in [f"tool_{n}" for n in range(25)] + ["late"] * 35:
        log.append(log.line("action.result", {"toolName": tool, "isError": True}))
    log.append(*(log.line("turn.failed", {"code": f"e{n}"}, f"t{n}") for n in range(MAX_NAMES + 9)))
    rig.start()
    variant = get(rig)["experiments"][0]["variants"][0]
    assert next(iter(variant["toolErrorsByTool"].items())) == ("late", 35)
    assert (len(variant["failuresByCode"]), variant["failuresByCode"]["other"]) == (
        MAX_NAMES + 1,
        9,
    )


def test_sessions_are_listed_by_their_signs_of_trouble(rig, monkeypatch):
    monkeypatch.setattr("exporter.ledger.listing._ROWS_AT_ONCE", 2)
    rig.log("fine").start().turn()
    rig.log("erring").start().turn(errors=1)
    rig.log("erring too").start({"exp": "b"}).turn(errors=1)
    rig.log("no code").start().turn(status="error")
    coded, hung, running = (
        rig.log("coded").start(),
        rig.log("hung").start(),
        rig.live_log("running"),
    )
    coded.append(coded.line("turn.failed", {"code": "timeout"}, "t"))
    hung.append(hung.turn_lines()[0])
    running.start().append(running.turn_lines()[0])
    before = rig.log("erred before").start({}).turn(errors=1)
    before.append(before.line("ab.assigned", {"experiment": "exp", "variant": "a"})).turn()
    rig.start(allow_anonymous=True)

    def listed(**params):
        return sorted(s["sessionId"] for s in get(rig, only="sessions", **params)["sessions"])

    assert listed(toolErrors=True) == listed(tool="search") == ["erring", "erring too"]
    assert listed(tool="search", experiment="exp", variant="b") == ["erring too"]
    assert listed(tool="s*") == listed(toolErrors=True, hung=True) == []
    assert listed(hung=True) == ["hung"]
    assert (listed(failureCode="timeout"), listed(failureCode="unknown")) == (
        ["coded"],
        ["no code"],
    )
    first = get(rig, toolErrors=True, limit=1)
    rest = listed(toolErrors=True, limit=1, page=first["nextPage"])
    assert sorted([first["sessions"][0]["sessionId"], *rest]) == ["erring", "erring too"]


def test_report_gives_a_history_by_user_for_an_experiment_that_only_the_logs_name(rig, monkeypatch):
    monkeypatch.setattr("exporter.report.packed_rows._PAGE", 4)
    for number in range(6):
        log = rig.log(f"ses_{number}", start=START + timedelta(number // 2))
        log.append(log.line("session.started", {"userId": f"user-{number}"}))
        log.start({"exp": "ab"[number % 2]}).turn()
    done = CliRunner().invoke(main, ["report", "--state-root", str(rig.root), "--format", "json"])
    found = json.loads(done.stdout)["experiments"][0]["analysis"]
    assert (found["unit"], [point["sessions"] for point in found["history"]]) == ("user", [2, 4, 6])
