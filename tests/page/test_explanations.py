"""The charts, the segments, and the way from a failure to its sessions."""

import random
import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from exporter.report.explanation import MAX_SEGMENTS
from tests.page.steps import declare_rule, ends, enter_token, refresh_until, row
from tests.support.logs import START

TEAM = "<b>team</b>"


@pytest.fixture
def harmed(rig):
    """Four days of sessions, in which the new variant's replies are longer only in Slack."""
    rule = "{guardrails: {outputTokensPerCompletedTurn: 5%}}"
    declare_rule(rig, rule, more="segments: [team]")
    rng = random.Random(1)
    for number in range(480):
        variant, channel = "ab"[number % 2], ("http", "slack")[number // 2 % 2]
        log = rig.log(f"ses_{number}", start=START + timedelta(days=number // 120))
        log.append(
            log.line("session.started", {"channelId": channel, "segments": {"team": TEAM}}),
            log.line("ab.assigned", {"experiment": "exp", "variant": variant}),
        )
        tokens = rng.randrange(90, 110) + 80 * ((variant, channel) == ("b", "slack"))
        log.turn(usage={"inputTokens": 9, "outputTokens": tokens})
    return rig


def test_the_history_draws_each_day_against_zero_and_the_margin(harmed, page, visit):
    harmed.start()
    visit("#/exp")
    chart = page.locator(".chart", has_text="Output tokens")
    expect(chart.locator(".days span")).to_have_text(["Mar 1, 2026", "Mar 4, 2026"])
    points = re.findall(r"([\d.]+),([-\d.]+)", chart.locator(".band").get_attribute("d"))
    lows, highs = ([float(y) for _, y in edge] for edge in (points[:4], points[:3:-1]))
    zero, limit = (float(chart.locator(line).get_attribute("y1")) for line in (".zero", ".limit"))
    assert highs[-1] < lows[-1] < limit < zero  # upwards, the whole band is past the margin
    assert lows[0] - highs[0] > lows[-1] - highs[-1]

    page.get_by_text("Each day's figures").press("Enter")
    days = page.locator("#history tbody tr")
    expect(days.locator("td:first-of-type")).to_have_text(["120", "240", "360", "480"])
    interval = row(page.locator("#rule"), "Output tokens").locator(".interval").inner_text()
    expect(days.last).to_contain_text(interval.strip())


def test_the_segments_show_where_the_harm_is_and_are_in_the_address(harmed, page, visit):
    harmed.start(allow_anonymous=True)
    visit("#/exp")
    segments = page.locator("#segments")
    expect(segments.locator("tbody th bdi")).to_have_text(["http", "slack"])
    expect(segments.locator("td.verdict")).to_have_text(["undecided", "worse"])
    slack = row(segments, "slack")
    assert ends(slack.locator(".zero"))[0] < ends(slack.locator(".range"))[0]

    page.get_by_label("Metric of the segments").select_option(label="Turns per session")
    expect(segments.locator("td.after")).to_have_text(["1.00", "1.00"])
    page.get_by_label("Segment by").select_option(label="By team")
    expect(segments.locator("tbody th bdi")).to_have_text([TEAM])
    page.reload()
    expect(segments.locator("tbody th bdi")).to_have_text([TEAM])
    expect(segments.locator("td.after")).to_have_text(["1.00"])


def test_the_segments_open_on_a_harm_that_the_whole_hides(rig, page, visit):
    declare_rule(rig, "{goal: costUsdPerSession}")
    rng = random.Random(1)
    for number in range(480):
        variant, channel = "ab"[number % 2], ("http", "slack")[number // 2 % 2]
        log = rig.log(f"ses_{number}")
        log.append(
            log.line("session.started", {"channelId": channel}),
            log.line("ab.assigned", {"experiment": "exp", "variant": variant}),
        )
        tokens = rng.randrange(90, 110) + 80 * ((variant == "b") == (channel == "slack"))
        log.turn(usage={"inputTokens": 9, "outputTokens": tokens})
    rig.start(allow_anonymous=True)
    visit("#/exp")
    expect(page.locator("#segments td.verdict")).to_have_text(["better", "worse"])
    expect(page.get_by_label("Metric of the segments")).to_have_value(
        "outputTokensPerCompletedTurn"
    )


def test_the_values_with_no_room_are_not_shown_as_having_no_value(rig, page, visit):
    channels = [None, *(f"channel {number}" for number in range(MAX_SEGMENTS + 1))]
    for number, channel in enumerate(channels):
        log = rig.log(f"ses_{number}")
        log.append(
            log.line("session.started", {"channelId": channel}),
            log.line("ab.assigned", {"experiment": "exp", "variant": "ab"[number % 2]}),
        ).turn()
    rig.start(allow_anonymous=True)
    visit("#/exp")
    expect(page.locator("#segments tbody th em")).to_have_text(["(no value)", "(other values)"])


def test_segments_come_and_go_with_the_token(harmed, page, visit, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    harmed.start()
    visit("#/exp")
    expect(page.locator("#segments")).to_contain_text("only to callers who may see sessions")
    enter_token(page, "secret")
    expect(page.locator("#segments")).to_contain_text("slack")
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "another")
    refresh_until(page, page.get_by_text("The token was refused"))
    expect(page.locator("#segments")).not_to_contain_text("slack")


def test_a_link_with_an_unknown_key_still_shows_the_status(harmed, page, visit):
    harmed.start(allow_anonymous=True)
    visit("#/exp?by=gone")
    expect(page.locator("#segments")).to_contain_text("choose one of: channel, team")
    expect(page.locator(".headline")).to_have_text("New should stop")
    page.get_by_label("Segment by").select_option(label="By channel")
    expect(page.locator("#segments")).to_contain_text("slack")


def test_the_histogram_shows_shares_so_that_arms_of_any_size_compare(rig, page, visit):
    for number in range(8):
        rig.log(f"ses_a{number}").start({"exp": "a"}).turn(tools=1)
    rig.log("ses_b").start({"exp": "b"}).turn(tools=1).turn(tools=13)
    rig.start()
    visit("#/exp")
    buckets = page.locator(".bucket")
    expect(buckets.locator("span")).to_have_text(["2-5 s", "5-10 s", "10-20 s"])
    expect(buckets.first).to_have_accessible_name("2-5 s: a 100%, b 50%")
    whole, half = (bar.bounding_box()["height"] for bar in buckets.first.locator("rect").all())
    assert whole == pytest.approx(2 * half, abs=1) and half > 30
    expect(page.locator(".percentiles dd").last).to_have_text("10 to 20 s")


def test_each_kind_of_trouble_leads_to_its_sessions(rig, page, visit):
    rig.log("ses_control").start({"exp": "a"}).turn(errors=1, status="error")
    rig.log("ses_tool").start({"exp": "b"}).turn(tools=4, errors=3)
    for name, last in (("hung", None), ("quota", "quota"), ("timeout", "timeout")):
        log = rig.log(f"ses_{name}").start({"exp": "b"})
        log.append(log.line("turn.started", {}, "t"))
        if last:
            log.append(log.line("turn.failed", {"status": "error", "code": last}, "t"))
    rig.start(allow_anonymous=True)
    visit("#/exp")
    for link, sessions in {
        "3 errors in 4 tool calls": ["ses_tool"],
        "Hung turns": ["ses_hung"],
        "search": ["ses_tool"],
        "2 of 3 turns failed": ["ses_timeout", "ses_quota"],
        "quota": ["ses_quota"],
    }.items():
        page.locator(".causes").last.get_by_role("link", name=link).click()
        expect(page.locator("td.id")).to_have_count(len(sessions))
        for session in sessions:
            expect(page.locator("td.id", has_text=session)).to_be_visible()
    expect(page.locator("#sessions option:checked")).to_have_text(["b", "Failed with quota"])


def test_a_tool_has_no_error_rate_while_its_calls_are_only_partly_known(rig, page, visit):
    """Format 1 has one error in three calls of `search`, and did not count calls by tool."""
    shutil.copytree(
        Path(__file__).parents[1] / "formats" / "1", rig.root.parent, dirs_exist_ok=True
    )
    rig.log("ses_a").start({"exp": "a"}).turn(errors=1)
    rig.log("ses_b").start({"exp": "b"}).turn(tools=4, errors=1)
    rig.start()
    visit("#/exp")
    in_a, in_b = (page.locator(".causes li", has_text="search").nth(at) for at in (0, 1))
    expect(in_b).to_contain_text("25% of its calls")
    expect(in_a.locator(".figure")).to_have_text(["2", ""])


def test_with_no_decision_the_charts_lead_with_what_differs(harmed, page, visit):
    harmed.declare("variants: {a: {}, b: {}}")
    harmed.start()
    visit("#/exp")
    expect(page.locator(".chart").first).to_contain_text("Output tokens")
    expect(page.locator(".zone")).to_have_count(0)
