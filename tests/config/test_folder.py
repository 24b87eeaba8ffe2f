"""Which files of a config folder are read, and where the data goes by default."""

import hashlib

import pytest

from exporter import Recorder, UserError
from exporter.config.loader import ConfigLoader
from exporter.config.settings import Settings

EXPERIMENT = "variants: {a: {}, b: {}}\nsplit: {by: always, variant: b}"


def names(folder):
    return list(ConfigLoader(folder, {}).load().declared.experiments)


@pytest.mark.parametrize(
    "name",
    [
        "exp copy.yaml",
        "exp copy 2.yaml",
        "exp - Copy (2).yaml",
        "exp - Kopie.yaml",
        "expのコピー.yaml",
        "Copy of exp.yaml",
        "exp (1).yaml",
        "exp(1).yaml",
        "exp 2.yaml",
        "exp (conflicted copy 2026-03-01).yaml",
        "exp.sync-conflict-20260301-101500-ABC.yaml",
        "exp.bak.yaml",
        "exp.yaml.orig.yaml",
        "exp-old.yml",
        "exp_BACKUP_123.yaml",
        "exp-Copy1.py",
    ],
)
def test_a_copy_beside_its_original_is_not_loaded(rig, caplog, name):
    rig.declare(EXPERIMENT)
    rig.declare(EXPERIMENT, name)
    assert names(rig.config) == ["exp"]
    assert f"{name} is not read: it looks like a copy of exp.yaml" in caplog.text
    assert Recorder(rig.root, rig.config).session("ses_1").abs == {"exp": "b"}


def test_experiments_with_similar_names_are_all_loaded(rig):
    stems = ["gpt-4", "gpt-4.1", "gpt-4-2", "gpt-4 v2", "gpt-4-older", "gpt-4-copyright", "ad copy"]
    for stem in stems:
        rig.declare(EXPERIMENT, f"{stem}.yaml")
    assert sorted(names(rig.config)) == sorted(stems)


def test_a_new_copy_is_a_change_so_that_a_running_sidecar_points_it_out(rig):
    rig.declare(EXPERIMENT)
    loader = ConfigLoader(rig.config, {})
    loader.load()
    rig.declare(EXPERIMENT, "exp copy.yaml")
    assert [loader.has_changed(), loader.has_changed()] == [False, True]


def test_two_settings_files_are_an_error(rig):
    for name in ("exporter.yaml", "exporter.yml"):
        (rig.config / name).write_text("dev: true")
    with pytest.raises(UserError, match=r"exporter.yaml and .*exporter.yml both hold settings"):
        names(rig.config)


def test_a_config_folder_may_itself_be_named_ab(tmp_path):
    (tmp_path / "ab").mkdir()
    (tmp_path / "ab/exporter.yaml").write_text("dev: true")
    assert names(tmp_path / "ab") == []


@pytest.fixture
def roots(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return {name: str(tmp_path.resolve() / name) for name in ("state_root", "openhands_root")}


@pytest.mark.parametrize("first", ["state_root", "openhands_root"])
def test_adding_a_root_keeps_the_default_data_folder(roots, first):
    folder = Settings(**{first: roots[first]}).data_folder()
    folder.mkdir(parents=True)
    assert Settings(**roots).data_folder() == folder
    assert Settings(**{first: roots[first] + "2"}).data_folder() != folder


def test_the_default_data_folders_of_the_first_release_are_found(tmp_path, roots):
    for used in (["state_root"], ["openhands_root"], ["state_root", "openhands_root"]):
        paths = {name: roots[name] for name in used}
        digest = hashlib.sha256("\0".join(paths.values()).encode()).hexdigest()
        (folder := tmp_path / "ab-exporter" / digest[:12]).mkdir(parents=True)
        assert Settings(**paths).data_folder() == folder
