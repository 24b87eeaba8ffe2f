"""What the results say when Prometheus has old figures, or only some."""

from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from exporter.cli import main
from exporter.core.metrics import ALWAYS_JUDGED
from exporter.outputs.analysis_metrics import identity
from exporter.outputs.inventory import INVENTORY
from tests.fleet.fleets import EXPERIMENT, assert_same, experiments

pytestmark = pytest.mark.slow


def name_of(rig):
    return identity(rig.sidecar.config.settings)


def when(rig, form="%FT%TZ"):
    return datetime.fromtimestamp(rig.now, UTC).strftime(form)


def is_printed(words, url):
    """Wherever the lines break."""
    report = CliRunner().invoke(main, ["report", "--prometheus", url]).stdout
    return "".join(words.split()) in "".join(report.split())


def asked(rig, url, seconds_later=0):
    rig.now += seconds_later
    rig.start(prometheus=url)
    answer = rig.client().simulate_get("/v1/abs").json
    return answer["scope"], answer["experiments"][0]["fleet"]


def test_frozen_figures_say_how_old_they_are(past):
    past.run(0, 1, 2, days_ago=1)
    last, url = past.parts[2], past.serve()
    sentence = f"These figures are from {when(last, '%F %R UTC')}"
    assert is_printed(sentence, url)
    scope, fleet = asked(past.parts[0], url, seconds_later=86_400)
    assert (scope["asOf"], scope["stale"], scope["missing"]) == (when(last), True, [])
    (note,) = fleet["notes"]
    assert note.startswith(sentence)


def test_a_silent_replica_is_named_without_a_warning(past):
    past.run(0, days_ago=2)
    past.run(1, 2)
    gone, url = past.parts[0], past.serve()
    assert is_printed(f"last reported: {name_of(gone)} ({when(gone, '%F %R UTC')}).", url)
    scope, fleet = asked(past.parts[1], url)
    assert (scope["stale"], scope["missing"], fleet["notes"]) == (False, [], [])
    assert fleet["silent"] == [{"name": name_of(gone), "asOf": when(gone)}]


@pytest.mark.parametrize("was_once_scraped", [False, True])
def test_a_sidecar_that_is_not_scraped_says_that_it_is_missing(past, was_once_scraped):
    past.run(0, days_ago=1)
    if not was_once_scraped:
        past.samples.clear()
    past.run(1, 2, history="exclude")
    url, rig = past.serve(), past.parts[0]
    scope, fleet = asked(rig, url, seconds_later=86_400)
    assert (scope["stale"], scope["missing"]) == (False, [name_of(rig)])
    assert f"no recent scrape of this sidecar, '{name_of(rig)}'" in fleet["notes"][0]
    assert asked(past.parts[1], url)[0]["missing"] == []


@pytest.mark.parametrize(
    ("dropped", "labels", "why"),
    [
        (["agent_ab_"], {}, "its heartbeat but not its sums"),
        (["agent_ab_", INVENTORY], {}, "its heartbeat but not its sums"),
        (["agent_ab_", INVENTORY, "ab_exporter_arms"], {}, "its heartbeat but not its sums"),
        (["agent_ab_"], {"experiment": "exp"}, "series are missing"),
        (["agent_ab_"], {"variant": "b"}, "series are missing"),
        (["agent_ab_custom_negative"], {}, "missing from agent_ab_custom_negative_total"),
    ],
)
def test_a_replica_whose_sums_were_lost_is_named(past, dropped, labels, why):
    past.run(0)
    past.drop(*dropped, **labels)
    past.run(1, 2)
    scope, fleet = asked(past.parts[0], past.serve())
    (note,) = fleet["notes"]
    assert why in note and name_of(past.parts[0]) in note
    assert (scope["missing"], fleet["replicas"]) == ([name_of(past.parts[0])], 2)


def test_a_scrape_that_is_still_arriving_gives_way_to_the_one_before(past):
    past.run(0, 1, 2)
    arrived, past.samples = past.samples, []
    past.run(0)
    past.drop("agent_ab_analysis_moment", term="turns")
    past.samples = arrived + past.samples
    found = past.report()
    assert_same(found, past.expected())
    assert found[0]["fleet"]["notes"] == []


def test_a_replica_with_no_inventory_counts_and_a_counter_that_it_lacks_is_noted(past):
    past.run(0)
    past.drop(INVENTORY, "agent_ab_tool_calls_total")
    past.run(1, 2)
    found = past.report()[0]
    assert_same(found["analysis"], past.expected()[0]["analysis"])
    (note,) = found["fleet"]["notes"]
    assert "leave out agent_ab_tool_calls_total of 1 of 3 replicas" in note


@pytest.mark.parametrize("has_inventory", [True, False])
def test_a_replica_with_nothing_to_report_is_not_missing(past, has_inventory):
    idle = past.parts[0]
    (idle.config / "ab" / "exp.yaml").unlink()
    idle.root.rename(idle.root.with_name("elsewhere"))
    idle.root.mkdir()
    past.run(0)
    past.drop(*([] if has_inventory else [INVENTORY]))
    past.run(1, 2)
    assert experiments("--prometheus", past.serve())[0]["fleet"]["notes"] == []


@pytest.mark.parametrize(("flaw", "exit_code"), [(None, 0), ("are old", 4), ("lack a replica", 4)])
def test_nothing_ships_on_old_or_partial_figures(past, flaw, exit_code):
    margins = ", ".join(f"{metric}: 90pp" for metric in ALWAYS_JUDGED)
    past.declare(f"{EXPERIMENT}decision: {{guardrails: {{{margins}}}}}")
    days_ago = int(flaw == "are old")
    past.run(0, days_ago=days_ago)
    past.drop(*(["agent_ab_"] if flaw == "lack a replica" else []))
    past.run(1, 2, days_ago=days_ago)
    result = CliRunner().invoke(main, ["decide", "exp", "--prometheus", past.serve()])
    assert result.exit_code == exit_code, result.output
    assert (flaw or "Ship") in result.stdout
