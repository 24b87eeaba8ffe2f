"""Each status, on the overview and at the top of its experiment."""

import pytest
from playwright.sync_api import expect

from exporter.errors import UserError
from exporter.fleet.cache import Replicas
from tests.fleet.test_auto_stop import check
from tests.page.steps import declare_rule, ends, row, write_sessions

TOKENS = "Output tokens"
WIDE = "failureRate: 30pp, cancellationRate: 30pp, openTurnsPerSession: 0.5"
GOAL = f"{{goal: outputTokensPerCompletedTurn, guardrails: {{{WIDE}}}}}"
STORIES = {  # the rule, the size of the variant's replies, and its headline
    "ship": (GOAL, 9, "New should ship"),
    "stop": (GOAL, 200, "New should stop"),
    "wait": ("{goal: outputTokensPerCompletedTurn}", 9, "New needs"),
    "blocked": (
        "{goal: outcome.unsent}\noutcomes: {unsent: {better: higher}}",
        99,
        "New is blocked",
    ),
}


def tell(rig, status, name="exp", more=""):
    rule, tokens, headline = STORIES[status]
    declare_rule(rig, rule, name, more)
    write_sessions(rig, {"a": (99, 0), "b": (tokens, 0)}, experiment=name)
    return headline


@pytest.mark.parametrize("status", STORIES)
def test_an_experiment_leads_with_its_status_and_the_reason(rig, page, visit, status):
    headline = tell(rig, status)
    rig.start()
    visit("#/exp")
    (decision,) = rig.client().get("/v1/abs").json["experiments"][0]["analysis"]["decisions"]
    assert decision["status"] == status
    expect(page.locator(".headline")).to_contain_text(headline)
    expect(page.locator(".sentence")).to_have_text(decision["text"].replace("`", ""))
    expect(page.locator(".sentence")).to_be_in_viewport()
    expect(page.locator("#rule .judgement")).to_have_text(
        [requirement["state"] for requirement in decision["requirements"]]
    )
    expect(page.locator(".action")).to_have_count(1 if status in ("ship", "stop") else 0)


@pytest.mark.parametrize(("status", "served"), [("ship", "New"), ("stop", "Current")])
def test_the_action_followed_literally_ends_the_experiment(rig, page, visit, status, served):
    tell(rig, status)
    rig.start()
    visit("#/exp")
    declare_rule(rig, GOAL, more=page.locator(".action code").first.inner_text())
    rig.reload()
    rig.settle()
    page.reload()
    expect(page.locator(".ending")).to_contain_text(f"force serves {served}")
    expect(page.locator(".action")).to_have_count(0)


def test_the_overview_puts_first_what_needs_attention(rig, page, visit):
    tell(rig, "stop", "a-forced", "force: a")
    tell(rig, "ship", "b-retired", "retired: true")
    for name, status in zip("cdef", ("wait", "ship", "blocked", "stop"), strict=True):
        tell(rig, status, name)
    rig.start()
    visit()
    expect(page.locator(".group :is(h2, h3, .tag)")).to_have_text(
        [
            *("Needs attention", "f", "e", "d"),
            *("Collecting evidence", "c"),
            *("Ended", "a-forced", "Ended", "b-retired", "Retired"),
        ]
    )
    expect(page.locator(".action")).to_have_count(2)


def test_the_overview_says_that_withheld_costs_need_attention(rig, page, visit):
    for number in range(120):
        variant = "ab"[number % 2]
        cost = number / 100 if variant == "a" else None
        rig.log(f"ses_{number}").start({"exp": variant}).turn(cost=cost, tools=number // 2 % 3)
    rig.start()
    visit()
    expect(page.locator(".group h2")).to_have_text("Needs attention")
    expect(page.locator(".headline")).to_contain_text("withheld")
    page.get_by_role("link", name="exp").click()
    expect(page.locator("#metrics")).to_contain_text("sessions in b has a recorded cost")


def test_a_guardrail_is_drawn_against_its_margin_on_the_side_that_is_worse(rig, page, visit):
    margins = "outputTokensPerCompletedTurn: 10%, outcome.merged: 40pp"
    more = "outcomes: {merged: {better: higher}}"
    declare_rule(rig, f"{{guardrails: {{{margins}}}}}", more=more)
    for number in range(200):
        variant, merged = "ab"[number % 2], number % 5 > 0
        usage = {"inputTokens": 9, "outputTokens": 100 + 50 * (variant == "b") + number % 7}
        log = rig.log(f"ses_{number}").start({"exp": variant}).turn(usage=usage)
        log.append(log.line("outcome.recorded", {"name": "merged", "value": merged}))
    rig.start()
    visit("#/exp")
    broken, met = (row(page.locator("#rule"), title) for title in (TOKENS, "merged"))
    expect(broken).to_contain_text("guardrail: within 10%")
    zero, limit, (low, _) = (ends(broken.locator(line)) for line in (".zero", ".limit", ".range"))
    assert zero[0] < limit[0] < low
    assert broken.locator(".zone").evaluate("zone => zone.x.baseVal.value") == limit[0]
    zero, limit, (low, _) = (ends(met.locator(line)) for line in (".zero", ".limit", ".range"))
    assert limit[0] < low < zero[0]
    assert met.locator(".zone").evaluate("zone => zone.width.baseVal.value") == limit[0]
    expect(row(page.locator("#metrics"), TOKENS)).to_have_count(0)


def test_users_as_the_unit_and_estimated_costs_are_said(rig, page, visit):
    rig.declare("variants: {a: {}, b: {}}\nunit: user")
    (rig.config / "exporter.yaml").write_text("prices: {ours: {input: 1, output: 2}}")
    for variant in "ab":
        log = rig.log(f"ses_{variant}")
        log.append(
            log.line("session.started", {"userId": variant}),
            log.line("ab.assigned", {"experiment": "exp", "variant": variant}),
            log.line("turn.started", {}, "t"),
            log.line(
                "turn.completed",
                {"usage": {"inputTokens": 9000}, "cost": {"model": "ours"}},
                "t",
            ),
        )
    rig.start()
    visit("#/exp")
    expect(page.locator(".extent")).to_have_text("2 sessions analysed by user")
    expect(row(page, "Cost per session").locator(".metric small")).to_have_text("estimated")


def test_an_automatic_stop_says_what_is_served_and_why(rig, page, visit):
    tell(rig, "stop")
    declare_rule(rig, "{goal: outputTokensPerCompletedTurn, auto_stop: true}")
    rig.start()
    check(rig)
    visit()
    expect(page.locator(".group h2")).to_have_text("Ended")
    expect(page.locator(".ending")).to_contain_text("auto_stop has served Current")
    expect(page.locator(".action")).to_have_count(0)


def test_a_replica_that_cannot_see_its_fleet_offers_no_way_to_ship(rig, page, visit, monkeypatch):
    def reports(*_):
        raise UserError("it is away")

    monkeypatch.setattr(Replicas, "reports", reports)
    tell(rig, "ship")
    rig.start(prometheus="http://prometheus.invalid")
    visit("#/exp")
    expect(page.locator(".alert")).to_contain_text("This is one replica, not the fleet")
    expect(page.locator(".headline")).to_have_text("New is blocked")
    expect(page.locator(".action")).to_have_count(0)
