"""Names of every kind, screens of every size, and the dark."""

import json

import pytest
from playwright.sync_api import expect

from tests.page.steps import declare_rule, row, write_sessions

HOSTILE = ["<img src=x onerror=alert(1)>", "\"'`&amp;</script>", "__proto__", "W" * 200]
LONG = [f"mcp__github__create_pull_request_{end}" for end in ("review", "comment")]
WORST_CONTRAST = """() => {
  const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (colour) => parts(colour).slice(0, 3)
    .map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const ground = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return parts(colour)[3] === 0 ? ground(node.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("#page *:not([aria-disabled=true])")]
    .filter((node) => [...node.childNodes].some((child) => child instanceof Text))
    .map((node) => light(getComputedStyle(node).color) / light(ground(node)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


@pytest.fixture
def decided(rig):
    declare_rule(rig, "{goal: outputTokensPerCompletedTurn}")
    write_sessions(rig, {"a": (9000, 0.1), "b": (900, 0.9)})
    return rig.start(allow_anonymous=True)


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


def test_hostile_names_stay_text_and_fit_a_phone(rig, page, visit):
    for number, name in enumerate(HOSTILE):
        arms = {"exp": name, name: "a\u202eb"}
        rig.log(f"<i>{number}").start(arms).turn(errors=1, status="error")
    label = json.dumps({"label": "<b>bold</b>", "description": "<hr>" * 99})
    rig.declare(f"variants: {{control: {label}, __proto__: {{}}}}")
    rig.start(allow_anonymous=True)
    page.set_viewport_size({"width": 360, "height": 720})
    visit()
    for link in ("exp", HOSTILE[0]):
        expect(page.locator("td.id")).to_have_count(4)
        assert overflow(page) == 0
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.locator("h1")).to_have_text(link)
        expect(page.locator("main :is(img, script, hr, i)")).to_have_count(0)
        assert "\u202e" not in page.locator("main").text_content()
        assert overflow(page) == 0
        if link == "exp":
            names = page.locator(".arm .arm-name").all_inner_texts()
            assert set(names) == {"<b>bold</b>", *HOSTILE}
            assert HOSTILE[1] in page.locator(".sentence").inner_text()
        page.go_back()


def test_long_names_and_reasons_are_readable_in_full_on_a_phone(rig, page, visit):
    log = rig.log().start({"exp": "a"})
    log.append(log.line("turn.started", {}, "t"))
    for tool in LONG:
        log.append(log.line("action.result", {"toolName": tool, "isError": True}, "t"))
    log.append(log.line("turn.completed", {}, "t"))
    rig.log("ses_2").start({"exp": "b"}).turn()
    rig.start()
    page.set_viewport_size({"width": 360, "height": 720})
    visit("#/exp")
    for tool in LONG:
        name = page.locator("#failures").get_by_text(tool)
        within = name.locator("xpath=..").bounding_box()
        box = name.bounding_box()
        assert box["width"] <= within["width"] and box["height"] <= within["height"] + 1
    expect(page.locator("#metrics .note").first).to_contain_text("Wait for more sessions")
    expect(page.locator("[title]")).to_have_count(0)


def test_columns_carry_the_names_whichever_is_the_control(rig, page, visit):
    rig.declare("variants: {A: {}, B: {}}\ncontrol: B")
    rig.log("ses_a").start({"exp": "A"}).turn().turn()
    rig.log("ses_b").start({"exp": "B"}).turn()
    rig.start()
    visit("#/exp")
    expect(page.locator("#metrics thead :is(.before, .after)")).to_have_text(["B", "A"])
    turns = row(page.locator("#metrics"), "Turns per session").first
    expect(turns.locator(".before, .after")).to_have_text(["1.00", "2.00"])


def test_right_to_left_labels_keep_their_places_in_a_sentence(rig, page, visit):
    rig.declare("variants: {a: {label: בסיס}, b: {label: קצר}}")
    write_sessions(rig, {"a": (9, 0), "b": (9, 0)}, each=1)
    rig.start()
    visit("#/exp")
    control, variant = (page.locator(".sentence bdi").nth(place) for place in (0, 1))
    expect(control).to_have_text("בסיס")
    assert control.bounding_box()["x"] < variant.bounding_box()["x"]


@pytest.mark.parametrize("width", [360, 1280, 1920])
def test_figures_are_whole_and_large_and_cards_in_order(decided, page, visit, width):
    page.set_viewport_size({"width": width, "height": 800})
    visit("#/exp")
    expect(page.locator("td.id")).to_have_count(10)
    assert overflow(page) == 0
    spilt = """all => all.filter((figure) => figure.getClientRects().length > 1 ||
        figure.getBoundingClientRect().width > figure.parentElement.clientWidth + 1)"""
    assert page.locator(".figure").evaluate_all(spilt) == []
    sizes = "all => all.map((node) => parseFloat(getComputedStyle(node).fontSize))"
    assert min(page.locator("#rule .figure").evaluate_all(sizes)) >= 16
    assert min(page.locator("main small").evaluate_all(sizes)) >= 12
    tops = page.locator(".experiment > *").evaluate_all("all => all.map((node) => node.offsetTop)")
    assert tops == sorted(set(tops))
    assert page.locator(".plot").first.bounding_box()["width"] > 250


def test_all_text_stands_out_in_the_light_and_in_the_dark(decided, page, visit):
    visit("#/exp")
    expect(page.locator("td.id")).to_have_count(10)
    for scheme, ground in (("light", "rgb(241, 243, 247)"), ("dark", "rgb(11, 15, 24)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", ground)
        assert page.evaluate(WORST_CONTRAST) >= 4.5
