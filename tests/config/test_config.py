"""Experiment files and settings."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

import exporter
from exporter import UserError
from exporter.config.loader import ConfigLoader

TWO = "variants: {a: {}, b: {}}\n"


def load(rig, **overrides):
    return ConfigLoader(rig.config, overrides).load()


def test_yaml_and_python_give_the_same_experiment(rig):
    rig.declare(
        """name: same
variants:
  a:
  b: {label: B, instructions: Be brief.}
split: {by: session_hash, weights: {a: 1, b: 3}, holdout: 0.1}
derive: {calls: {event: action.result, where: {data.toolName: x}}}
since: 2026-03-01"""
    )
    from_yaml = load(rig).declared.experiments
    (rig.config / "ab/exp.yaml").unlink()
    (rig.config / "ab.py").write_text(
        """from exporter import define_ab, split_by_session_hash
experiment = define_ab(
    name="same",
    variants={"a": {}, "b": {"label": "B", "instructions": "Be brief."}},
    split=split_by_session_hash(weights={"a": 1, "b": 3}, holdout=0.1),
    derive={"calls": {"event": "action.result", "where": {"data.toolName": "x"}}},
    since="2026-03-01",
)"""
    )
    assert load(rig).declared.experiments == {"same": replace(from_yaml["same"], file="ab.py")}
    assert from_yaml["same"].split.weights == {"a": 1, "b": 3}


def test_keys_and_labels_stay_as_they_were_typed(rig):
    rig.declare("variants: {on: {label: 1.10}, no: , true: , 1.10: , 007: , 2026-03-01: }")
    variants = load(rig).declared.experiments["exp"].variants
    assert list(variants) == ["on", "no", "true", "1.10", "007", "2026-03-01"]
    assert variants["on"].label == "1.10"


def test_numbers_and_booleans_are_read_in_any_of_yamls_spellings(rig):
    rig.declare(
        TWO + "split: {by: random, weights: {a: .5, b: +2.}, holdout: .1}\n"
        "alpha: .01\ntuning_sessions: 10_000\nretired: Yes"
    )
    (rig.config / "exporter.yaml").write_text("notifications: off")
    config = load(rig)
    experiment = config.declared.experiments["exp"]
    assert (experiment.split.weights, experiment.split.holdout) == ({"a": 0.5, "b": 2}, 0.1)
    assert (experiment.alpha, experiment.tuning_sessions) == (0.01, 10_000)
    assert (experiment.retired, config.settings.notifications) == (True, False)


@pytest.mark.parametrize(
    ("where", "count"),
    [("{data.ok: yes}", 1), ("{data.ok: no}", 0), ("{data.n: .5}", 1), ("# {data.n: 2}", 1)],
)
def test_a_condition_is_read_in_those_spellings_and_may_be_commented_out(rig, where, count):
    rig.declare(f"{TWO}derive:\n  n:\n    event: scored\n    where: {where}")
    log = rig.log().start()
    log.append(log.line("scored", {"ok": True, "n": 0.5})).turn()
    assert rig.start()("custom_total") == count


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(rig, encoding):
    text = "variants:\r\n  a:\r\n  b:\r\n    label: Łódź\r\n"
    (rig.config / "ab/exp.YML").write_bytes(text.encode(encoding))
    assert load(rig).declared.experiments["exp"].variants["b"].label == "Łódź"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: variants: an experiment needs at least two"),
        ("# one\nvariants: {a: {}}", "2: variants: an experiment needs at least two"),
        ("variants:\n  a:\n  '':", "3: variants.: must not be empty"),
        ("variants:\n  a:\n  b/c:", "3: variants.b/c: a variant's key cannot hold /"),
        ("variants:\n  a:\n  b\\c:", "3: variants.b\\c: a variant's key cannot hold /"),
        ("variants:\n  a:\n  a:", '3: invalid YAML: found duplicate key "a"'),
        (
            "variants:\n  a:\n  b: {lable: x}",
            "3: variants.b.lable: unknown setting; did you mean 'label'?",
        ),
        ("variants: [a, b]", "1: variants: expected `object`, got `array`"),
        ('variants:\n  a:\n  b: {label: "\\ud83d\\ude00"}', "3: variants.b.label: must be valid"),
        ('name: "\\UFFFFFFFF"', " invalid YAML"),
        ("%YAML 1.3\n---", " invalid YAML"),
        ("variants:\n\ta:", "2: invalid YAML"),
        (TWO + "splits: {}", "2: splits: unknown setting; did you mean 'split'?"),
        (TWO + "control: c", "2: control: 'c' is not a declared variant"),
        (TWO + "split: {by: hash}", "2: split.by: must be one of: session_hash, user_hash, random"),
        (
            TWO + "split:\n  by: random\n  weights: {c: 1}",
            "4: split.weights.c: 'c' is not a declared",
        ),
        (
            TWO + "split: {by: random, weights: {a: 0, b: -1}}",
            "2: split.weights: needs at least one positive",
        ),
        (TWO + "split: {by: random, weights: {a: nan}}", "2: split.weights: must be finite"),
        (
            TWO + "split:\n  by: random\n  holdout: 10",
            "4: split.holdout: must be from 0 to 1, not 10",
        ),
        (
            TWO + "split: {by: random, holdout: 10%}",
            "2: split.holdout: expected `float`, got `str`",
        ),
        (TWO + "split: {by: always, variant: c}", "2: split.variant: 'c' is not a declared"),
        (TWO + "derive: {n: {value: data.n}}", "2: derive.n: needs `event`"),
        (
            TWO + "derive: {n: {event: e, value: usage.n}}",
            "2: derive.n.value: 'usage.n' must start with",
        ),
        (TWO + "on_sample: print", "2: on_sample: must be a Python function"),
        (TWO + "since: 01/02/2026", "2: since: must be a day, as 2026-03-02"),
        (TWO + "since: 2026-02-01\nuntil: 2026-01-01", "3: until: must not be before"),
        (TWO + "x: " + "[" * 5000, " nested too deeply"),
        (TWO + "#" * (1 << 20), " a config file may hold at most 1 MiB"),
    ],
    ids=lambda value: value[:40],
)
def test_a_yaml_error_names_the_file_and_the_place(rig, text, message):
    rig.declare(text)
    with pytest.raises(UserError, match=re.escape(f"{rig.config}/ab/exp.yaml:{message}")):
        load(rig)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = define_ab(variants={'a': {}})", "2: variants: an experiment needs at least two"),
        ("x = split_by_random(holdout=2)", "2: split.holdout: must be from 0 to 1"),
        ("x = define_ab(variants={'a': {}, 'b': {}}, nam='x')", "2: nam: unknown setting"),
        ("x = (", "2: invalid Python"),
        ("import missing", "2: ModuleNotFoundError"),
        ("exit(0)", "2: SystemExit"),
        ("", " defines 0 experiments"),
    ],
)
def test_a_python_error_names_the_file_and_the_line(rig, code, message):
    rig.declare(f"from exporter import *\n{code}", "exp.py")
    with pytest.raises(UserError, match=re.escape(f"{rig.config}/ab/exp.py:{message}")):
        load(rig)


def test_two_experiments_cannot_share_a_name(rig):
    rig.declare(TWO)
    rig.declare(TWO + "name: exp", "other.yaml")
    with pytest.raises(UserError, match=r"other.yaml: name: .*exp.yaml already defines 'exp'"):
        load(rig)


def test_a_misplaced_experiment_is_pointed_out(rig, caplog):
    (rig.config / "exp.yaml").write_text(TWO)
    assert load(rig).declared.experiments == {}
    assert "exp.yaml is not read" in caplog.text


def test_an_unknown_setting_is_refused(rig):
    (rig.config / "exporter.yaml").write_text("dev: true\nstate-root: x")
    with pytest.raises(UserError, match=r"exporter.yaml:2: state-root: .* mean 'state_root'"):
        load(rig)


def test_an_address_that_serve_would_refuse_is_invalid(rig):
    (rig.config / "exporter.yaml").write_text("dev: true\nlisten: 9000")
    with pytest.raises(UserError, match=r"exporter.yaml:2: listen: '9000' is not HOST:PORT"):
        load(rig)


def test_a_relative_path_in_the_file_starts_at_the_config_folder(rig):
    (rig.config / "exporter.yaml").write_text("state_root: ../root")
    assert load(rig).settings.state_root == str(rig.root)


def test_the_data_folder_cannot_be_under_the_root(rig):
    settings = load(rig, state_root=str(rig.root), data_dir=str(rig.root / "ab")).settings
    with pytest.raises(UserError, match="inside the agent's root"):
        settings.require_separate_data()


def test_a_half_saved_file_is_not_a_change_until_it_stays(rig):
    loader = ConfigLoader(rig.config, {})
    loader.load()
    changes = []
    for text in ("vari", TWO, TWO):
        rig.declare(text)
        changes.append(loader.has_changed())
    assert changes == [False, False, True]


def test_the_example_config_is_valid():
    declared = ConfigLoader(Path(__file__).parents[2] / "config", {}).load().declared
    assert list(declared.experiments) == ["concise-weather", "tool-budget"]


def test_the_public_names_are_sorted_and_exist():
    assert exporter.__all__ == sorted(exporter.__all__)
    assert all(hasattr(exporter, name) for name in exporter.__all__)
