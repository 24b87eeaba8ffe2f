"""`validate` and the sidecar agree on what is valid."""

import pytest
from click.testing import CliRunner

from exporter import UserError
from exporter.cli.config import validate


def check(*arguments, env=None):
    return CliRunner().invoke(validate, list(map(str, arguments)), env=env, catch_exceptions=False)


@pytest.mark.parametrize("given_as", ["file", "flag", "variable"])
@pytest.mark.parametrize(
    ("name", "path", "message"),
    [
        ("tokens_file", "missing.yaml", "cannot read the tokens"),
        ("tokens_file", "typo.yaml", "typo.yaml:1: invalid YAML"),
        ("openhands_root", ".", "inside the agent's root"),
    ],
)
def test_what_the_sidecar_refuses_is_not_valid(rig, tmp_path, given_as, name, path, message):
    (tmp_path / "typo.yaml").write_text("a: [")
    value, flags, env = str(tmp_path / path), ["--config", rig.config, "--data-dir", rig.data], {}
    if given_as == "file":
        (rig.config / "exporter.yaml").write_text(f"{name}: {value}")
    elif given_as == "flag":
        flags += [f"--{name.replace('_', '-')}", value]
    else:
        env[f"AB_EXPORTER_{name.upper()}"] = value
    with pytest.raises(UserError, match=message):
        rig.open(**{name: value})
    with pytest.raises(UserError, match=message):
        check(*flags, env=env)


def test_a_folder_with_no_root_is_valid_only_on_that_condition(rig):
    assert "is valid once `serve` is given --state-root" in check("--config", rig.config).output
    assert "is valid. " in check("--config", rig.config, "--state-root", rig.root).output


def test_a_tokens_file_that_is_not_at_hand_can_be_left_out(rig):
    (rig.config / "exporter.yaml").write_text("tokens_file: elsewhere.yaml")
    assert "is valid" in check("--config", rig.config, "--tokens-file=").output


def test_a_tilde_in_the_config_flag_is_the_home_folder(rig, tmp_path):
    rig.declare("variants: {a: {}, b: {}}")
    assert "Experiments: exp" in check("--config=~/config", env={"HOME": str(tmp_path)}).output
