import gzip
import shutil
import subprocess

import pytest

from exporter.outputs.families import Family, Point
from exporter.outputs.prometheus import render
from tests.support.process import eventually, free_port, require
from tests.support.scrape import Scrape

RULES = """
variants: {a: {label: First}, b: {}}
derive:
  score: {event: scored, value: data.score}
"""
TURNS = "sum(agent_ab_turns_total)"


def test_promtool_finds_nothing_wrong(rig, serve):
    rig.declare(RULES)
    log = rig.log().start({"exp": "a", 'odd "name"\n': None})
    log.append(log.line("scored", {"score": -1})).turn(errors=1)
    scrape = serve().ready().scrape()
    assert scrape("custom_negative_total") == scrape("tool_errors_by_tool_total") == 1
    command = [require("promtool"), "check", "metrics"]
    checked = subprocess.run(command, input=scrape.text, capture_output=True, text=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_openmetrics_and_gzip_are_offered_and_add_no_series(rig, serve):
    rig.log().start().turn()
    served = serve().ready()
    wishes = {"Accept": "application/openmetrics-text; version=1.0.0", "Accept-Encoding": "gzip"}
    _, body, headers = served.get("/metrics", headers=wishes)
    text = gzip.decompress(body).decode()
    assert headers["Content-Type"].startswith("application/openmetrics-text")
    assert text.endswith("# EOF\n")
    assert "agent_ab_turns_total" in text and "_created" not in text


def test_each_value_stays_with_its_labels_whatever_they_hold():
    for first, second in ((1, 1e21), (0.1, 0)):
        points = [Point({"v": "50% 0.0\n"}, first), Point({"v": "%a"}, second)]
        body, _ = render([Family("n_total", "counter", "100%", points)], "", "")
        assert body.decode().splitlines()[2:] == [
            f'n_total{{v="50% 0.0\\n"}} {float(first)}',
            f'n_total{{v="%a"}} {float(second)}',
        ]


@pytest.mark.parametrize("accept", ["", "application/openmetrics-text; version=1.0.0"])
def test_a_column_is_a_series_for_each_place_as_its_family_grows(accept):
    points = [
        Point({"agent": 'bucket="0"\r%d'}, 0, column=(3, -1)),
        Point({}, 0, column=(0, 10**20)),
    ]
    for count in (1, 2):
        family = Family("sums", "gauge", "Sums.", points[:count])
        text = render([family, Family("other", "gauge", "None.")], accept, "")[0].decode()
        found = [(sample.labels, sample.value) for sample in Scrape(text).samples]
        assert found == [(point.labels, point.value) for point in family.series()]
        assert text.count("# EOF") == bool(accept)


def test_across_a_restart_increase_shows_only_the_new_turns(rig, serve, prometheus):
    log = rig.log().start()
    for _ in range(500):
        log.turn()
    port = free_port()
    server = prometheus(port)
    first = serve(port=port)
    server.sees(TURNS, 500)
    log.turn()
    server.sees(TURNS, 501)
    first.stop()
    server.sees("sum(up)", 0)
    log.turn().turn()
    serve(port=port)
    server.sees(TURNS, 503)
    # increase() extrapolates a little past the first and the last scrape.
    assert 3 <= server.value("sum(increase(agent_ab_turns_total[5m]))") < 5
    assert server.value("sum(resets(agent_ab_turns_total[5m]))") == 0


def test_neither_deleted_logs_nor_a_lost_ledger_look_like_traffic(rig, serve, prometheus):
    logs = [rig.log(f"ses_{number}").start().turn() for number in range(20)]
    port = free_port()
    server = prometheus(port)
    served = serve(port=port)
    server.sees(TURNS, 20)

    for log in logs[:10]:
        shutil.rmtree(log.path.parent)
    served.stop()
    server.sees("sum(up)", 0)
    served = serve(port=port)
    server.sees("sum(ab_exporter_sessions)", 10)
    assert server.value(TURNS) == 20
    assert server.value("sum(resets(agent_ab_turns_total[5m]))") == 0

    served.stop()
    shutil.rmtree(rig.data)
    serve(port=port)
    server.sees(TURNS, 10)
    eventually(lambda: server.value("min(count_over_time(agent_ab_turns_total[5m]))") >= 2)
    assert server.value("count(count_over_time(agent_ab_turns_total[5m]))") == 2
    assert server.value("sum(increase(agent_ab_turns_total[5m]))") == 0
