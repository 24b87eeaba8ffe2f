"""The dashboard's queries, against a real Prometheus."""

import json
import re

import pytest
from ruamel.yaml import YAML

from exporter.outputs.otlp.messages import export_requests, own_resource
from exporter.outputs.self_metrics import all_families
from tests.deploy.helm import CHART
from tests.support.logs import Log
from tests.support.otlp import stored_as_it_is
from tests.support.process import Served, eventually, free_port
from tests.support.victoria import Victoria

DASHBOARD = json.loads((CHART / "files" / "dashboard.json").read_text())
QUERIES = [(p["title"], t["expr"]) for p in DASHBOARD["panels"] for t in p.get("targets", ())]
VARIABLES = {variable["name"]: variable for variable in DASHBOARD["templating"]["list"]}
BOTH = "sum(up) == 2"  # on a busy machine a scrape can time out


def filled(query, experiment):
    """The query as Grafana would send it, with each variable at its default."""
    values = {
        name: variable.get("allValue") or variable.get("current", {}).get("value")
        for name, variable in VARIABLES.items()
    }
    values |= {"experiment": experiment, "__range": "1h"}
    return re.sub(r"\$(\w+)", lambda found: values[found[1]], query)


@pytest.fixture
def scraped(cleanup, prometheus):
    """Starts each command, and a Prometheus that has seen them all."""

    def start(*commands):
        ports = [free_port() for _ in commands]
        for port, command in zip(ports, commands, strict=True):
            cleanup.callback(Served(*command, port=port).stop)
        server = prometheus(*ports)
        server.sees("sum(ab_exporter_ready)", len(commands))
        return server

    return start


def test_every_query_returns_data_from_the_demo(scraped):
    server = scraped(["demo", "--sessions=200"])
    selectors = re.findall(
        r"label_values\((.*), \w+\)", "\n".join(v["query"] for v in VARIABLES.values())
    )
    assert len(selectors) == 3
    for query in [*selectors, *(query for _, query in QUERIES)]:
        found = eventually(lambda q=query: server.query(filled(q, "concise-weather")), timeout=90)
        assert "NaN" not in [series["value"][1] for series in found], query


@pytest.mark.slow
def test_every_query_and_rule_runs_on_otlp_that_victoria_metrics_stores_as_it_is(
    rig, tmp_path, cleanup
):
    rig.declare(
        "variants: {a: {}, b: {}}\nderive: {score: {event: action.result}}\n"
        "decision: {goal: costUsdPerSession}"
    )
    rig.now -= 600
    log, samples = rig.log().start(), []
    log.append(log.line("outcome.recorded", {"name": "rating", "value": 4}))
    rig.start()
    for number in range(5):
        log.turn(errors=1)
        rig.log(f"later_{number}").start({"exp": "b"}).turn()
        rig.settle(60)
        families = all_families(rig.sidecar.published())
        for request in export_requests(families, own_resource(), rig.now):
            samples += stored_as_it_is(request)
    server = Victoria(tmp_path / "victoria", cleanup)
    server.load(samples)
    for title, query in QUERIES:
        assert server.query(filled(query, "exp"), rig.now), title
    for group in YAML(typ="safe").load(CHART / "files" / "alerts.yaml")["groups"]:
        for rule in group["rules"]:
            found = server.query(rule["expr"], rig.now)
            assert "record" in rule or not found, rule["alert"]


def test_the_panels_add_up_replicas_and_leave_out_history(rig, scraped, tmp_path):
    rig.declare("variants: {a: {}, b: {}}\nderive: {score: {event: scored, value: data.score}}")
    roots = [tmp_path / "one", tmp_path / "two"]
    for root in roots:
        # Enough history that increase() extrapolates every counter alike.
        log = Log(root, "ses_old").start()
        for options in [{"errors": 1, "cost": None}, {"status": "cancelled"}, {"cost": 9}] * 30:
            log.turn(**options)
    flags = [("--state-root", root, "--data-dir", f"{root}-data") for root in roots]
    server = scraped(*(["serve", "--config", rig.config, *more] for more in flags))

    one, two = (Log(root).start() for root in roots)
    one.turn(tools=2, errors=1, cost=0.5).turn(status="error").turn(status="cancelled")
    one.append(one.line("scored", {"score": 10})).turn(cost=None)
    two.append(two.line("scored", {"score": -2})).turn(cost=1.5)
    two.append(two.line("turn.started", turn="open"))
    for log, rating in ((one, 1), (two, 4)):
        log.append(log.line("outcome.recorded", {"name": "rating", "value": rating}))
    Log(roots[1], "ses_b").start({"exp": "b"}).turn(cost=None)
    server.sees("sum(agent_ab_turns_total) + sum(agent_ab_open_turns)", 187)
    eventually(lambda: server.value("min(count_over_time(agent_ab_turns_total[1h]))") >= 15)

    expected = {
        "Mean outcome": {"a": 2.5},
        "Sessions with an outcome": {"a": 2},
        "Traffic split": {"a": 2 / 3, "b": 1 / 3},
        "Failure rate": {"a": 1 / 5, "b": 0},
        "Tool-error rate": {"a": 1 / 6, "b": 0},
        "Open turns": {"a": 1, "b": 0},
        "Input tokens per completed turn": {"a": 100, "b": 100},
        "Output tokens per completed turn": {"a": 10, "b": 10},
        "Cost per completed turn": {"a": 1},
        "Turn time, p50": {"a": 3.5, "b": 3.5},
        "Turn time, p95": {"a": 4.85, "b": 4.85},
        "Custom metrics per session": {"a": 2, "b": 0},
    }
    assert expected.keys() <= dict(QUERIES).keys()
    for title, query in QUERIES:
        if title in expected:
            found = eventually(
                lambda q=query: server.query(f"({filled(q, 'exp')}) and on () {BOTH}")
            )
            values = {series["metric"]["variant"]: float(series["value"][1]) for series in found}
            assert values == pytest.approx(expected[title], rel=0.15), title
