"""Lines as writers, editors and failing disks leave them."""

import json
import tracemalloc

import pytest

from exporter.sources.agent_sdk import deltas
from exporter.sources.agent_sdk.lines import BLOCK
from tests.support.logs import USAGE, compact


def totals(scrape):
    names = ("turns", "tool_calls", "input_tokens", "wall_time_seconds")
    return [scrape(f"{name}_total") for name in names]


ONE_TURN = [1, 1, 100, 3]


def test_half_a_line_cut_inside_a_character_counts_once_whole_even_after_a_restart(rig):
    log = rig.log().start()
    log.append(*log.turn_lines()[:-1])
    end = log.line("turn.completed", {"result": "天気"}, "turn_1")
    cut = end.index("天".encode()) + 1
    log.append(end[:cut])
    assert rig.start()("turns_total") == 0
    log.append(end[cut:])
    scrape = rig.start()
    assert (scrape("turns_total"), scrape.dropped(), len(rig.samples())) == (1, {}, 1)


def test_a_whole_last_event_with_no_newline_counts_once(rig):
    log = rig.log().start()
    log.append(b"".join(log.turn_lines()).rstrip())
    assert totals(rig.start()) == ONE_TURN
    log.append(b"\n")
    assert totals(rig.settle()) == ONE_TURN
    log.turn()
    scrape = rig.settle()
    assert (scrape("turns_total"), scrape.dropped()) == (2, {})


def test_half_a_line_that_ends_in_an_imitation_of_an_event_waits(rig):
    log = rig.log().start()
    line = log.line("action.result", {"output": log.event("turn.completed")})
    log.append(line[:-3])
    assert rig.start()("turns_total") == 0


def reformatted(change):
    return lambda text: b"".join(change(json.loads(line)) for line in text.splitlines())


FORMS = {
    "spaces": reformatted(lambda event: json.dumps(event).encode() + b"\n"),
    "key order": reformatted(lambda event: compact(dict(reversed(event.items())))),
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "blank lines": lambda text: text.replace(b"\n", b"\n\n \t\n"),
    "BOM": lambda text: b"\xef\xbb\xbf" + text,
    "U+2028": lambda text: text.replace(b"CANARY", "a\u2028b\x85c".encode()),
    "escaped type": lambda text: text.replace(b"turn.completed", rb"turn\u002ecompleted"),
    "invalid UTF-8": lambda text: text.replace(b"search", b"\xff").replace(b"CANARY", b"\xc3"),
    "no newlines between": lambda text: text.replace(b"\n", b"") + b"\n",
    "at with an offset": lambda text: text.replace(b"T00:00:05.000Z", b"T02:00:05.000+02:00"),
    "at without fractions": lambda text: text.replace(b".000Z", b"Z"),
    "at without a zone": lambda text: text.replace(b"05.000Z", b"05.000"),
    "lone surrogates": lambda text: text.replace(b"CANARY", rb"\\\ud83d \udc00 \\ud83d"),
    "12.0": lambda text: text.replace(b'"inputTokens":100', b'"inputTokens":100.0'),
    "null data": lambda text: text.replace(b'"data":{}', b'"data":null'),
}


@pytest.mark.parametrize("form", FORMS)
def test_another_form_of_a_log_gives_the_same_totals(rig, form):
    log = rig.log()
    clean = log.opening() + b"".join(log.turn_lines())
    assert FORMS[form](clean) != clean
    log.append(FORMS[form](clean))
    scrape = rig.start()
    assert (totals(scrape), scrape.dropped()) == (ONE_TURN, {})


def test_a_lone_surrogate_in_a_name_leaves_the_scrape_working(rig):
    log = rig.log()
    log.append(log.opening({"exp": "half NAME"}).replace(b"NAME", rb"\ud83d \ud83d\ude00")).turn()
    assert rig.start()("turns_total", variant="half \ufffd 😀") == 1


GARBAGE = {
    "text": b"CANARY is not JSON",
    "bytes": bytes(range(11, 256)),
    "array": b"[1, 2]",
    "string": b'"turn.completed"',
    "no type": b'{"data": {}}',
    "type is a number": b'{"type": 5}',
    "deep arrays": b"[" * 100_000,
    "deep output": b'{"type":"x","data":{"o":' + b"[" * 1_000_000 + b"]" * 1_000_000 + b"}}",
    "deep objects": b'{"a":' * 100_000 + b"1" + b"}" * 100_000,
    "half a delta": b'{"index":9,"type":"message.appended","data":{"delta":"CANARY',
}


