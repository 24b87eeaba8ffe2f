import json

import pytest

from exporter import UserError, define_ab
from exporter.analysis.decision_rule import DecisionRule, Margin
from exporter.config.folder import load_experiments

OUTCOMES = {"merged": {"better": "higher"}, "size": {}}
DECISION = {
    "goal": "costUsdPerSession",
    "guardrails": {"outcome.merged": "2pp", "wallTimeMsPerTurn": "10 %", "toolErrorRate": 0.05},
}
RULE = DecisionRule(
    "costUsdPerSession",
    {
        "outcome.merged": Margin(0.02, "points"),
        "wallTimeMsPerTurn": Margin(0.1, "relative"),
        "toolErrorRate": Margin(0.05),
    },
)
PARTS = {"outcomes": OUTCOMES, "decision": DECISION}
AUTOMATION = {
    "experiment_id": "exp",
    "variants": [{"name": key, "weight": 1, "plugins": [{"source": "x"}]} for key in "ab"],
}
FILES = {
    "exp.yaml": json.dumps({"variants": {"a": {}, "b": {}}} | PARTS),
    "exp.py": f"from exporter import define_ab\n"
    f"ab = define_ab(variants=dict(a={{}}, b={{}}), **{PARTS})",
    "exp.json": json.dumps(AUTOMATION | PARTS),
}


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_the_same_rule(name, tmp_path):
    assert load_experiments({tmp_path / name: FILES[name].encode()}).designs["exp"].decision == RULE


@pytest.mark.parametrize(
    ("decision", "error"),
    [
        ({}, "decision: needs a `goal`"),
        ("costUsdPerSession", "decision: expected `object`"),
        ({"gaol": "x"}, "decision.gaol: unknown setting; did you mean 'goal'"),
        ({"goal": "costPerSession"}, "decision.goal: .* did you mean 'costUsdPerSession'"),
        ({"goal": "merged"}, "did you mean 'outcome.merged'"),
        ({"goal": "outcome.rating"}, "declare it under `outcomes`"),
        ({"goal": "costUsdPer.merged"}, "with `missing: 0`"),
        ({"goal": "slowTurnRate"}, "set `slow_turn_seconds`"),
        ({"goal": "turnsPerSession"}, "decision.goal: nothing says which way"),
        ({"goal": "outcome.size"}, "declare it with `better"),
        ({"goal": "failureRate", "guardrails": {"failureRate": "1pp"}}, "is the goal"),
        ({"guardrails": {"wallTimeMsPerTurn": "2pp"}}, "guardrails.wallTimeMsPerTurn: is no share"),
        ({"guardrails": {"failureRate": 2}}, "write 2pp"),
        ({"guardrails": {"outcome.merged": "100%"}}, "any result would pass"),
        *(
            ({"guardrails": {"failureRate": margin}}, "failureRate: must be a margin above 0")
            for margin in (0, "-2pp", "2,5pp", "nan", "inf%", None, True, "2 points", [1], 10**400)
        ),
    ],
)
def test_a_mistake_is_named_with_its_place(decision, error):
    with pytest.raises(UserError, match=error):
        define_ab(variants={"a": {}, "b": {}}, outcomes=OUTCOMES, decision=decision)


def test_a_yaml_error_has_the_line_of_the_guardrail(tmp_path):
    text = b"variants: {a: {}, b: {}}\ndecision:\n  guardrails:\n    failureRate: 1pp\n    cost: 5%"
    with pytest.raises(UserError, match=r"exp\.yaml:5: decision\.guardrails\.cost"):
        load_experiments({tmp_path / "exp.yaml": text})


def test_slow_turns_begin_at_a_bound_of_the_histogram():
    with pytest.raises(UserError, match=r"slow_turn_seconds: must be one of 0\.25, "):
        define_ab(variants={"a": {}, "b": {}}, slow_turn_seconds=45)
