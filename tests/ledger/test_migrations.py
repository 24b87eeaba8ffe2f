"""A migration happens whole or not at all, and gives the file that a first start would."""

import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from exporter.cli import main
from exporter.core.facts import SessionKey
from exporter.ledger import journal, schema
from exporter.ledger.database import Format, Unavailable, connect_to_write, guarded, pack
from tests.ledger.test_formats import FORMATS, LEDGER
from tests.support.process import ENVIRONMENT

KILLED_BEFORE_THE_COMMIT = """
import os, pathlib, signal, sys
from exporter.ledger import database, schema

def step(db):
    db.execute("PRAGMA cache_size = 1")  # so that its pages reach the disk, as a large one's do
    schema.FORMAT.migrations[0](db)
    os.kill(os.getpid(), signal.SIGKILL)

database.connect_to_write(pathlib.Path(sys.argv[1]), schema.FORMAT._replace(migrations=[step]))
"""


@pytest.fixture
def ledger(rig):
    """The path of a ledger of format 1, in its data folder."""
    shutil.copytree(FORMATS / "1", rig.root.parent, dirs_exist_ok=True)
    rig.now = datetime(2027, 1, 4, tzinfo=UTC).timestamp()
    return rig.data / schema.FILE


def contents(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0], list(db.iterdump())


def layout(path):
    """The order of the columns is left out, and so are defaults, which ADD COLUMN demands."""
    columns = """SELECT t.name, c.name, c.type, c."notnull", c.pk
        FROM sqlite_master t, pragma_table_info(t.name) c"""
    indexes = """SELECT t.name, t.sql, c.seqno, c.name
        FROM sqlite_master t, pragma_index_info(t.name) c"""
    with closing(sqlite3.connect(path)) as db:
        queries = columns, indexes, "PRAGMA user_version"
        return {" ".join(map(str, row)) for query in queries for row in db.execute(query)}


def enlarge(ledger):
    """With copies of the deleted session's row, so that the upgrade has many pages to write."""
    columns = "source, agent, stamp, replaying, gone, epoch, state"
    copy = f"""INSERT INTO sessions (id, {columns})
        SELECT ?, {columns} FROM sessions WHERE id = 'ses_deleted'"""
    with closing(sqlite3.connect(ledger)) as db, db:
        db.executemany(copy, [(f"copy_{number}",) for number in range(1000)])


@pytest.mark.parametrize("module", [schema, journal], ids=["ledger", "journal"])
@pytest.mark.parametrize("folder", sorted(FORMATS.iterdir()), ids=lambda folder: folder.name)
def test_a_migrated_file_has_the_layout_of_a_fresh_one(tmp_path, folder, module):
    migrated, fresh = tmp_path / "migrated", tmp_path / "fresh"
    shutil.copy(folder / "data" / module.FILE, migrated)
    for path in (migrated, fresh):
        connect_to_write(path, module.FORMAT).close()
    assert layout(migrated) == layout(fresh)


def test_steps_run_once_and_in_order_and_a_failed_one_is_undone_alone(tmp_path):
    def step(number, then="SELECT 1"):
        return lambda db: [db.execute(sql) for sql in (f"INSERT INTO t VALUES ({number})", then)]

    def upgrade(*steps):
        with guarded(path), closing(connect_to_write(path, Format(table, steps))) as db:
            return [number for (number,) in db.execute("SELECT n FROM t ORDER BY rowid")]

    path, table = tmp_path / "file", "CREATE TABLE t (n);"
    assert upgrade() == []
    with pytest.raises(Unavailable):
        upgrade(step(2), step(3, then="no such statement"), step(4))
    assert upgrade(step(2)) == [2]
    assert upgrade(step(2), step(3), step(4)) == upgrade(step(2), step(3), step(4)) == [2, 3, 4]