@pytest.mark.parametrize("kind", GARBAGE)
def test_garbage_is_dropped_and_counted_and_its_neighbours_count(rig, caplog, kind):
    log = rig.log().start()
    *before, end = log.turn_lines()
    offset = log.append(*before).path.stat().st_size
    log.append(GARBAGE[kind], b"\n", end)
    scrape = rig.start()
    assert (totals(scrape), scrape.dropped()) == (ONE_TURN, {"malformed_line": 1})
    assert f"{str(log.path)!r} at byte {offset}" in caplog.text
    assert "CANARY" not in caplog.text


def test_a_flood_of_garbage_is_logged_once_a_minute(rig, caplog):
    log = rig.log().start().append(b"x\n" * 500)
    rig.start()
    log.append(b"x\n")
    rig.settle()
    assert caplog.text.count("malformed_line") == 1
    log.append(b"x\n")
    assert rig.settle(seconds=60).dropped() == {"malformed_line": 502}
    assert caplog.text.count("malformed_line") == 2


@pytest.mark.parametrize("bad", [b'"many"', b"-5", b"1e400", b"9" * 400, b"1.5", b"true", b"[]"])
def test_one_bad_number_adds_nothing_and_the_rest_of_the_turn_counts(rig, bad):
    log = rig.log().start()
    log.append(b"".join(log.turn_lines()).replace(b'"inputTokens":100', b'"inputTokens":' + bad))
    scrape = rig.start()
    assert (totals(scrape), scrape.dropped()) == ([1, 1, 0, 3], {"bad_field": 1})
    assert scrape("output_tokens_total") == USAGE["outputTokens"]


@pytest.mark.parametrize("at", [None, "yesterday", 5, "2020-01-01T00:00:00Z"])
def test_a_turn_with_no_usable_end_time_counts_without_wall_time(rig, at):
    log = rig.log().start()
    *before, end = log.turn_lines()
    event = json.loads(end) | {"at": at}
    log.append(*before, compact({key: value for key, value in event.items() if value}))
    scrape = rig.start()
    assert (totals(scrape), scrape.dropped()) == ([1, 1, 100, 0], {"bad_field": 1})
    assert scrape("open_turns") == 0


@pytest.mark.parametrize("kind", ["message.appended", "action.result"])
def test_an_event_appended_to_a_stump_counts_wherever_the_cut_was(rig, kind):
    log = rig.log().start()
    whole = log.line(kind, {"delta": 'a "b" \\ c', "text": "é"})
    cuts = range(1, len(whole) - 1)
    for cut in cuts:
        log.append(whole[:cut], log.line("turn.failed", {"message": 'said "}{\\'}))
    scrape = rig.start()
    assert (scrape("turns_total"), scrape("tool_calls_total")) == (len(cuts), 0)
    assert scrape.dropped() == {"damaged_line": len(cuts)}


def test_an_event_after_a_run_of_nuls_counts(rig):
    log = rig.log().start()
    *before, end = log.turn_lines()
    log.append(*before, bytes(4096), end)
    scrape = rig.start()
    assert (totals(scrape), scrape.dropped()) == (ONE_TURN, {"damaged_line": 1})


def test_nuls_at_the_end_that_real_bytes_later_replace(rig):
    log = rig.log().start()
    rig.start()
    size, turn = log.path.stat().st_size, b"".join(log.turn_lines())
    log.append(turn[:200], bytes(len(turn) - 200))
    assert rig.settle()("turns_total") == 0
    with log.path.open("r+b") as file:
        file.seek(size)
        file.write(turn)
    scrape = rig.settle()
    assert (totals(scrape), scrape.dropped()) == (ONE_TURN, {})


@pytest.mark.parametrize("size", [BLOCK - 150, BLOCK, 20_000_000])
def test_a_huge_tool_result_counts(rig, size):
    log = rig.log().start()
    line = log.line("action.result", {"output": "x" * size})
    log.append(line[:-9])
    rig.start()
    log.append(line[-9:]).turn(tools=0)
    scrape = rig.settle()
    assert (scrape("tool_calls_total"), scrape.dropped()) == (1, {})


