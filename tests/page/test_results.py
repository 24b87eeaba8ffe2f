"""What the page shows of experiments."""

from playwright.sync_api import expect

from tests.page.steps import ends, enter_token, row, write_sessions

DECLARED = """
variants: {old: {label: Current}, short: {label: Brief}, risky: {label: Bold}, same: {}}
split: {by: session_hash}
"""


def table(page, variant):
    return page.locator("#metrics table", has=page.locator("caption", has_text=variant))


def span(row):
    """Where the interval's ends are drawn, from the zero line."""
    zero, _ = ends(row.locator(".zero"))
    return [end - zero for end in ends(row.locator(".range"))]


def test_each_variant_gets_its_verdict_in_words_and_its_interval_around_zero(rig, page, visit):
    rig.declare(DECLARED)
    write_sessions(
        rig, {"old": (99, 0.1), "short": (9, 0.1), "risky": (99, 0.9), "same": (99, 0.1)}
    )
    rig.start()
    visit("#/exp")
    expect(page.locator(".headline")).to_have_text(
        [
            "Brief has lower output tokens per completed turn",
            "Bold has higher failure rate, and 1 other difference",
            "same shows no clear difference",
        ]
    )
    analysis = rig.client().get("/v1/abs").json["experiments"][0]["analysis"]
    expect(page.locator(".sentence")).to_have_text(analysis["conclusion"].replace("`", ""))
    expect(page.locator(".scope")).to_have_text("One replica")
    expect(page.locator(".arm").nth(1)).to_contain_text("25% declared")
    expect(page.locator(".note").first).to_contain_text("of the work in Bold has no recorded cost")

    better, worse = (
        row(table(page, "Brief"), "Output tokens"),
        row(table(page, "Bold"), "Failure rate"),
    )
    undecided = row(table(page, "same"), "Failure rate")
    assert [each.locator(".verdict").inner_text() for each in (better, worse, undecided)] == [
        *("lower", "worse", "undecided")
    ]
    expect(page.locator(".experiment [data-tone=better]")).to_have_count(0)  # with no decision
    assert max(span(better)) < 0 < min(span(worse))
    assert span(undecided)[0] < 0 < span(undecided)[1]
    expect(row(table(page, "Bold"), "Cost per session").locator(".verdict")).to_have_text(
        "withheld"
    )


def test_a_mismatch_shows_the_split_the_reason_and_the_remedy(rig, page, visit):
    rig.declare("variants: {a: {}, b: {}}\nsplit: {by: session_hash, weights: {a: 9, b: 1}}")
    write_sessions(rig, {"a": (99, 0), "b": (9, 0)})
    rig.start()
    visit("#/exp")
    expect(page.locator(".headline")).to_have_text("b gets no verdict")
    expect(page.locator(".split > *")).to_have_text(
        ["50%", "90% declared", "60 sessions", "50%", "10% declared", "60 sessions"]
    )
    expect(page.locator("#arms .note")).to_contain_text("does not match")
    expect(page.locator("#metrics .note")).to_contain_text("Check that the weights match")
    assert set(page.locator("td.verdict").all_inner_texts()) == {"withheld"}


def test_a_variant_is_not_said_to_lack_the_sessions_that_the_control_lacks(rig, page, visit):
    rig.declare("variants: {a: {}, b: {}}")
    write_sessions(rig, {"b": (9, 0)})
    rig.start()
    visit("#/exp")
    expect(page.locator(".headline")).to_have_text("b cannot be compared yet")


def test_figures_say_what_they_cover_and_a_small_alpha_is_not_zero(rig, page, visit):
    rig.declare("variants: {a: {}, b: {}}\nalpha: 0.0001\nsince: 2026-04-01")
    (rig.data / "tokens.yaml").write_text("team: secret")
    rig.log().start().turn(status="error")
    rig.start(tokens_file=str(rig.data / "tokens.yaml"))
    visit("#/exp")
    expect(page.locator("#metrics .legend")).to_contain_text("at most 0.01%")
    expect(page.locator("#failures header")).to_contain_text("not only those analysed")
    enter_token(page, "secret")
    expect(page.locator("#sessions")).to_contain_text("Those that this token enrolled")
