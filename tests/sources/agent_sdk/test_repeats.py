"""An event counts once, however often it turns up, and no real event is taken for a repeat."""

import json
import shutil
from datetime import timedelta

import pytest
from msgspec import Raw

from exporter.core.facts import SessionKey, TurnEnded
from exporter.core.plan import Plan
from exporter.core.problems import Problems
from exporter.sources.agent_sdk.source import AgentSdk
from exporter.sources.prices import Prices
from exporter.sources.source import END
from tests.support.logs import START, compact

RULES = """
variants: {a: {}, b: {}}
derive:
  results: {event: action.result}
  deltas: {event: message.appended}
"""


def edited(text, change):
    return b"".join(compact(change(json.loads(line))) for line in text.splitlines())


def without(*keys):
    return lambda event: {key: value for key, value in event.items() if key not in keys}


def counted(scrape):
    return scrape("turns_total"), scrape("tool_calls_total")


def with_turns(log, turns):
    log.start()
    for _ in range(turns):
        log.turn()
    return log


def replayed(rig):
    (data := rig.data.with_name("afresh")).mkdir()
    return rig.start(data_dir=str(data))


@pytest.mark.parametrize("missing", ["nothing", "index", "turnId"])
def test_a_last_line_written_again_counts_once(rig, missing):
    log = with_turns(rig.log(), 2)
    log.replace(edited(log.path.read_bytes(), without(missing)))
    rig.start()
    log.append(log.path.read_bytes().splitlines(True)[-1] * 2)
    assert counted(rig.settle()) == counted(replayed(rig)) == (2, 2)


