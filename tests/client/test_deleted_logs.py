"""What a Recorder session is served is what is counted, whatever becomes of its log."""

import os
import shutil
from itertools import count

import pytest

from exporter import Recorder
from exporter.client.arm_memory import FOLDER

SPLIT = "variants: {{a: {{}}, b: {{instructions: Be brief.}}}}\nsplit: {{by: always, variant: {}}}"


def trim_to_last_turn(log):
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[-2:]))


LOSSES = {
    "file": lambda log: log.unlink(),
    "folder": lambda log: shutil.rmtree(log.parent),
    "all sessions": lambda log: shutil.rmtree(log.parent.parent),
    "emptied": lambda log: os.truncate(log, 0),
    "trimmed": trim_to_last_turn,
}


@pytest.fixture
def reopen(rig):
    """Opens the session as a new process would. It gets `b` at first; a new draw would give `a`."""
    clock = count(1_800_000_000).__next__

    def open_session():
        session = Recorder(rig.root, rig.config, clock=clock).session("ses_1")
        rig.declare(SPLIT.format("a"))
        return session

    rig.declare(SPLIT.format("b"))
    return open_session


def take_turn(session):
    with session.turn():
        pass
    return session


def turns(scrape):
    return {key: scrape("turns_total", variant=key) for key in "ab"}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_reopened_session_is_served_the_arm_that_the_sidecar_remembers(rig, reopen, loss):
    take_turn(reopen())
    rig.start()
    LOSSES[loss](rig.log().path)
    rig.settle()
    session = take_turn(reopen())
    assert (session.abs, session.instructions) == ({"exp": "b"}, "Be brief.")
    assert turns(rig.settle()) == {"a": 0, "b": 2}


@pytest.mark.parametrize("was_seen", [True, False])
def test_a_held_session_names_its_arms_again_in_its_new_log(rig, reopen, was_seen):
    held = take_turn(reopen())
    if was_seen:
        rig.start()
    shutil.rmtree(rig.root)
    take_turn(held)
    assert take_turn(reopen()).instructions == "Be brief."
    scrape = rig.start()
    assert (turns(scrape), scrape("sessions_total")) == ({"a": 0, "b": 2 + was_seen}, 1)


def test_a_skipped_session_stays_skipped(rig, reopen):
    rig.declare("variants: {a: {}, b: {}}\nsplit: {by: none}")
    reopen()
    rig.log().path.unlink()
    assert reopen().abs == {"exp": None}


def test_a_log_that_another_program_began_is_remembered_once_it_is_opened(rig, reopen):
    rig.log().start({"exp": "b"}).turn()
    reopen()
    rig.log().path.unlink()
    assert reopen().abs == {"exp": "b"}


def test_a_torn_memory_is_mended_from_the_log_and_never_names_the_session(rig, reopen):
    reopen()
    (file,) = (rig.root / FOLDER).iterdir()
    os.truncate(file, file.stat().st_size - 3)
    reopen()
    rig.log().path.unlink()
    assert reopen().abs == {"exp": "b"}
    assert file.read_text().count('{"exp":"b"}') == 1
    assert "ses_1" not in file.read_text()


def test_a_memory_that_cannot_be_kept_costs_only_a_warning(rig, reopen, caplog):
    (rig.root / FOLDER).touch()
    assert take_turn(reopen()).abs == {"exp": "b"}
    assert FOLDER in caplog.text


def test_reopening_reads_only_the_start_of_a_log(rig, reopen):
    reopen()
    os.truncate(rig.log().path, 4 << 20)
    rig.log().append(b"\n").start({"far": "a"})
    assert reopen().abs == {"exp": "b"}
