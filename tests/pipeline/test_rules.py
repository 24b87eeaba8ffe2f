"""Custom metrics, and what happens when their rules change."""

import shutil

import pytest

from exporter import UserError, define_ab

VARIANTS = "variants: {a: {}, b: {}}\n"
CALLS = VARIANTS + "derive: {metric: {event: action.result}}"
TOKENS = VARIANTS + "derive: {metric: {event: turn.completed, value: data.usage.inputTokens}}"


def python(rule):
    return f"""from exporter import define_ab
experiment = define_ab(variants={{"a": {{}}, "b": {{}}}}, derive={{"metric": {rule}}})"""


def built_in(scrape):
    return {key: n for key, n in scrape.arm_series().items() if "custom" not in repr(key)}


@pytest.mark.parametrize(
    ("rule", "total"),
    [
        ("{event: action.result, where: {data.toolName: search}}", 3),
        ("{event: action.result, where: {data.toolName: [read, grep]}}", 0),
        ("{event: action.result, where: {data.isError: true}}", 1),
        ("{event: turn.completed, where: {data.usage.inputTokens: 100}}", 1),
        ("{event: [turn.started, turn.completed]}", 2),
        ("{event: turn.completed, value: data.cost.totalUsd}", 0.25),
        ("{event: turn.completed, value: data.no.such.key}", 0),
        ("{event: message.appended}", 1),
    ],
)
def test_yaml_rules(rig, rule, total):
    rig.declare(VARIANTS + f"derive: {{metric: {rule}}}")
    rig.log().start().turn(tools=3, errors=1)
    scrape = rig.start()
    assert (scrape("custom_total", variant="a", revision="1"), scrape.errors()) == (total, {})


@pytest.mark.parametrize(
    ("rule", "total"),
    [
        ("lambda e: 1", 4),
        ("lambda e: len(e.data.get('delta', ''))", 1),
        ("lambda e: e.turn_id == 'turn_1' and e.session_id == 'ses_1' and e.at.year == 2026", 4),
        ("{'event': 'turn.started', 'value': lambda e: e.index}", 2),
    ],
)
def test_a_python_rule_sees_every_event_unless_it_names_types(rig, rule, total):
    rig.declare(python(rule), "exp.py")
    rig.log().start().turn()
    assert rig.start()("custom_total", variant="a") == total


def test_negative_values_have_a_counter_of_their_own(rig):
    rig.declare(VARIANTS + "derive: {score: {event: scored, value: data.score}}")
    log = rig.log().start()
    rig.start()
    log.append(log.line("scored", {"score": 5}), log.line("scored", {"score": -1.5})).turn()
    scrape = rig.settle()
    assert (scrape("custom_total"), scrape("custom_negative_total")) == (5, 1.5)
    assert rig.samples()[0]["metrics"]["custom"] == {"score": 3.5}


@pytest.mark.parametrize(
    "value",
    ["int(e.data['output'])", "float('nan')", "1e999", "10**400", "e.data['output']", "exit()"],
)
def test_a_rule_that_fails_is_counted_and_the_fold_goes_on(rig, caplog, value):
    rig.declare(python(f"lambda e: {value} if e.type == 'action.result' else 1"), "exp.py")
    rig.log().start().turn()
    scrape = rig.start()
    assert (scrape("turns_total"), scrape("custom_total")) == (1, 3)
    assert scrape.errors() == {"derive": 1}
    assert "exp/metric" in caplog.text
    assert "CANARY" not in caplog.text


def test_a_rule_counts_for_its_own_experiment_only(rig):
    rig.declare(CALLS)
    rig.log().start({"exp": "a", "other": "a"}).turn()
    assert {s.labels["experiment"] for s in rig.start().series("custom_total")} == {"exp"}


def test_a_changed_rule_is_recounted_from_the_logs_that_remain(rig):
    rig.declare(CALLS)
    logs = [rig.log(f"ses_{number}").start().turn().idle() for number in range(200)]
    rig.start()
    shutil.rmtree(logs[0].path.parent)
    before = rig.settle()
    rig.declare(TOKENS)
    rig.reload()
    meanwhile = rig.step()
    assert (meanwhile("custom_total"), meanwhile("ab_exporter_recounting")) == (None, 1)
    assert built_in(meanwhile) == built_in(before)

    logs[1].turn()
    logs[-1].turn()
    rig.log("ses_new").start().turn()
    rig.step()
    after = rig.start()
    assert after("custom_total", revision="2") == after("custom_total") == 202 * 100
    assert (after("custom_sessions_total"), after("sessions_total")) == (200, 201)
    assert len(rig.samples()) == 3


def test_a_recount_keeps_to_assignments_and_to_turns_ends(rig):
    log = rig.live_log().start({}).turn(tools=5)
    log.append(log.line("ab.assigned", {"experiment": "exp", "variant": "a"})).turn(tools=2)
    log.append(log.line("message.appended", {"text": "x" * 10_000}) * 2000)
    *running, end = log.turn_lines(tools=1)
    log.append(*running)
    rig.start()
    rig.declare(CALLS)
    assert rig.start()("custom_total") == 2
    log.append(end)
    assert rig.settle()("custom_total") == 3


