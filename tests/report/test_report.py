import csv
import io
import json
import re
import statistics

import pytest
from click.testing import CliRunner
from pytest import approx

from exporter.cli import main
from tests.fleet.fleets import EXPERIMENT, SESSIONS, write_session
from tests.support.rig import Folders

HOSTILE = "=SUM(A1)|<script>\x1b[2J\n[x](http://y)"


def report(root, *flags, **env):
    return CliRunner().invoke(main, ["report", "--state-root", *map(str, (root, *flags))], env=env)


def rows(outcome):
    assert outcome.exit_code == 0, outcome.output
    return list(csv.DictReader(io.StringIO(outcome.stdout)))


@pytest.fixture(scope="module")
def ordinary(tmp_path_factory):
    folders = Folders(tmp_path_factory.mktemp("ordinary"))
    folders.declare(EXPERIMENT)
    for number in range(SESSIONS):
        write_session(folders, number, day=0)
    return lambda *flags, **env: report(folders.root, "--config", folders.config, *flags, **env)


@pytest.fixture
def hostile(rig):
    rig.log("ses_1").start({HOSTILE: "control"}).turn(errors=1)
    rig.log("-ses_2").start({HOSTILE: HOSTILE}).turn(cost=None)
    return lambda *flags: report(rig.root, *flags)


def test_every_format_shows_the_same_comparison(ordinary):
    analysis = json.loads(ordinary("--format", "json").stdout)["experiments"][0]["analysis"]
    comparison, row = analysis["comparisons"][2], rows(ordinary("--format", "csv"))[2]
    assert (row["metric"], row["verdict"]) == ("costUsdPerSession", "higher")
    assert [float(row["intervalLow"]), float(row["intervalHigh"])] == comparison["interval"]
    for form in ("table", "markdown"):
        text = " ".join(ordinary("--format", form).stdout.replace("\\", "").split())
        assert analysis["conclusion"] in text
        assert comparison["text"]["interval"] in text


def test_a_narrow_terminal_loses_no_figure(ordinary):
    def figures(text):
        return sorted(re.findall(r"\S*\d\S*|undecided|higher|withheld", text))

    wide = ordinary(COLUMNS="200").stdout
    assert re.search(r"Cost per session .* higher\n", wide)
    for columns in (80, 45):
        text = ordinary(COLUMNS=str(columns)).stdout
        assert max(map(len, text.splitlines())) <= columns
        assert figures(text) == figures(wide)


def test_the_session_rows_give_the_means_of_the_analysis(ordinary):
    sessions = rows(ordinary("--sessions"))
    assert len(sessions) == 2 * SESSIONS
    arm = json.loads(ordinary("--format", "json").stdout)["experiments"][0]["analysis"]["arms"][1]
    own = [row for row in sessions if row["variant"] == "b"]
    for column, metric in (("costUsd", "costUsdPerSession"), ("custom.score",) * 2):
        assert statistics.fmean(float(row[column] or 0) for row in own) == approx(
            arm["means"][metric]
        )


def test_session_rows_mark_skips_and_sessions_outside_the_window(rig):
    rig.declare("{variants: {a: {}, b: {}}, since: 2026-03-02}")
    rig.log().start({"exp": "a", "skipped": None, "found": "x"}).turn(cost=None)
    lines = report(rig.root, "--config", rig.config, "--sessions", "--format", "json").stdout
    found = [json.loads(line) for line in lines.splitlines()]
    assert [row["analysed"] for row in found] == [False, False, True]
    assert (found[2]["turns"], found[2]["costUsd"]) == (1, None)


def test_names_stay_text_in_the_terminal(hostile):
    text = hostile().stdout
    assert "\x1b" not in text
    assert r"=SUM(A1)|<script>\x1b[2J\n[x]" in text
    assert "not recorded" in text
    assert "(1) control has 1 session. At least 50 are needed. Wait" in text


def test_names_stay_text_in_markdown(hostile):
    text = hostile("--format", "markdown").stdout
    assert r"| =SUM(A1)\|\<script\>\\x1b\[2J\\n\[x\](http\://y) |" in text
    assert "<script>" not in text


@pytest.mark.parametrize("flags", [("--format", "csv"), ("--sessions",)])
def test_names_are_no_formulas_in_csv(hostile, flags):
    for row in rows(hostile(*flags)):
        assert row["experiment"].startswith("'=SUM")
        assert not row.get("sessionId", "").startswith("-")


def test_a_semicolon_starts_no_formula_either(rig):
    rig.log().start({"exp": 'a;=1;"+2;b'})
    assert rows(report(rig.root, "--sessions"))[0]["variant"] == """a;'=1;'"+2;b"""


def test_tool_errors_are_listed_by_tool(hostile):
    (experiment,) = json.loads(hostile("--format", "json").stdout)["experiments"]
    assert [variant["toolErrorsByTool"] for variant in experiment["variants"]] == [
        {},
        {"search": 1},
    ]


@pytest.mark.parametrize(
    "flags", [("--sessions", "--format", "markdown"), ("--prometheus", "http://127.0.0.1")]
)
def test_flags_that_do_not_go_together_are_refused(rig, flags):
    outcome = report(rig.root, *flags)
    assert (outcome.exit_code, flags[0] in outcome.stderr) == (2, True)


def test_a_root_on_the_command_line_wins_over_a_configured_prometheus(rig):
    (rig.config / "exporter.yaml").write_text("prometheus: not-a-url")
    assert report(rig.root, "--config", rig.config).exit_code == 0
