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
    log = rig.log().start({}).turn(tools=5)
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
    assert revisions(CALLS) == {"2"}
    assert revisions(python("lambda e: 1"), "exp.py") == {"3"}
    assert revisions(python("lambda e: 2"), "exp.py") == {"4"}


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
