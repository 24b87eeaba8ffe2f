"""What the tests of the page share."""

import random

from tests.support.process import eventually


def write_sessions(rig, arms, each=60, experiment="exp"):
    """`arms` gives each variant the size of its replies, and its chance of failing."""
    rng = random.Random(1)
    for number in range(each):
        for place, (variant, (tokens, risk)) in enumerate(arms.items()):
            log = rig.log(f"ses_{experiment}_{place}_{number:03}").start({experiment: variant})
            usage = {"inputTokens": 100, "outputTokens": tokens + rng.randrange(20)}
            log.turn(usage=usage, errors=rng.random() < risk)
            log.turn(usage=usage, status="error" if rng.random() < risk else None)


def declare_rule(rig, rule, name="exp", more=""):
    variants = "variants: {a: {label: Current}, b: {label: New}}\nsplit: {by: session_hash}"
    rig.declare(f"{variants}\ndecision: {rule}\n{more}", f"{name}.yaml")


def row(within, title):
    return within.locator("tbody tr").filter(has_text=title)


def ends(line):
    """Where a line of a plot starts and ends, in pixels."""
    return line.evaluate("line => [line.x1, line.x2].map(x => x.baseVal.value)")


def refresh_until(page, locator):
    """The page's clock stands still, so this lets its refreshes fall due."""

    def is_shown():
        page.clock.run_for(500)
        return locator.count()

    eventually(is_shown)


def enter_token(page, token):
    page.locator(".token summary").press("Enter")
    page.locator("#token:focus").press_sequentially(token)
    page.keyboard.press("Enter")