def test_only_a_change_of_meaning_makes_a_revision(rig):
    def revisions(text, name="exp.yaml"):
        shutil.rmtree(rig.config / "ab")
        (rig.config / "ab").mkdir()
        rig.declare(text, name)
        return {sample.labels["revision"] for sample in rig.start().series("custom_total")}

    rig.log().start().turn()
    assert revisions(CALLS) == revisions("# a comment\n" + CALLS) == {"1"}
    assert revisions(VARIANTS) == set()
    assert revisions(CALLS) == {"1"}
    assert revisions(python("lambda e: 1"), "exp.py") == {"2"}
    assert revisions(python("lambda e: 2"), "exp.py") == {"3"}
    assert revisions(python("lambda e: e.type == 'action.result'"), "exp.py") == {"1"}


def sixty_with_ten_logs_left(rig):
    logs = [rig.log(f"ses_{number}").start().turn() for number in range(60)]
    assert rig.start()("custom_total") == 60
    for log in logs[10:]:
        shutil.rmtree(log.path.parent)
    rig.settle()
    return logs[:10]


def edit(rig, text, name="exp.py"):
    rig.declare(text, name)
    rig.reload()
    return rig.settle()


IS_CALL = "lambda e: e.type == 'action.result'"


def test_an_edit_elsewhere_in_a_python_file_keeps_the_totals(rig):
    rig.declare(python(IS_CALL), "exp.py")
    logs = sixty_with_ten_logs_left(rig)
    rig.declare(python(IS_CALL).replace("derive", "since='2026-01-01', derive"), "exp.py")
    rig.reload()
    logs[0].turn()
    rig.log("ses_new").start().turn()
    rig.step()
    scrape = rig.start()
    assert (scrape("custom_total", revision="1"), scrape("custom_sessions_total")) == (62, 61)
    assert scrape("analysis_custom_moment", term="value") == 62 * 10**9


def test_a_rule_that_returns_gets_its_totals_back_and_what_it_missed(rig):
    rig.declare(CALLS)
    logs = sixty_with_ten_logs_left(rig)
    (rig.config / "ab/exp.yaml").unlink()
    rig.reload()
    logs[0].turn()
    rig.log("ses_new").start().turn()
    assert rig.settle()("custom_total") is None
    assert edit(rig, CALLS, "exp.yaml")("custom_total", revision="1") == 62


def test_a_change_that_is_undone_loses_nothing(rig):
    rig.declare(CALLS)
    sixty_with_ten_logs_left(rig)
    assert edit(rig, TOKENS, "exp.yaml")("custom_total", revision="2") == 1000
    assert edit(rig, CALLS, "exp.yaml")("custom_total", revision="1") == 60


def test_a_change_in_a_function_that_the_rule_calls_is_a_change(rig):
    rig.declare("WEIGHT = 1\n" + python(f"{IS_CALL} and WEIGHT"), "exp.py")
    sixty_with_ten_logs_left(rig)
    scrape = edit(rig, "WEIGHT = 2\n" + python(f"{IS_CALL} and WEIGHT"))
    assert scrape("custom_total", revision="2") == scrape("custom_total") == 20


def test_with_no_log_to_go_by_only_the_same_function_keeps_the_totals(rig):
    rig.declare(python(IS_CALL), "exp.py")
    for log in sixty_with_ten_logs_left(rig):
        log.replace(b"")
    assert edit(rig, "# a comment\n" + python(IS_CALL))("custom_total") == 60
    assert edit(rig, python("lambda e: e.type == 'rated'"))("custom_total") == 0


def test_a_log_that_has_lost_lines_does_not_make_a_rule_look_changed(rig):
    rig.declare(python(IS_CALL), "exp.py")
    logs = sixty_with_ten_logs_left(rig)
    logs[0].replace(logs[0].opening())
    assert edit(rig, "# a comment\n" + python(IS_CALL))("custom_total") == 60


def test_a_log_that_was_away_during_a_recount_gets_its_own(rig, tmp_path):
    log = rig.log().start().turn()
    rig.start()
    away = log.path.parent.rename(tmp_path / "away")
    rig.settle()
    assert edit(rig, CALLS, "exp.yaml")("custom_total") == 0
    away.rename(log.path.parent)
    scrape = rig.settle()
    assert scrape("analysis_custom_moment", term="value") == 1e9
    assert scrape("custom_total") == 0  # its series is shown, so a rise would read as traffic


def test_an_async_rule_is_refused():
    async def rule(event):
        return 1

    with pytest.raises(UserError, match=r"derive\.n: cannot be async"):
        define_ab(variants={"a": {}, "b": {}}, derive={"n": rule})


def test_a_rule_sees_an_event_whose_output_is_not_utf8(rig):
    rig.declare(CALLS)
    log = rig.log().start()
    log.append(*(line.replace(b"CANARY", b"\xff") for line in log.turn_lines()))
    scrape = rig.start()
    assert (scrape("custom_total"), scrape.dropped()) == (1, {})