@pytest.mark.parametrize("limit", [2000, 1 << 20])
def test_a_line_is_dropped_only_past_the_limit(rig, limit):
    log = rig.log().start()
    for extra in (0, 1):
        event = log.event("action.result", {"output": ""})
        event["data"]["output"] = "x" * (limit + extra + 1 - len(compact(event)))
        log.append(compact(event))
    log.turn(tools=0)
    scrape = rig.start(max_line_bytes=limit)
    assert (scrape("tool_calls_total"), scrape.dropped()) == (1, {"oversized_line": 1})


def test_a_line_over_the_limit_is_dropped_once_and_never_held(rig):
    log = rig.log().start()
    rig.start(max_line_bytes=1 << 20)
    piece = b"x" * 10_000_000
    tracemalloc.start()
    for _ in range(3):
        log.append(piece)
        rig.settle()
    log.append(b"\n").turn()
    scrape = rig.settle()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (totals(scrape), scrape.dropped()) == (ONE_TURN, {"oversized_line": 1})
    assert peak < len(piece) / 2


def test_of_two_assignments_the_first_has_the_turns_before_the_second(rig):
    log = rig.log().start({"exp": "a"}).turn()
    log.append(log.line("ab.assigned", {"experiment": "exp", "variant": "b"})).turn()
    scrape = rig.start()
    assert (scrape("turns_total", variant="a"), scrape("sessions_total")) == (1, 1)
    assert scrape.dropped() == {"conflicting_assignment": 1}


@pytest.mark.parametrize("data", [{"name": "exp", "arm": "a"}, {"experiment": "exp", "arm": "a"}])
def test_an_assignment_without_the_expected_keys_lists_those_it_has(rig, caplog, data):
    log = rig.log().start({})
    log.append(log.line("ab.assigned", data))
    assert rig.start().dropped() == {"bad_assignment": 1}
    assert f"its keys are {next(iter(data))!r}, 'arm'" in caplog.text
    assert "assignment_variant_field" in caplog.text


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize("hidden", ["imitation", "after_a_stump", "no_newline_before", "spliced"])
def test_an_event_within_a_run_of_deltas_counts(rig, hidden, place):
    log = rig.log().start()
    started, delta, result, completed = log.turn_lines()
    imitation = {"output": {"type": "message.appended", "data": {"delta": "x"}}}
    lines = [delta] * 3
    lines.insert(
        place,
        {
            "imitation": log.line("action.result", imitation),
            "after_a_stump": delta[:-9] + result,
            "no_newline_before": delta[:-1] + result,
            "spliced": b'{"type":"action.result"}' + delta[20:],
        }[hidden],
    )
    log.append(started, *lines, completed)
    assert rig.start()("tool_calls_total") == 1


def test_a_hole_of_nuls_within_a_run_of_deltas_is_reported(rig):
    log = rig.log().start()
    started, delta, result, completed = log.turn_lines()
    log.append(started, delta, delta[:-9], bytes(len(result) + len(delta)), delta[-9:], completed)
    assert rig.start().dropped() == {"malformed_line": 1}


def test_a_delta_from_before_a_clock_step_makes_no_rewritten_turn_count_twice(rig):
    log = rig.log().start()
    started, delta, result, completed = log.turn_lines()
    ahead = delta.replace(b"T00:", b"T01:")
    log.append(started, ahead, result, completed)
    rig.start()
    log.replace(log.path.read_bytes().replace(b"\n", b"\r\n"))
    assert rig.settle()("turns_total") == 1


def test_lines_that_resemble_deltas_are_searched_in_linear_time(monkeypatch):
    searched = []

    class Measured(bytes):
        def find(self, needle, start):
            found = super().find(needle, start)
            searched.append((len(self) if found < 0 else found) - start)
            return found

    monkeypatch.setattr(deltas, "Str", Measured)
    lines = [compact({"type": f"{number}.appended", "data": {}}) for number in range(500)]
    assert deltas.without_deltas(block := memoryview(b"".join(lines))) == (lines, 0)
    assert 0 < sum(searched) <= 3 * len(block)
