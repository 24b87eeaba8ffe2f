"""The demo: its page, and its story."""

import re
import shutil

from playwright.sync_api import expect

from exporter.demo import CONFIG, HISTORY_SEED, LIVE_SEED, PAST_SESSIONS
from exporter.demo.agent import run_live, write_history
from tests.page.steps import row
from tests.support.process import Served, free_port

STORY = {"concise-weather": "ship", "search-provider": "wait", "small-model": "stop"}


def test_the_demo_prints_a_page_with_one_to_ship_one_that_waits_and_one_to_stop(
    page, cleanup, tmp_path
):
    served = Served("demo", port=free_port(), env={"TMPDIR": str(tmp_path)})
    cleanup.callback(served.kill)
    cleanup.callback(page.goto, "about:blank")
    page.goto(served.ready().logged(r"The results are at (\S+)")[1])
    expect(page.locator(".headline")).to_have_text(
        ["Small model should stop", "Short replies should ship", re.compile("New search needs")]
    )
    page.get_by_role("link", name="small-model").click()
    resolved = row(page.locator("#rule"), "resolved")
    expect(resolved).to_contain_text(re.compile(r"9\d\.\d%7\d\.\d%.* pp.*broken"))
    expect(page.locator("#failures li", has_text="web_search")).to_have_count(2)
    expect(page.locator("td.id")).to_have_count(10)


def test_the_story_holds_while_the_live_agent_goes_on(rig):
    shutil.copytree(CONFIG, rig.config, dirs_exist_ok=True)
    write_history(rig.root, CONFIG, PAST_SESSIONS, HISTORY_SEED)
    rig.start()
    client, looks = rig.client(), [rig.now + seconds for seconds in range(0, 601, 60)]

    def wait(seconds):
        rig.now += seconds
        if rig.now >= looks[0]:
            looks.pop(0)
            rig.settle(0)
            found = client.get("/v1/abs").json["experiments"]
            statuses = {e["name"]: e["analysis"]["decisions"][0]["status"] for e in found}
            assert statuses == STORY
        return not looks

    run_live(rig.root, CONFIG, wait, LIVE_SEED, lambda: rig.now)
    assert rig.scrape()("sessions_total", experiment="search-provider") > PAST_SESSIONS + 1000
