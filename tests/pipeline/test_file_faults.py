"""Logs that are copied, cut, deleted or unreadable."""

import os
import resource
import shutil
import sys

import pytest

from exporter.sources import files
from tests.support.process import eventually, run


def test_a_root_that_comes_late_vanishes_and_returns_is_counted_once(rig, caplog, tmp_path):
    rig.root.rmdir()
    rig.start()
    assert f"{rig.root} does not exist" in caplog.text
    log = rig.log().start().turn()
    assert rig.settle()("turns_total") == 1
    rig.root.rename(tmp_path / "away")
    assert rig.settle()("turns_total") == 1
    (tmp_path / "away").rename(rig.root)
    log.turn()
    assert (rig.settle()("turns_total"), len(rig.samples())) == (2, 2)


def test_report_names_a_root_that_does_not_exist(tmp_path):
    result = run("report", "--state-root", tmp_path / "nowhere")
    assert (result.returncode, result.stderr) == (2, f"Error: {tmp_path}/nowhere does not exist\n")


def test_report_fails_when_no_log_can_be_read(rig):
    rig.log().path.mkdir(parents=True)
    result = run("report", "--state-root", rig.root)
    assert (result.returncode, result.stdout) == (2, "")
    assert "not a regular file" in result.stderr


def test_a_copy_with_one_more_turn_adds_only_that_turn(rig):
    log = rig.log().start().turn()
    rig.start()
    log.replace(log.path.read_bytes() + b"".join(log.turn_lines()))
    scrape = rig.settle()
    assert (scrape("turns_total"), scrape.dropped()) == (2, {})


def test_a_restored_volume_adds_only_what_is_new(rig, tmp_path):
    logs = [rig.log(f"ses_{number}").start().turn() for number in range(5)]
    rig.start()
    rig.close()
    shutil.copytree(rig.root, tmp_path / "backup")
    shutil.rmtree(rig.root)
    shutil.copytree(tmp_path / "backup", rig.root)
    logs[0].turn()
    assert (rig.start()("turns_total"), len(rig.samples())) == (6, 1)


@pytest.mark.parametrize("while_down", [False, True])
@pytest.mark.parametrize("new_turns", [1, 3, 6])
@pytest.mark.parametrize("kept_lines", [0, 6])
def test_a_truncated_log_that_grows_again_counts_only_new_turns(
    rig, while_down, new_turns, kept_lines
):
    log = rig.log().start().turn().turn().turn()
    rig.start()
    log.path.write_bytes(b"".join(log.path.read_bytes().splitlines(True)[:kept_lines]))
    for _ in range(new_turns):
        log.turn()
    scrape = rig.start() if while_down else rig.settle()
    assert (scrape("turns_total"), scrape("sessions_total")) == (3 + new_turns, 1)
    assert scrape.dropped() == {"rewritten_log": 1}


def test_a_log_that_is_slowly_copied_back_over_itself_counts_nothing_twice(rig):
    log = rig.log().start().turn().turn()
    rig.start()
    lines = log.path.read_bytes().splitlines(True)
    log.path.write_bytes(b"")
    for line in lines:
        log.append(line)
        assert rig.start()("turns_total") == 2
    log.turn()
    assert rig.settle()("turns_total") == 3


def test_a_clock_set_back_loses_nothing_while_the_log_only_grows(rig):
    log = rig.log().start().turn()
    rig.start()
    log.index = 0
    log.turn()
    assert rig.settle()("turns_total") == 2


def test_a_reused_inode_and_identical_logs_are_each_counted_in_full(rig):
    log = rig.log("ses_a").start().turn()
    rig.start()
    content = log.path.read_bytes().replace(b"ses_a", b"ses_x")  # or it would be the same session
    log.path.write_bytes(content)
    log.path.parent.rename(log.path.parent.with_name("ses_b"))
    rig.log("ses_c").append(content)
    assert rig.settle()("turns_total") == 3


def test_totals_outlive_deleted_sessions_and_a_log_that_returns_is_not_counted_again(rig):
    log = rig.log().start().turn()
    rig.start()
    content = log.path.read_bytes()
    shutil.rmtree(log.path.parent)
    scrape = rig.settle()
    assert (scrape("turns_total"), scrape("ab_exporter_sessions")) == (1, 0)
    rig.settle(seconds=364 * 86_400)
    log.append(content)
    assert rig.start()("turns_total") == 1


def link_to_log(log, outside):
    log.path.symlink_to(outside.path)


