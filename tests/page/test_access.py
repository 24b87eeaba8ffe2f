"""Tokens, path prefixes, and what the page's files allow."""

import pytest
from playwright.sync_api import expect

from tests.page.steps import enter_token, refresh_until, write_sessions

TOKEN = "sésame-鍵"


def test_a_token_shows_sessions_until_it_is_forgotten(rig, page, visit, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", TOKEN)
    rig.log("ses_private").start().turn()
    rig.start()
    site = visit()
    sessions = page.locator("#sessions")
    expect(sessions).to_contain_text("Sessions are private")

    enter_token(page, "sesame-wrong")
    expect(page.get_by_role("status")).to_contain_text("The token was refused")
    expect(page.locator(".freshness")).to_contain_text("Live")

    enter_token(page, TOKEN)
    expect(sessions).to_contain_text("ses_private")
    expect(page.locator(".alert")).to_have_count(0)
    enter_token(page, "sesame-mistyped")
    expect(page.get_by_role("status")).to_contain_text("The earlier one is still in use")
    expect(sessions).to_contain_text("ses_private")
    page.reload()
    expect(sessions).to_contain_text("ses_private")
    assert not [address for address in [*site.asked, page.url] if "same" in address]

    page.get_by_text("Token in use").click()
    page.get_by_role("button", name="Forget").click()
    expect(sessions).to_contain_text("Sessions are private")
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


@pytest.mark.parametrize(
    ("tokens", "words"),
    [("team: secret", "This token enrolled no such session"), ("team: new", "are private")],
)
def test_rows_go_when_the_right_to_see_them_does(rig, page, visit, tokens, words):
    file = rig.data / "tokens.yaml"
    file.write_text("team: {token: secret, sees_all: true}")
    write_sessions(rig, {"a": (9, 0)}, each=12)
    rig.start(tokens_file=str(file))
    visit()
    enter_token(page, "secret")
    expect(page.locator("td.id")).to_have_count(10)
    page.get_by_text("Show older").click()
    expect(page.locator("td.id")).to_have_count(12)
    file.write_text(tokens)
    refresh_until(page, page.get_by_text(words))
    expect(page.locator("td.id")).to_have_count(0)


def test_the_policy_allows_only_the_pages_own_files(rig):
    rig.open()
    policy = rig.client().get("/").headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';")
    sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
    assert {s for s in sources if "sha256" not in s} == {"'none'", "'self'", "'script'"}


def test_only_the_pages_files_are_served_and_none_twice(rig):
    rig.open()
    get = rig.client().get
    for path in ("/static/page.py", "/static/../page.py", "/static/..%2Fpage.py", "/static/"):
        assert get(path).status_code == 404
    known = {"If-None-Match": get("/static/main.js").headers["ETag"]}
    assert get("/static/main.js", headers=known).status_code == 304
    assert get("/static/dom.js", headers=known).status_code == 200
