"""What `decide` tells a team besides the status."""

import pytest
from click.testing import CliRunner

from exporter import Recorder
from exporter.cli.decide import decide

RULE = "variants: {a: {}, b: {}}\ndecision: {goal: costUsdPerSession, guardrails: {%s}}\n"


@pytest.fixture
def ask(tmp_path):
    def ask(definition, user_of=lambda number: None, edits=0):
        (config := tmp_path / "config").mkdir()
        recorder = Recorder(tmp_path / "state", config)
        for number in range(120):
            arms = {"exp": "ab"[number % 2]}
            with recorder.session(f"s{number}", user_id=user_of(number), abs=arms).turn() as turn:
                turn.usage(cost_usd=1 + number % 3)
                if number < edits:
                    turn.event("edit", {})
        (config / "ab").mkdir()
        (config / "ab" / "exp.yaml").write_text(definition)
        flags = ["--config", str(config), "--state-root", str(tmp_path / "state")]
        return CliRunner().invoke(decide, ["exp", *flags]).output

    return ask


def test_it_says_that_the_experiment_has_ended(ask):
    assert "Note: This experiment has ended: `force` serves a" in ask(RULE % "" + "force: a")


@pytest.mark.parametrize("edits", [0, 1])
def test_a_guardrail_whose_rule_never_matches_is_pointed_out(ask, edits):
    rule = RULE % "custom.edits: 0.1" + "derive: {edits: {event: edit, better: lower}}"
    assert ("is 0 in every session" in ask(rule, edits=edits)) == (not edits)


def test_a_user_who_outweighs_an_arm_is_named_once_with_the_remedy(ask):
    said = ask(RULE % "", user_of=lambda number: f"u{number}" if number % 2 else "bot")
    assert said.count("rests on about 1 user in a") == 1
    assert "have the split skip it" in said
