"""Files that are half written, late, lost, replaced, unreadable or untouched."""

import errno
import os
import random
import shutil
from datetime import datetime

import pytest
from msgspec import json

from exporter.sources import files
from exporter.sources.openhands.reading import Cursor
from exporter.sources.openhands.translate import Memory
from exporter.sources.openhands.usage import mark
from tests.sources.openhands.conversation import Conversation


def cut_short(file):
    """Gives a function that completes it in place."""
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) // 2])
    return lambda: file.write_bytes(whole)


def hold_back(file):
    whole = file.read_bytes()
    file.unlink()
    return lambda: file.write_bytes(whole)


def totals(scrape):
    return scrape("turns_total"), scrape("tool_calls_total"), scrape("input_tokens_total")


@pytest.fixture
def opened(monkeypatch):
    names, open_file = [], files.open_file
    monkeypatch.setattr(files, "open_file", lambda at, n: names.append(n) or open_file(at, n))
    return names


def test_an_event_is_read_once_and_an_idle_conversation_not_at_all(rig, opened):
    conversation = rig.conversation().run()
    rig.start()
    conversation.run()
    rig.settle()
    rig.start()
    assert [n for n in opened if n.startswith("event-")] == [f.name for f in conversation.files]
    opened.clear()
    (conversation.path / "owner_lease.json").write_text("renewed")
    assert (totals(rig.settle()), opened) == ((2, 2, 200), [])


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("spoil", [cut_short, hold_back])
@pytest.mark.parametrize("name", ["meta.json", "base_state.json", "*/*-00001-*", "*/*-00007-*"])
def test_a_file_that_is_on_its_way_is_waited_for(rig, is_live, spoil, name):
    if is_live:
        rig.go_live()
    (file,) = rig.conversation().run().run().path.glob(name)
    mend = spoil(file)
    rig.start()
    mend()
    rig.settle()  # the history comes first
    scrape = rig.settle()
    assert totals(scrape) == (2, 2, 200)
    assert scrape.dropped().keys() <= (set() if is_live else {"unreadable"})


@pytest.mark.parametrize(("spoil", "why"), [(cut_short, "bad_file"), (hold_back, "missing_file")])
def test_an_event_that_never_comes_is_reported_and_passed_over(rig, spoil, why):
    rig.go_live()
    spoil(rig.conversation().run().run().files[1])
    assert totals(rig.settle()) == (0, 0, 0)
    scrape = rig.lose_patience().settle()
    assert (totals(scrape), scrape.dropped()) == ((2, 1, 200), {why: 1})


def test_a_last_event_that_stays_cut_short_is_reported_once_and_holds_nothing_back(rig):
    conversation = rig.conversation().run().event("MessageEvent")
    cut_short(conversation.files[-1])
    assert totals(rig.lose_patience().start()) == (1, 1, 100)
    conversation.run()
    scrape = rig.settle()
    assert (totals(scrape), scrape.dropped()) == ((2, 2, 200), {"bad_file": 1})


@pytest.mark.parametrize("seed", range(4))
def test_files_that_arrive_in_any_order_between_restarts_give_the_same_totals(rig, tmp_path, seed):
    origin, chance = tmp_path / "origin", random.Random(seed)
    source = Conversation(origin).tag().run().stop_hook(blocked=True).run()
    source.fork(2, keep_usage=True).tag().run()
    source.run("paused")
    arriving = sorted(origin.rglob("*.json"))
    chance.shuffle(arriving)
    rig.start()
    for file in arriving:
        target = rig.root / file.relative_to(origin)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
        rig.start() if chance.random() < 0.15 else rig.settle()
    assert totals(rig.settle()) == (3, 4, 400)


