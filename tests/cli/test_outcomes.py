"""`outcomes FILE --to URL`, and `report --outcomes FILE`."""

import csv
import json
import socket
from io import StringIO
from pathlib import Path

import pytest
from click.testing import CliRunner

from exporter.cli import main
from exporter.client import outcome_sender
from exporter.web.server import serve_in_background
from tests.support.process import free_port
from tests.support.rig import Rig

TOKEN = {"AB_EXPORTER_TOKEN": "secret"}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(*arguments, text, env=TOKEN):
    Path("f.csv").write_text(text)
    return CliRunner().invoke(main, list(map(str, arguments)), env=env)


@pytest.fixture
def replicas(tmp_path, cleanup, monkeypatch):
    """Two sidecars behind the name `fleet`, each with one session. Returns them and the URL."""
    port, rigs, resolve = free_port(), [], socket.getaddrinfo
    for number in (1, 2):
        rigs.append(rig := Rig(tmp_path / str(number)))
        cleanup.callback(rig.close)
        rig.log(f"ses_{number}").start().turn()
        rig.start()
        serve_in_background(rig.sidecar.app, f"127.0.0.{number}", port)

    def getaddrinfo(host, *rest, **options):
        hosts = ("127.0.0.1", "127.0.0.2", "::1") if host == "fleet" else (host,)
        return [found for each in hosts for found in resolve(each, *rest, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(outcome_sender, "_PAUSES", ())
    return rigs, f"http://fleet:{port}"


@pytest.mark.slow
def test_every_address_gets_the_file_and_the_ids_that_none_knew_are_printed(replicas):
    rigs, url = replicas
    unknown = [f"ses_{number:0100}" for number in range(1500)]  # several requests' worth
    rows = "".join(f"{id},1\n" for id in ("ses_1", *unknown))
    result = invoke("outcomes", "f.csv", "--to", url, text=f"sessionId,r\n{rows}ses_1,4\nses_2,5\n")
    assert (result.exit_code, result.stdout.split()) == (0, unknown), result.stderr
    assert [rig.settle()("outcome_sum", name="r", variant="a") for rig in rigs] == [4, 5]


@pytest.mark.slow
def test_a_replica_that_is_down_fails_the_command_but_not_the_others(replicas):
    rigs, url = replicas
    down = f"http://127.0.0.1:{free_port()}"
    result = invoke(
        "outcomes", "f.csv", "--to", down, "--to", url, text="sessionId,r\nses_2,5\nx,1"
    )
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"{down}: Connection refused" in result.stderr
    assert rigs[1].settle()("outcome_sum", name="r", variant="a") == 5

    refused = invoke("outcomes", "f.csv", "--to", url, text="sessionId,r\nses_2,5", env={})
    assert refused.exit_code == 2 and "AB_EXPORTER_TOKEN" in refused.stderr


def test_report_counts_a_file_over_the_log_and_lists_its_unknown_ids(rig):
    for id in ("ses_1", "ses_2"):
        log = rig.log(id).start().turn()
        log.append(log.line("outcome.recorded", {"name": "rating", "value": 1}))
    command = ("report", "--state-root", rig.root, "--data-dir", rig.data, "--outcomes", "f.csv")
    text = "sessionId;rating;merged\nses_2;4,5;TRUE\nses_9;1;\n"

    result = invoke(*command, "--format", "json", text=text)
    (variant,) = json.loads(result.stdout)["experiments"][0]["variants"]
    assert variant["outcomes"]["rating"] == {"sessions": 2, "sum": 5.5, "mean": 2.75}
    assert "1 unknown sessions: ses_9" in result.stderr

    rows = csv.DictReader(StringIO(invoke(*command, "--sessions", text=text).stdout))
    cells = [(row["outcome.rating"], row["outcome.merged"]) for row in rows]
    assert cells == [("1.0", ""), ("4.5", "1.0")]

    assert "names no session" in invoke(*command, text="sessionId,r\nx,1").stderr


def test_a_fleet_cannot_take_a_file():
    result = invoke("report", "--prometheus", "http://127.0.0.1:1", "--outcomes", "f.csv", text="")
    assert result.exit_code == 2 and "ab-exporter outcomes FILE" in result.stderr