def link_to_folder(log, outside):
    log.path.parent.rmdir()
    log.path.parent.symlink_to(outside.path.parent)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda log, _: os.mkfifo(log.path),
        lambda log, _: log.path.mkdir(),
        link_to_log,
        link_to_folder,
    ],
    ids=["fifo", "folder", "link", "linked folder"],
)
def test_what_is_not_a_plain_file_is_skipped_counted_and_retried(rig, spoil):
    rig.log("ses_good").start().turn()
    log = rig.log()
    log.path.parent.mkdir()
    spoil(log, rig.log(agent="../outside").start().turn())
    rig.start()
    scrape = rig.settle()
    assert (scrape("turns_total"), scrape.dropped()) == (1, {"unreadable": 1})
    assert scrape("ab_exporter_unreadable_sessions") == 1
    log.path.parent.rename(rig.root.parent / "spoilt")
    log.start().turn()
    rig.settle()
    scrape = rig.settle()
    assert (scrape("analysis_sessions"), scrape("ab_exporter_unreadable_sessions")) == (2, 0)


@pytest.mark.parametrize("link", ["sessions", "agent", "agent/sessions"])
def test_no_link_leads_out_of_the_root(rig, link):
    outside = rig.log(agent="../outside").start().turn().path.parents[1]
    (rig.root / link).parent.mkdir(exist_ok=True)
    (rig.root / link).symlink_to(outside if link.endswith("sessions") else outside.parent)
    scrape = rig.start()
    assert (scrape("turns_total"), scrape.dropped()) == (None, {"unreadable": 1})


def test_history_that_was_unreadable_is_still_history_once_it_can_be_read(rig, caplog, monkeypatch):
    def refuse(folder, name):  # root can read anything, so chmod would not do
        raise PermissionError(13, "Permission denied", name)

    rig.log().start().turn()
    with monkeypatch.context() as patch:
        patch.setattr(files, "open_file", refuse)
        assert rig.start().dropped() == {"unreadable": 1}
    assert f"run as UID {os.getuid()}" in caplog.text
    assert (rig.settle()("turns_total"), rig.samples()) == (1, [])


def test_a_session_deleted_while_its_agents_folder_was_unreadable_leaves_the_listing(rig):
    folder = rig.log().start().turn().path.parents[1]
    rig.start(allow_anonymous=True)
    folder.symlink_to(folder.rename(rig.root.parent / "away"))
    assert rig.settle()("ab_exporter_unreadable_sessions") == 1
    folder.unlink()
    folder.mkdir()
    assert rig.settle(seconds=60)("ab_exporter_unreadable_sessions") == 0
    assert rig.client().get("/v1/abs").json["sessions"] == []


def test_after_the_clock_is_set_back_a_new_session_is_still_among_the_recent(rig, monkeypatch):
    monkeypatch.setattr("exporter.sources.sweep.MAX_RECENT", 1)
    os.utime(rig.log("ses_old").start().path, (rig.now - 10,) * 2)
    rig.start()
    rig.settle(seconds=-3000)
    rig.log("ses_new").start()
    rig.settle()
    assert [key.id for key in rig.loop._sweep.recent(rig.now)] == ["ses_new"]


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS refuses such a name")
def test_a_folder_whose_name_is_not_text_is_skipped(rig):
    rig.log().start().turn()
    os.mkdir(bytes(rig.root / "sessions") + b"/\xff")
    scrape = rig.start()
    assert (scrape("turns_total"), scrape.dropped()) == (1, {"unreadable": 1})


def test_without_notifications_the_sweep_reaches_every_idle_session(rig):
    logs = [rig.log(f"ses_{number}").start().idle() for number in range(2500)]
    rig.start()
    for log in logs[::100]:
        log.turn()
    assert [rig.settle()("turns_total") for _ in range(3)][-1] == 25


def test_when_the_watch_limit_is_hit_the_sweep_carries_on(rig, monkeypatch):
    def fail(*_, **__):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr("exporter.sources.notifier.watch", fail)
    log = rig.log().start()
    rig.start(notifications=True)
    eventually(lambda: rig.scrape().errors() == {"watch": 1})
    log.turn()
    assert rig.settle()("turns_total") == 1


@pytest.mark.slow
def test_5000_sessions_need_no_more_than_128_descriptors(rig, serve):
    logs = [rig.log(f"ses_{number}").start().turn() for number in range(5000)]
    served = serve(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    served.shows("turns_total", 5000)
    for log in logs[::10]:
        log.turn()
    assert served.shows("turns_total", 5500).dropped() == {}


def test_other_sessions_stay_fresh_while_a_long_log_is_read(rig):
    long, short = rig.log("ses_long").start({"exp": "a"}), rig.log().start({"exp": "b"})
    rig.start()
    long.append(long.line("message.appended", {"text": "x" * 10_000}) * 4000).turn()
    assert rig.step()("ab_exporter_backlog_sessions") == 1
    short.turn()
    scrape = rig.step()
    assert (scrape("turns_total", variant="a"), scrape("turns_total", variant="b")) == (0, 1)
    assert scrape("ab_exporter_lag_seconds") == 1
    assert rig.settle()("turns_total", variant="a") == 1
