import json
import socket
import subprocess

import pytest

from exporter.pipeline.progress import Progress
from exporter.pipeline.reader import Batch
from tests.support.process import COMMAND, Served, eventually, run


def test_report_counts_running_turns_and_lists_the_newest_sessions(rig):
    log = rig.log().start({"exp": "a", "other": None}).turn()
    log.append(*log.turn_lines(tools=2)[:-1])
    rig.log("ses_eval").start({}).turn()
    results = json.loads(run("report", "--state-root", rig.root, "--format", "json").stdout)
    metrics = results["experiments"][0]["variants"][0]["metrics"]
    assert (metrics["turns"], metrics["toolCalls"], metrics["openTurns"]) == (1, 3, 1)
    assert results["experiments"][1]["skipped"] == 1
    (session,) = results["sessions"]
    assert [(arm["variant"], arm["metrics"]) for arm in session["abs"]] == [
        ("a", metrics),
        (None, None),
    ]


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("root/sessions", "try --state-root {base}/root"),
        ("root/sessions/ses_1", "try --state-root {base}/root"),
        ("..", "try --state-root {base}"),
        ("data", "logs are expected at sessions/<id>/events.ndjson"),
        ("root", "no session is in an experiment: no log has a usable 'ab.assigned' event"),
    ],
)
def test_silence_is_explained(tmp_path, rig, given, advice):
    base = tmp_path / "outer/inner"
    rig.root = base / "root"
    rig.log().start({}).turn()
    (base / "data").mkdir()
    rig.start(state_root=str((base / given).resolve()))
    assert advice.format(base=base) in rig.health.notice
    assert rig.health.notice in run("report", "--state-root", base / given).stderr


def test_flags_win_over_variables_and_variables_over_the_file(rig):
    rig.declare("variants: {a: {}, b: {}}")
    (rig.config / "exporter.yaml").write_text(
        "{max_arms: 1, max_sessions: 1, dev: true, stay_up: true}"
    )
    env = {"AB_EXPORTER_MAX_ARMS": "2", "AB_EXPORTER_MAX_SESSIONS": "2", "AB_EXPORTER_DEV": "false"}
    info = json.loads(
        run("info", "--config", rig.config, "--json", "--max-arms", 3, env=env).stdout
    )
    names = ("max_arms", "max_sessions", "dev", "stay_up")
    assert [info["settings"][name] for name in names] == [3, 2, False, True]
    assert info["abs"] == ["exp"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["serve"], "with --state-root"),
        (["serve", "--state-root", "x", "--listen", "19464"], "is not HOST:PORT"),
        (["report", "--state-root", ".", "--max-arms", "lots"], "_MAX_ARMS: expected `int`"),
        (["report", "--state-root", "nowhere", "--sessions"], "nowhere does not exist"),
        (["validate", "--config", "nowhere"], "cannot read the config at nowhere"),
        (["samples", "--data-dir", "nowhere"], "there is no ledger at"),
    ],
)
def test_a_mistake_exits_2_with_no_traceback(tmp_path, arguments, message):
    result = run(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


@pytest.mark.slow
def test_with_no_data_dir_serve_and_samples_agree_on_one(rig, tmp_path, cleanup):
    env = {"XDG_STATE_HOME": str(tmp_path / "state")}
    served = Served("serve", "--state-root", rig.root, env=env)
    cleanup.callback(served.kill)
    served.ready()
    rig.log().start().turn()
    served.shows("turns_total", 1)
    assert json.loads(run("samples", env=env).stdout)["sessionId"] == "ses_1"


def test_samples_resumes_after_an_id_and_follows(rig, cleanup):
    log = rig.log().start()
    rig.start()
    log.turn().turn()
    rig.settle()
    command = [*COMMAND, "samples", "--data-dir", rig.data, "--follow", "--after"]
    follower = subprocess.Popen([*command, rig.samples()[0]["id"]], stdout=subprocess.PIPE)
    cleanup.enter_context(follower)
    cleanup.callback(follower.kill)
    printed = [json.loads(follower.stdout.readline())]
    log.turn()
    rig.settle()
    printed.append(json.loads(follower.stdout.readline()))
    assert printed == rig.samples()[1:]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_long_replay_shows_progress(monkeypatch, capsys, caplog, is_terminal):
    caplog.set_level("INFO")
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    progress = Progress(7, iter([0, 0.1, 2]).__next__)
    for _ in range(2):
        progress.add(Batch([], [], [], {}, bytes_read=10**6))
    shown = [caplog.text, capsys.readouterr().err]
    assert [text.count("of 7 sessions") for text in shown] == [not is_terminal, is_terminal]
    assert "2 MB" in shown[is_terminal]


@pytest.mark.slow
def test_the_demo_has_history_and_live_turns_and_cleans_up(tmp_path, cleanup):
    served = Served("demo", "--sessions", 50, env={"TMPDIR": str(tmp_path)})
    cleanup.callback(served.kill)
    assert served.ready().scrape()("sessions_total", experiment="search-provider") >= 50
    eventually(lambda: served.scrape()("ab_exporter_samples_total"))
    assert (served.stop(), list(tmp_path.iterdir())) == (0, [])


def test_the_demo_points_to_no_page_when_its_port_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run("demo", "--sessions", 0, "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert (result.returncode, "cannot listen" in result.stderr) == (2, True)
    assert "The results are at" not in result.stderr


def test_session_rows_have_a_header_even_with_no_session(tmp_path):
    assert run("report", "--state-root", tmp_path, "--sessions").stdout.startswith("sessionId,")


def test_info_shows_no_password():
    shown = run("info", "--prometheus", "http://reader:CANARY@127.0.0.1:9090").stdout
    assert '"http://127.0.0.1:9090"' in shown and "CANARY" not in shown
