"""What the page says of the exporter, and what a refresh leaves alone."""

from playwright.sync_api import expect

from exporter.pipeline import reader
from tests.page.steps import refresh_until, write_sessions
from tests.pipeline.test_hangs import declare
from tests.support.logs import START


def test_an_empty_page_says_why(rig, page, visit):
    rig.log().start({}).turn()
    rig.start()
    visit()
    expect(page.locator(".placeholder")).to_contain_text("No session is in an experiment")
    expect(page.get_by_role("article")).to_have_count(0)


def test_results_follow_a_replay_with_no_reload(rig, page, visit):
    rig.log().start().turn()
    rig.open()
    visit()
    expect(page.locator(".placeholder h1")).to_have_text("Replaying the logs")
    rig.loop.start(lambda: False)
    rig.settle()
    refresh_until(page, page.get_by_role("article", name="exp"))
    expect(page.locator(".placeholder")).to_have_count(0)


def test_dropped_input_a_backlog_and_a_stall_are_each_said(rig, page, visit):
    rig.log().start().append(b"not an event\n").turn()
    rig.start()
    rig.health.backlog_sessions, rig.health.behind_since = 7, rig.now
    rig.now += 90
    visit()
    expect(page.locator(".alert")).to_contain_text(["stuck", "7 sessions", "input was dropped"])
    expect(page.locator(".dropped")).to_have_text(
        "1 case of malformed_line: dropped a line that is not an event."
    )


def test_figures_are_marked_stale_while_the_sidecar_is_away(rig, page, visit):
    rig.log().start().turn()
    rig.start()
    site = visit()
    expect(page.get_by_role("article")).to_be_visible()
    site.is_away = True
    refresh_until(page, page.get_by_text("These figures are stale."))
    expect(page.locator(".freshness")).to_contain_text("Stale since")
    expect(page.get_by_role("article")).to_be_visible()
    site.is_away = False
    refresh_until(page, page.get_by_text("Live"))
    expect(page.locator(".alert")).to_have_count(0)


def test_a_refresh_keeps_what_the_reader_was_doing(rig, page, visit):
    write_sessions(rig, {"a": (9, 1), "b": (9, 1)}, each=15)
    rig.start(allow_anonymous=True)
    site = visit("#/exp")
    listed = page.locator("td.id")
    page.get_by_label("Variant").select_option(label="b")
    expect(listed).to_contain_text(["ses_exp_1_"] * 10)
    page.get_by_text("Show older").click()
    expect(listed).to_have_count(15)
    page.locator(".token summary").click()
    page.locator("#token:focus").fill("half a tok")
    page.locator("#sessions").evaluate("card => card.scrollIntoView()")
    before = listed.all_inner_texts(), listed.first.bounding_box()["y"]

    # A new table above, and a new session for the list.
    later = START.replace(year=START.year + 1)
    for variant in "bc":
        rig.log(f"ses_new_{variant}", start=later).start({"exp": variant}).turn()
    rig.settle()
    refresh_until(page, page.locator("#metrics caption"))
    assert listed.all_inner_texts() == before[0]
    assert abs(listed.first.bounding_box()["y"] - before[1]) < 2
    expect(page.locator("#token:focus")).to_have_value("half a tok")
    expect(page.locator("#sessions option:checked").first).to_have_text("b")

    page.get_by_text("Back to newest").click()
    expect(listed.first).to_have_text("ses_new_b")
    analysed = {asked for asked in site.asked if "/v1/" in asked and "experiment=" not in asked}
    assert analysed == {"/v1/abs?limit=0"}


def test_an_older_page_arrives_once_the_sidecar_is_back(rig, page, visit):
    write_sessions(rig, {"a": (9, 0)}, each=12)
    rig.start(allow_anonymous=True)
    site = visit()
    expect(page.locator("td.id")).to_have_count(10)
    site.is_away = True
    page.get_by_text("Show older").click()
    expect(page.locator(".problem")).to_contain_text("Cannot load sessions")
    site.is_away = False
    refresh_until(page, page.get_by_text("ses_exp_0_000"))
    expect(page.locator("td.id")).to_have_count(12)
    expect(page.locator(".problem")).to_have_count(0)


def test_a_session_of_another_year_says_which(rig, page, visit):
    rig.log().start()
    rig.start(allow_anonymous=True)
    visit()
    expect(page.locator("#sessions tbody")).to_contain_text(f", {START.year}, ")


def test_a_list_says_so_when_the_ledger_cannot_be_used(rig, page, visit):
    rig.declare("variants: {a: {}, b: {}}")
    rig.start(allow_anonymous=True)
    visit()
    expect(page.get_by_text("No such session.")).to_be_visible()
    rig.close()
    refresh_until(page, page.get_by_text("Cannot load sessions: the ledger cannot be used"))
    expect(page.get_by_text("No such session.")).to_have_count(0)


def test_a_paused_page_asks_for_nothing_until_it_is_resumed(rig, page, visit):
    rig.start()
    site = visit()
    expect(page.get_by_text("No experiments yet")).to_be_visible()
    page.get_by_role("button", name="Pause").press("Enter")
    page.clock.run_for(60_000)
    rig.log().start()
    rig.settle()
    page.keyboard.press("Enter")
    expect(page.get_by_role("article")).to_be_visible()
    assert site.asked.count("/v1/abs?limit=0") == 2


def test_a_rule_that_is_set_aside_needs_attention(rig, page, visit, monkeypatch):
    monkeypatch.setattr(reader, "RULE_SECONDS", 0.1)
    declare(rig, "sleep").touch()
    rig.log().start().turn()
    rig.start()
    visit()
    group = page.locator(".group", has_text="Needs attention")
    expect(group.locator(".note")).to_contain_text("its rule hung and is set aside")