def test_the_journal_is_migrated_too_and_keeps_its_enrollments(rig, ledger, monkeypatch):
    statements = "CREATE TABLE later (a)", "ALTER TABLE later ADD COLUMN b"
    steps = [lambda db, sql=sql: db.execute(sql) for sql in statements]
    current = journal.FORMAT
    later = Format(current.schema + "CREATE TABLE later (a, b);", [*current.migrations, *steps])
    monkeypatch.setattr(journal, "FORMAT", later)
    with closing(journal.Journal(rig.data)) as opened:
        assert SessionKey("sdk", "", "ses_enrolled") in opened.without_log()
    assert contents(rig.data / journal.FILE)[0] == later.version


@pytest.mark.slow
def test_a_kill_in_mid_migration_leaves_format_1_whole(rig, ledger):
    enlarge(ledger)
    before = contents(ledger)
    done = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_COMMIT, ledger], env=ENVIRONMENT)
    assert done.returncode == -signal.SIGKILL
    assert ledger.with_name(f"{ledger.name}-wal").stat().st_size > 100_000
    assert contents(ledger) == before
    assert rig.start()("turns_total", ledger=LEDGER) == 4
    assert contents(ledger)[0] == schema.FORMAT.version


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_leaves_format_1_whole_until_there_is_room(ledger, serve):
    def allow_files_of(size, process=0):
        resource.prlimit(process, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    enlarge(ledger)
    before = contents(ledger)
    served = serve(preexec_fn=lambda: allow_files_of(100_000))
    served.logged(r"(?s)upgrading .*trying again")
    assert contents(ledger) == before
    allow_files_of(resource.RLIM_INFINITY, served.process.pid)
    assert served.ready().scrape()("turns_total", ledger=LEDGER) == 4


def test_commands_that_only_read_leave_a_folder_of_format_1_as_it_is(rig, ledger):
    def output(*arguments):
        done = CliRunner().invoke(main, [*map(str, arguments), "--data-dir", str(rig.data)])
        assert done.exit_code == 0, done.output
        return done.stdout

    before = {path: path.read_bytes() for path in rig.data.glob("*.sqlite")}
    assert f'"id":"{LEDGER}-0000000001"' in output("samples")
    report = json.loads(output("report", "--state-root", rig.root, "--format", "json"))
    assert [variant["sessions"] for variant in report["experiments"][0]["variants"]] == [1, 1]
    assert {path: path.read_bytes() for path in before} == before


def hold_back(ledger, session_id, running):
    with closing(sqlite3.connect(ledger)) as db, db:
        (stored,) = db.execute("SELECT state FROM sessions WHERE id = ?", [session_id]).fetchone()
        state = json.loads(stored[4:]) | {"running": running}
        db.execute("UPDATE sessions SET state = ? WHERE id = ?", [pack(state), session_id])


@pytest.mark.parametrize("session_id", ["ses_kept", "ses_deleted", f"{1:032x}"])
@pytest.mark.parametrize(("history", "counted"), [("include", 4), ("exclude", 1)])
def test_what_format_1_held_back_after_a_last_turn_enters_the_results_and_no_counter(
    rig, ledger, session_id, history, counted
):
    hold_back(ledger, session_id, {"toolCalls": 1})
    for _ in range(2):
        scrape = rig.start(history=history, openhands_root=str(rig.root.with_name("conversations")))
        assert scrape("analysis_moment", term="toolCalls") == 4 + 1
        assert scrape("tool_calls_total") == counted


def test_a_deleted_logs_open_turn_is_closed_and_its_next_log_is_traffic(rig, ledger):
    hold_back(ledger, "ses_deleted", {"openTurns": 1})
    before = rig.start()
    assert before("open_turns") == 1 - 1  # the arm's total never had the one that was put in
    rig.live_log("ses_deleted").turn()
    assert rig.settle()("turns_total") == before("turns_total") + 1


def test_a_deleted_sessions_damaged_row_does_not_cost_the_ledger(rig, ledger):
    with closing(sqlite3.connect(ledger)) as db, db:
        db.execute("UPDATE sessions SET state = substr(state, 2) WHERE id = 'ses_deleted'")
    assert rig.start()("turns_total", ledger=LEDGER) == 4
