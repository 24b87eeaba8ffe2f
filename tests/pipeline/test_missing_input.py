"""What is dropped or lost is reported where the results are read."""

import shutil


def dropped(rig):
    state = rig.client().get("/v1/abs").json["exporter"]
    return {each["reason"]: each["count"] for each in state["dropped"]}


def open_and_hung(scrape):
    return scrape("open_turns"), scrape("analysis_moment", term="openTurns")


def test_after_a_restart_the_results_still_say_what_was_dropped(rig):
    log = rig.log().start().append(b"torn\n").turn()
    rig.start()
    log.append(b"torn\n")
    rig.settle()
    for _ in range(2):
        assert rig.start().dropped() == {}
        assert dropped(rig) == {"malformed_line": 2}


def test_a_turn_whose_log_is_deleted_is_reported_once_and_never_hangs(rig):
    log = rig.live_log().start()
    *running, end = log.turn_lines(tools=2)
    log.append(*running)
    assert open_and_hung(rig.start()) == (1, 0)
    shutil.rmtree(log.append(end).path.parent)
    scrape = rig.settle()
    assert (open_and_hung(scrape), scrape.dropped()) == ((0, 0), {"lost_turn": 1})
    assert scrape("tool_calls_total") == 2
    assert (open_and_hung(rig.settle(7200)), open_and_hung(rig.start())) == ((0, 0), (0, 0))
    assert dropped(rig) == {"lost_turn": 1}
    assert (
        rig.client().get("/v1/abs").json["experiments"][0]["variants"][0]["metrics"]["openTurns"]
        == 0
    )


def test_a_hung_turn_stays_hung_when_its_log_is_deleted(rig):
    log = rig.live_log().start()
    log.append(*log.turn_lines()[:-1])
    rig.start()
    assert open_and_hung(rig.settle(7200)) == (1, 1)
    shutil.rmtree(log.path.parent)
    assert (open_and_hung(rig.settle()), dropped(rig)) == ((0, 1), {})


def test_a_turn_is_not_lost_if_its_log_returns(rig, tmp_path):
    log = rig.live_log().start()
    *running, end = log.turn_lines()
    log.append(*running)
    rig.start()
    away = rig.root.rename(tmp_path / "away")
    rig.settle()
    away.rename(rig.root)
    assert (open_and_hung(rig.settle()), dropped(rig)) == ((1, 0), {})
    log.append(end)
    scrape = rig.settle()
    assert (open_and_hung(scrape), scrape("turns_total")) == ((0, 0), 1)


def test_a_root_that_vanishes_shows_in_the_scrape_until_it_is_back(rig):
    rig.log().start().turn()
    assert rig.start()("ab_exporter_unreadable_roots") == 0
    away = rig.root.rename(rig.root.with_name("away"))
    assert rig.settle(10)("ab_exporter_unreadable_roots") == 1
    away.rename(rig.root)
    assert rig.settle(10)("ab_exporter_unreadable_roots") == 0
