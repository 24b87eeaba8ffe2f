SPLIT = "variants: {a: {}, b: {}, c: {}}\nsplit: {by: random, weights: {a: 1, b: 3, c: 0}}\n"


def test_a_mismatch_is_exported_with_the_shares_that_it_contradicts(rig):
    rig.declare(SPLIT)
    for number in range(40):
        rig.log(f"ses_{number}").start({"exp": "a", "found": "x"})
    scrape = rig.start()
    assert scrape("sample_ratio_mismatch", experiment="exp") == 1
    assert scrape("sample_ratio_mismatch", experiment="found") == 0
    assert {s.labels["variant"]: s.value for s in scrape.series("variant_share")} == {
        "a": 0.25,
        "b": 0.75,
    }

    rig.declare(SPLIT + "since: 2026-03-02")
    rig.reload()
    scrape = rig.settle()
    assert scrape("sample_ratio_mismatch") == scrape("analysis_sessions", experiment="exp") == 0


def test_the_sums_follow_each_turn(rig):
    log = rig.log().start().turn()
    assert rig.start()("analysis_moment", term="turns:turns") == 1
    log.turn()
    assert rig.settle()("analysis_moment", term="turns:turns") == 4


def test_a_retired_experiment_exports_no_sums(rig):
    rig.declare("retired: true")
    rig.log().start().turn()
    assert rig.start().arm_series() == {}