@pytest.mark.parametrize("turns", [1, 500])
@pytest.mark.parametrize("missing", ["nothing", "index", "turnId"])
def test_a_log_appended_to_itself_counts_once_and_goes_on(rig, missing, turns):
    log = with_turns(rig.log(), turns)
    log.replace(content := edited(log.path.read_bytes(), without(missing)))
    rig.start()
    log.append(content[: len(content) // 2])
    rig.settle()
    log.append(content[len(content) // 2 :]).turn()
    assert counted(rig.start()) == counted(replayed(rig)) == (turns + 1, turns + 1)


def test_rules_count_a_repeat_once_both_live_and_in_a_recount(rig):
    log = with_turns(rig.log(), 3)
    log.append(log.path.read_bytes()).turn()
    rig.start()
    rig.declare(RULES)
    rig.reload()
    assert rig.settle()("custom_total") == 8
    log.append(log.path.read_bytes())
    assert rig.settle()("custom_total") == replayed(rig)("custom_total") == 8


def test_a_rule_counts_the_deltas_of_a_running_turn_once_across_a_rewrite(rig):
    rig.declare(RULES)
    log = rig.log().start()
    started, delta, *rest = log.turn_lines()
    log.append(started, delta)
    rig.start()
    log.replace(started + delta + b"".join(rest))
    assert rig.settle()("custom_total") == 2


@pytest.mark.parametrize("renumbered", [0, 1])
def test_a_new_event_before_the_old_ones_brings_none_of_them_back(rig, renumbered):
    log = with_turns(rig.log(), 10)
    rig.start()
    old = edited(log.path.read_bytes(), lambda e: e | {"index": e["index"] + renumbered})
    log.replace(log.line("session.compacted") + old)
    assert counted(rig.settle()) == (10, 10)
    log.turn()
    assert counted(rig.settle()) == counted(replayed(rig)) == (11, 11)


@pytest.mark.parametrize("turns_after", [0, 1])
@pytest.mark.parametrize("is_kept", [False, True])
def test_a_stamp_a_year_ahead_costs_a_restored_log_nothing(rig, is_kept, turns_after):
    log = with_turns(rig.log(), 2)
    ahead = compact(log.event("session.waiting") | {"at": (START + timedelta(365)).isoformat()})
    log.append(ahead)
    for _ in range(turns_after):
        log.turn()
    rig.start()
    content = log.path.read_bytes()
    log.replace(content.replace(b"\n", b"\r\n") if is_kept else content.replace(ahead, b""))
    for _ in range(20):
        log.turn()
    assert rig.settle()("turns_total") == 22 + turns_after


@pytest.mark.parametrize("missing", ["nothing", "index"])
@pytest.mark.parametrize("one_second", [False, True])
def test_compaction_loses_nothing_and_repeats_nothing(rig, missing, one_second):
    def written(text):
        stamp = {"at": "2026-03-01T00:00:00Z"} if one_second else {}
        return edited(text, lambda event: without(missing)(event) | stamp)

    log = with_turns(rig.log(), 5)
    log.replace(written(log.path.read_bytes()))
    rig.start()
    for turns in (6, 7):
        kept = log.path.read_bytes().splitlines(True)[-6:]
        log.replace(b"".join(kept) + written(b"".join(log.turn_lines())))
        assert counted(rig.settle()) == (turns, turns)


HAND_WRITTEN = {
    "no index": without("index"),
    "no index or turnId": without("index", "turnId"),
    "no index or time": without("index", "at"),
    "the index restarts": lambda event: event | {"index": (event["index"] - 2) % 5},
    "the index restarts, with no turnId": lambda event: (
        without("turnId")(event) | {"index": (event["index"] - 2) % 5}
    ),
    "the index is always 0": lambda event: event | {"index": 0},
    "the index is always 1": lambda event: event | {"index": 1},
    "the index numbers the turns": lambda event: event | {"index": (event["index"] + 3) // 5},
    "another sessionId": lambda event: event | {"sessionId": "../other"},
}


@pytest.mark.parametrize("style", HAND_WRITTEN)
def test_identical_real_events_within_one_second_all_count(rig, style):
    log = rig.log()
    rig.start()
    for text in (log.opening(), *(b"".join(log.turn_lines(tools=2)) for _ in range(3))):
        log.append(edited(text, lambda e: HAND_WRITTEN[style](e | {"at": "2026-03-01T00:00:00Z"})))
        rig.settle()
    assert counted(rig.settle()) == counted(replayed(rig)) == (3, 6)


def read(rig, cursor=b"null"):
    source = AgentSdk(str(rig.root), 1 << 20, ("ab.assigned", "experiment", "variant"), Prices({}))
    key, rules = SessionKey("sdk", "", "ses_1"), Plan().rules_among(())
    return source.read(key, Raw(cursor), rules, END, END, Problems())


@pytest.mark.parametrize(
    "bookmark, is_rereading", [("9999,10,1,false", "false"), ("0,0,0,false", "true")]
)
def test_a_cursor_of_the_first_release_knows_what_a_rewritten_log_repeats(
    rig, bookmark, is_rereading
):
    with_turns(rig.log(), 3)
    cursor = f'[[{bookmark}],["2026-03-01T00:00:09Z",9,{is_rereading},{{}}]]'
    assert [type(fact) for fact in read(rig, cursor.encode()).facts].count(TurnEnded) == 1


def test_the_cursor_does_not_grow_with_the_log(rig):
    log = rig.log().start()
    for _ in range(200):
        log.index += 86_400
        log.turn()
    assert len(read(rig).cursor) < 500


def fork_of(rig, parent):
    fork = rig.log("ses_fork")
    shutil.copytree(parent.path.parent, fork.path.parent)
    fork.index, fork.turns = parent.index, parent.turns
    return fork


def test_a_fork_counts_its_own_turns_in_its_parents_arm_once_it_has_any(rig):
    parent = with_turns(rig.log(), 3)
    rig.start()
    fork = fork_of(rig, parent)
    scrape = rig.settle()
    assert (scrape("sessions_total"), counted(scrape)) == (1, (3, 3))
    fork.turn()
    parent.turn()
    for scrape in (rig.start(), replayed(rig)):
        assert (scrape("sessions_total", variant="a"), counted(scrape)) == (2, (5, 5))


def test_a_forks_own_assignment_stands(rig):
    fork_of(rig, with_turns(rig.log(), 3)).start({"exp": "b"}).turn()
    scrape = rig.start()
    assert [scrape("turns_total", variant=variant) for variant in "ab"] == [3, 1]
    assert (scrape("sessions_total"), scrape.dropped()) == (2, {})


def test_a_fork_is_recounted_alike_once_its_parent_is_gone(rig):
    parent = with_turns(rig.log(), 3)
    fork_of(rig, parent).turn()
    shutil.rmtree(parent.path.parent)
    rig.start()
    rig.declare(RULES)
    rig.reload()
    scrape = rig.settle()
    assert (scrape("turns_total"), scrape("custom_total")) == (1, 2)


def test_a_copy_of_a_fork_whose_parent_is_gone_adds_nothing(rig):
    parent = with_turns(rig.log(), 3)
    folder = fork_of(rig, parent).turn().path.parent
    shutil.rmtree(parent.path.parent)
    shutil.copytree(folder, folder.with_name("backup"))
    assert counted(rig.start()) == (1, 1)


def test_a_copy_that_goes_on_under_its_parents_id_counts_from_where_they_part(rig):
    parent = with_turns(rig.log(), 3)
    fork = fork_of(rig, parent)
    fork.id, fork.index = parent.id, 100
    fork.turn()
    assert counted(rig.start()) == (4, 4)


def test_a_renamed_folder_counts_whole(rig):
    folder = with_turns(rig.log(), 3).path.parent
    folder.rename(folder.with_name("renamed"))
    assert counted(rig.start()) == (3, 3)


def test_logs_that_share_one_session_id_each_count(rig):
    with_turns(rig.log(), 2)
    other = rig.log("ses_2", start=START + timedelta(hours=1))
    other.id = "ses_1"
    with_turns(other, 2)
    assert counted(rig.start()) == (4, 4)
