"""The same session under two agents' names, and two agents with the same session id."""

import shutil
from collections import Counter

import pytest

from exporter.pipeline.once import fold_once
from tests.support.logs import Log


def counted(snapshot):
    """The sessions and the turns of each agent, as the results have them."""
    totals = {}
    for key, arm in snapshot.arms.items():
        totals.setdefault(key.agent, Counter()).update(arm.folded)
    return {agent: (n["sessions"], n["turns"]) for agent, n in totals.items() if n["sessions"]}


def reported(rig):
    return counted(fold_once(rig.sidecar.config))


def copy(folder, to):
    """With new modification times, so that only its bytes show it to be a copy."""
    return shutil.copytree(folder, to, copy_function=shutil.copy)


@pytest.mark.parametrize("agent", ["", "weather"])
@pytest.mark.parametrize("when", ["before the first start", "while down", "while up"])
def test_a_backup_in_the_root_adds_nothing(rig, tmp_path, agent, when):
    logs = [rig.log(f"ses_{number}", agent=agent).start().turn() for number in range(3)]
    backup = copy(rig.root / agent, tmp_path / "backup")
    logs[0].turn()
    if when != "before the first start":
        rig.start()
    copy(backup, rig.root / "restore")
    scrape = rig.settle() if when == "while up" else rig.start()
    assert counted(rig.snapshot) == reported(rig) == {agent: (3, 4)}
    assert (scrape("turns_total"), rig.samples()) == (4, [])
    logs[1].turn()
    assert (rig.start()("turns_total"), len(rig.samples())) == (5, 1)


def test_a_backup_of_deleted_sessions_adds_only_what_was_never_read(rig, tmp_path):
    older, _, longer = logs = [rig.log(f"ses_{number}").start().turn() for number in range(3)]
    kept = older.path.read_bytes()
    older.turn()
    rig.start()
    longer.turn()
    older.path.write_bytes(kept)
    copy(rig.root, tmp_path / "backup")
    for log in logs:
        shutil.rmtree(log.path.parent)
    copy(tmp_path / "backup", rig.root / "restore")
    scrape = rig.start()
    assert (scrape("sessions_total"), scrape("turns_total")) == (3, 5)
    assert counted(rig.snapshot) == {"": (2, 3), "restore": (1, 2)}


def test_a_root_that_was_a_level_too_high_is_corrected(rig, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    rig.declare("variants: {a: {}, b: {}}\nsplit: {by: always, variant: a}")
    log = Log(rig.root, "ses_1", "state").start().turn()
    rig.start()
    rig.client("secret").post("/v1/enrollments", json={"sessionId": "ses_2", "agent": "state"})
    enrolled = Log(rig.root, "ses_2", "state").start({}).turn()
    before = rig.settle()
    scrape = rig.start(state_root=str(rig.root / "state"))
    assert counted(rig.snapshot) == {"": (2, 2)}
    assert scrape("turns_total") == before("turns_total", agent="state") == 2
    log.turn()
    enrolled.turn()
    assert rig.start()("turns_total") == 4
    assert counted(rig.snapshot) == reported(rig) == {"": (2, 4)}


def test_an_outcome_needs_no_agent_to_tell_a_session_from_its_copy(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("AB_EXPORTER_TOKEN", "secret")
    rig.log().start().turn()
    copy(copy(rig.root, tmp_path / "backup"), rig.root / "restore")
    rig.start()
    outcomes = [{"sessionId": "ses_1", "name": "rating", "value": 4}]
    assert rig.client("secret").post("/v1/outcomes", json={"outcomes": outcomes}).status_code == 200
    assert rig.settle()("outcome_sum") == 4


@pytest.mark.parametrize("is_live", [False, True])
def test_two_agents_with_the_same_id_both_count_even_if_they_begin_alike(rig, is_live):
    logs = [rig.log("ses_1", agent=agent) for agent in ("mail", "weather")]
    if is_live:
        rig.start()
    for write in (Log.start, lambda log: log.turn(cost=logs.index(log) + 1)):
        for log in logs:
            write(log)
        if is_live:
            rig.settle()
    assert rig.start()("cost_usd_total") == 3
    assert counted(rig.snapshot) == reported(rig) == {"mail": (1, 1), "weather": (1, 1)}


@pytest.mark.parametrize("is_running", [False, True])
def test_a_renamed_folder_is_the_session_that_it_was(rig, is_running):
    log = rig.log().start().turn()
    rig.start()
    read = rig.settle if is_running else rig.start
    folder = log.path.parent
    renamed = folder.rename(folder.with_name("ses_1.old"))
    assert (read()("turns_total"), counted(rig.snapshot)) == (1, {"": (1, 1)})
    renamed.rename(folder)
    assert read()("turns_total") == 1
    log.turn()
    folder.rename(renamed)
    assert (read()("turns_total"), counted(rig.snapshot)) == (2, {"": (1, 2)})


def test_a_backup_stays_a_copy_once_the_original_is_forgotten(rig, tmp_path):
    log = rig.log().start().turn()
    rig.start(session_retention_days=1)
    copy(copy(rig.root, tmp_path / "backup"), rig.root / "restore")
    rig.settle()
    shutil.rmtree(log.path.parent)
    rig.settle()
    rig.settle(2 * 86_400)
    rig.declare("variants: {a: {}, b: {}}\nderive: {ends: {event: turn.completed}}")
    assert (rig.start()("turns_total"), counted(rig.snapshot)) == (1, {"": (1, 1)})