def test_a_cursor_stored_in_format_1_keeps_its_meaning():
    stored = b"""[1, 2, 3, 4, true, false, 5, [6], ["sent back", "2026-03-01T00:00:00", 7, 8,
        "2026-03-02T00:00:00", 9, [10], [1, 2, 3, 4, 5], [0, 0, 0, 0, 1]]]"""
    assert json.decode(stored, type=Cursor) == Cursor(
        position=1,
        last=2,
        former=3,
        former_response=4,
        is_assigned=True,
        is_past_copies=False,
        last_copied=5,
        told=[6],
        memory=Memory(
            turn="sent back",
            since=datetime(2026, 3, 1),
            elapsed=7,
            doubtful=8,
            latest=datetime(2026, 3, 2),
            response=9,
            unbilled=[10],
            counted=(1, 2, 3, 4, 5),
            inherited=(0, 0, 0, 0, 1),
        ),
    )
    assert mark("123456789") == 0xCBF43926


def test_a_conversation_that_is_deleted_and_put_back_counts_once(rig, tmp_path):
    conversation = rig.conversation().run().run()
    rig.start()
    backup = shutil.copytree(conversation.path, tmp_path / "backup")
    shutil.rmtree(conversation.path / "events")
    assert totals(rig.settle()) == (2, 2, 200)
    shutil.copytree(backup, conversation.path, dirs_exist_ok=True)
    conversation.wait(-60).run()  # new, though its times are earlier than those counted
    assert totals(rig.settle()) == (3, 3, 300)


def test_after_a_restore_of_an_older_copy_new_work_counts(rig):
    conversation = rig.conversation().run().run()
    rig.start()
    for _ in range(4):
        conversation.files.pop().unlink()
    for entries in conversation.meters["default"]:
        entries.pop()
    conversation.call("title")
    conversation.run(meter="second")
    scrape = rig.settle()
    assert (totals(scrape), scrape.dropped()) == ((3, 3, 400), {"rewritten_log": 1})


@pytest.mark.parametrize("replace", [os.mkfifo, os.mkdir, lambda f: f.symlink_to("../meta.json")])
def test_an_event_that_is_no_plain_file_is_passed_over(rig, replace):
    file = rig.conversation().run().files[2]
    file.unlink()
    replace(file)
    scrape = rig.start()
    assert (totals(scrape), scrape.dropped()) == ((1, 1, 100), {"bad_file": 1})


def test_a_folder_of_the_plain_sdk_is_explained_once_it_stays_so(rig, caplog):
    rig.go_live()
    Conversation(rig.root).event("MessageEvent").save()
    assert rig.settle().dropped() == {}
    assert rig.lose_patience().settle().dropped() == {"unreadable": 1}
    assert "plain SDK" in caplog.text


def test_files_of_another_user_give_one_message_and_stay_history(rig, monkeypatch, caplog):
    def refuse(_, name):
        raise PermissionError(errno.EACCES, "Permission denied", name)

    for number in range(3):
        rig.conversation(number).run()
    with monkeypatch.context() as patch:
        patch.setattr(files, "open_file", refuse)
        rig.start()
        rig.settle(120)
    assert caplog.text.count(f"run as UID {os.getuid()}") == 1
    assert (rig.start()("turns_total"), rig.samples()) == (3, [])


def test_a_root_that_is_a_level_off_says_what_it_should_hold(rig, caplog):
    Conversation(rig.root / "conversations").tag().run()
    rig.start()
    assert "--openhands-root must hold" in caplog.text


def test_a_wrong_root_is_not_listed_again_for_each_of_its_folders(rig, monkeypatch):
    for number in range(50):
        (rig.root / f"project_{number}").mkdir()
    os.utime(rig.root, (0, 0))
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    rig.start()
    assert rig.health.unreadable_sessions == 50
    assert listed.count(str(rig.root)) < 20


@pytest.mark.parametrize(("name", "conversations"), [("npm-cache", 0), ("uv-cache", 1)])
def test_an_agents_cache_in_the_root_is_ignored(rig, name, conversations):
    (rig.root / name / "_cacache").mkdir(parents=True)
    for number in range(conversations):
        rig.conversation(number).run()
    assert rig.start().dropped() == {}
    assert rig.health.unreadable_sessions == 0
