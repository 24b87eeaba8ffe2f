"""What the page shows of experiments."""

import json

from playwright.sync_api import expect

from tests.page.steps import enter_token, write_sessions

DECLARED = """
variants: {old: {label: Current}, short: {label: Brief}, risky: {label: Bold}, same: {}}
split: {by: session_hash}
"""
HOSTILE = ["<img src=x onerror=alert(1)>", "\"'`&amp;</script>", "__proto__", "W" * 200]


def row(page, variant, metric):
    table = page.locator("table", has=page.locator("caption", has_text=variant))
    return table.get_by_role("row").filter(has_text=metric)


def span(row):
    """Where the interval's ends are drawn, from the zero line."""
    zero, ends = (
        row.locator(line).evaluate("line => [line.x1, line.x2].map(x => x.baseVal.value)")
        for line in (".zero", ".range")
    )
    return [end - zero[0] for end in ends]


def test_each_variant_gets_its_verdict_in_words_and_its_interval_around_zero(rig, page, visit):
    rig.declare(DECLARED)
    write_sessions(
        rig, {"old": (99, 0.1), "short": (9, 0.1), "risky": (99, 0.9), "same": (99, 0.1)}
    )
    rig.start()
    visit()
    expect(page.locator(".headline")).to_have_text(
        [
            "Brief has lower output tokens per completed turn",
            "Bold has higher failure rate, and 1 other difference",
            "same shows no clear difference",
        ]
    )
    analysis = rig.client().get("/v1/abs").json["experiments"][0]["analysis"]
    expect(page.locator(".sentence")).to_have_text(analysis["conclusion"])
    expect(page.locator(".scope")).to_have_text("One replica")
    expect(page.locator(".arm").nth(1)).to_contain_text("25% declared")
    expect(page.locator(".note")).to_contain_text("of the work in Bold has no recorded cost")

    better, worse = row(page, "Brief", "Output tokens"), row(page, "Bold", "Failure rate")
    undecided = row(page, "same", "Failure rate")
    assert [each.locator(".verdict").inner_text() for each in (better, worse, undecided)] == [
        *("lower", "worse", "undecided")
    ]
    expect(page.locator(".experiment [data-tone=better]")).to_have_count(0)  # with no decision
    assert max(span(better)) < 0 < min(span(worse))
    assert span(undecided)[0] < 0 < span(undecided)[1]
    expect(row(page, "Bold", "Cost per session").locator(".verdict")).to_have_text("withheld")


def test_a_mismatch_shows_the_split_the_reason_and_the_remedy(rig, page, visit):
    rig.declare("variants: {a: {}, b: {}}\nsplit: {by: session_hash, weights: {a: 9, b: 1}}")
    write_sessions(rig, {"a": (99, 0), "b": (9, 0)})
    rig.start()
    visit()
    expect(page.locator(".headline")).to_have_text("b gets no verdict")
    expect(page.locator(".split > *")).to_have_text(
        ["50%", "90% declared", "60 sessions", "50%", "10% declared", "60 sessions"]
    )
    expect(page.locator(".mismatch")).to_be_visible()
    expect(page.locator(".note")).to_contain_text("Check that the weights match")
    assert set(page.locator("td.verdict").all_inner_texts()) == {"withheld"}


def test_a_variant_is_not_said_to_lack_the_sessions_that_the_control_lacks(rig, page, visit):
    rig.declare("variants: {a: {}, b: {}}")
    write_sessions(rig, {"b": (9, 0)})
    rig.start()
    visit()
    expect(page.locator(".headline")).to_have_text("b cannot be compared yet")


def test_an_arm_shows_its_own_tool_errors_and_failed_sessions(rig, page, visit):
    rig.log("ses_a").start({"exp": "a"}).turn(status="error")
    rig.log("ses_fine").start({"exp": "b"}).turn(tools=4, errors=3)
    rig.log("ses_failed").start({"exp": "b"}).turn(status="error").turn(status="cancelled")
    rig.log("ses_other", agent="other").start({"exp": "b"}).turn(status="error")
    rig.start(allow_anonymous=True)
    visit()
    card = page.get_by_role("article", name="exp", exact=True)
    expect(card.locator(".tools").nth(1).get_by_role("listitem")).to_have_text(["search3"])
    card.locator("summary", has_text="1 of 3 turns failed · 1 cancelled").press("Enter")
    expect(card.locator("td.id")).to_have_text(["ses_failed"])


def test_figures_say_what_they_cover_and_a_small_alpha_is_not_zero(rig, page, visit):
    rig.declare("variants: {a: {}, b: {}}\nalpha: 0.0001\nsince: 2026-04-01")
    (rig.data / "tokens.yaml").write_text("team: secret")
    rig.log().start().turn(status="error")
    rig.start(tokens_file=str(rig.data / "tokens.yaml"))
    visit()
    expect(page.locator(".legend")).to_contain_text("at most 0.01%")
    expect(page.locator(".failures h3")).to_contain_text("not only those analysed")
    enter_token(page, "secret")
    expect(page.locator(".failed details").first).to_contain_text("Those that this token enrolled")


def test_hostile_names_stay_text_and_fit_a_phone(rig, page, visit):
    for number, name in enumerate(HOSTILE):
        arms = {"exp": name, name: "a\u202eb"}
        rig.log(f"<i>{number}").start(arms).turn(errors=1, status="error")
    label = json.dumps({"label": "<b>bold</b>", "description": "<hr>" * 99})
    rig.declare(f"variants: {{control: {label}, __proto__: {{}}}}")
    rig.start(allow_anonymous=True)
    page.set_viewport_size({"width": 360, "height": 720})
    visit()
    card = page.get_by_role("article", name="exp", exact=True)
    expect(card.locator(".arm .name")).to_have_count(5)
    assert set(card.locator(".arm .name").all_inner_texts()) == {"<b>bold</b>", *HOSTILE}
    card.locator(".failed summary", has_text=HOSTILE[1]).click()
    expect(card.locator("td.id")).to_have_text(["<i>1"])
    expect(page.locator("#sessions td.id")).to_have_count(4)
    expect(page.locator("main :is(img, script, hr, i)")).to_have_count(0)
    assert "\u202e" not in page.locator("main").text_content()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert card.locator(".plot").first.bounding_box()["width"] > 250

    page.get_by_role("navigation").get_by_role("link", name=HOSTILE[0]).first.press("Enter")
    expect(page.locator("article:focus h2")).to_have_text(HOSTILE[0])


def test_an_experiment_that_has_ended_says_how(rig, page, visit):
    rig.declare(DECLARED + "force: short")
    write_sessions(rig, {"old": (99, 0.1), "short": (9, 0.1)})
    rig.start()
    visit()
    expect(page.locator(".conclusion")).to_contain_text("has ended: `force` serves Brief to every")
