import pytest
from playwright.sync_api import expect, sync_playwright

from tests.page.site import Site
from tests.support.process import require

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
def browser():
    chromium = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="package")
def tab(browser):
    """One for all tests, as it is slow to start. Each site has its own port, so its own storage."""
    tab = browser.new_page()
    tab.clock.install(time=0)
    tab.clock.pause_at(3600)
    return tab


@pytest.fixture
def page(tab):
    """Fails the test if a script throws, or the page's own policy blocks something."""
    faults = []

    def on_error(error):
        faults.append(error.message)

    def on_console(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    tab.on("pageerror", on_error)
    tab.on("console", on_console)
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.emulate_media(color_scheme="light")
    yield tab
    tab.remove_listener("pageerror", on_error)
    tab.remove_listener("console", on_console)
    assert faults == []


@pytest.fixture
def visit(rig, page, cleanup):
    """Opens the page on the rig, at the overview unless `at` gives another address."""

    def open_page(at="", prefix="", ending="/"):
        site = Site(rig, prefix)
        cleanup.callback(site.close)
        cleanup.callback(page.goto, "about:blank")
        page.goto(site.url + ending + at, wait_until="commit")
        return site

    return open_page
