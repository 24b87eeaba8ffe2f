"""What the page says of a fleet whose Prometheus is behind."""

import pytest
from playwright.sync_api import expect

from exporter.outputs.analysis_metrics import identity
from tests.fleet.past import DAY, Past

pytestmark = pytest.mark.slow


@pytest.fixture
def past(tmp_path, cleanup):
    return Past(tmp_path, cleanup)


@pytest.fixture
def rig(past):
    return past.parts[0]


def test_old_and_partial_figures_are_neither_live_nor_whole(past, rig, page, visit):
    past.run(1, 2, days_ago=1)
    rig.now = past.parts[1].now + DAY
    rig.start(prometheus=past.serve())
    visit()
    expect(page.locator(".entry").first).to_contain_text("These figures are from")
    page.get_by_role("link", name="bot / exp").click()
    expect(page.locator(".scope")).to_have_text("Part of the fleet")
    expect(page.locator(".freshness")).to_contain_text("Stale since")
    card = page.get_by_role("article", name="exp")
    expect(card).to_contain_text("These figures are from")
    expect(card).to_contain_text(f"this sidecar, '{identity(rig.sidecar.config.settings)}'")
    card.get_by_text("2 replicas counted as last reported").click()
    expect(card.get_by_text(identity(past.parts[1].sidecar.config.settings))).to_be_visible()


def test_a_fleet_that_is_scraped_is_whole_and_live(past, rig, page, visit):
    past.run(0, 1, 2)
    rig.start(prometheus=past.serve())
    visit()
    expect(page.locator(".scope")).to_have_text("Whole fleet")
    expect(page.locator(".freshness")).to_contain_text("Live")
