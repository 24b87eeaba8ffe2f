"""The address says what is shown, so a link can be sent."""

import pytest
from playwright.sync_api import expect

NAME = "a/b ?#% é"


@pytest.fixture
def rig(rig):
    rig.log("ses_a", agent="bot").start({NAME: "a"}).turn(status="error")
    rig.log("ses_fine", agent="bot").start({NAME: "b"}).turn()
    rig.log("ses_failed", agent="bot").start({NAME: "b"}).turn(status="error")
    rig.log("ses_other").start({NAME: "b"}).turn(status="error")
    rig.start(allow_anonymous=True)
    return rig


@pytest.mark.parametrize("ending", ["/", ""])
def test_a_link_opens_the_same_view_in_a_fresh_browser(browser, page, visit, cleanup, ending):
    site = visit(prefix="/team/ab")
    page.get_by_role("link", name=f"bot / {NAME}").click()
    page.get_by_label("Variant").select_option(label="b")
    expect(page.locator("td.id")).to_have_count(2)
    page.get_by_label("Kind of session").select_option(label="With a failed turn")
    expect(page.locator("td.id")).to_have_text(["bot · ses_failed"])

    fresh = browser.new_page()
    cleanup.callback(fresh.close)
    fresh.goto(page.url.replace("/#", f"{ending}#"), wait_until="commit")
    expect(fresh.locator("h1")).to_have_text(f"bot / {NAME}")
    expect(fresh).to_have_title(f"{NAME} · A/B results")
    expect(fresh.locator("#sessions option:checked")).to_have_text(["b", "With a failed turn"])
    expect(fresh.locator("td.id")).to_have_text(["bot · ses_failed"])
    if ending:
        assert all(address.startswith("/team/ab/") for address in site.asked)


def test_back_undoes_a_filter_and_then_leaves_the_experiment(page, visit):
    visit()
    page.get_by_role("link", name=f"bot / {NAME}").click()
    for label in "ab":
        page.get_by_label("Variant").select_option(label=label)
    for label, rows in (("a", 1), ("All variants", 3)):
        page.go_back()
        expect(page.locator("#sessions option:checked").first).to_have_text(label)
        expect(page.locator("td.id")).to_have_count(rows)
    page.go_back()
    expect(page.locator("h1")).to_have_text("Experiments")


@pytest.mark.parametrize("address", ["#/gone", "#/a%2"])
def test_an_address_that_names_nothing_leads_to_the_overview(page, visit, address):
    visit(address)
    expect(page.locator("h1")).to_have_text("No such experiment")
    page.get_by_role("link", name="All experiments").click()
    expect(page.get_by_role("article")).to_have_count(2)


def test_the_keyboard_alone_leads_from_the_overview_to_failed_sessions(page, visit):
    def press(text):
        for _ in range(15):
            page.keyboard.press("Tab")
            if text in page.locator(":focus").inner_text():
                expect(page.locator(":focus")).to_have_css("outline-style", "solid")
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab does not reach {text!r}")

    visit()
    expect(page.get_by_role("article")).to_have_count(2)
    press("bot /")
    expect(page.locator("h1")).to_be_focused()
    press("1 of 2 turns failed")
    expect(page.locator("#sessions")).to_be_focused()
    expect(page.locator("td.id")).to_have_text(["bot · ses_failed"])
    expect(page.locator("td.id")).to_be_in_viewport()
