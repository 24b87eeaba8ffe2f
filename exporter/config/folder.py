"""The config folder: one experiment a file, and optionally the settings."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, structs

from exporter.config.experiment import Experiment, parse_experiment
from exporter.config.openhands_file import parse_automation
from exporter.config.python_file import run_python
from exporter.config.validation import ConfigError
from exporter.config.yaml_file import parse_yaml
from exporter.core.plan import Plan
from exporter.errors import UserError

MAX_FILE_BYTES = 1 << 20
SETTINGS_FILES = ("exporter.yaml", "exporter.yml")
_SUFFIXES = (".yaml", ".yml", ".py", ".json")

Files = Mapping[Path, bytes]


class Declared(Struct, frozen=True):
    """The experiments of a config folder."""

    experiments: Mapping[str, Experiment] = {}
    paths: Mapping[str, Path] = {}
    plan: Plan = Plan()


def read_folder(folder: Path | None) -> Files:
    """The content of each file that matters. Two equal results are the same config."""
    if folder is None:
        return {}
    try:
        paths = [path for path in _candidates(folder) if _belongs(path)]
        if (folder / "ab").is_dir():
            paths += _candidates(folder / "ab")
        return {path: _read(path) for path in paths}
    except OSError as error:
        raise UserError(f"cannot read the config at {error.filename}: {error.strerror}") from None


def misplaced(folder: Path) -> list[Path]:
    """Files that look like experiments, but are not where experiments are read from."""
    return [path for path in _candidates(folder) if not _belongs(path)]


def load_experiments(files: Files) -> Declared:
    experiments: dict[str, Experiment] = {}
    paths: dict[str, Path] = {}
    for path, content in files.items():
        if path.name in SETTINGS_FILES and path.parent.name != "ab":
            continue
        experiment = _load(path, content)
        if other := paths.get(experiment.name):
            raise UserError(f"{path}: name: {other} already defines {experiment.name!r}")
        experiments[experiment.name], paths[experiment.name] = experiment, path
    plan = Plan(
        declared={
            name: {key: variant.label for key, variant in experiment.variants.items()}
            for name, experiment in experiments.items()
        },
        retired=frozenset(name for name, experiment in experiments.items() if experiment.retired),
        rules=tuple(
            derive.rule(name, metric, files[paths[name]])
            for name, experiment in experiments.items()
            for metric, derive in experiment.derive.items()
        ),
    )
    return Declared(experiments, paths, plan)


def _load(path: Path, content: bytes) -> Experiment:
    if path.suffix.lower() == ".py":
        experiment = run_python(path, content)
    elif path.suffix.lower() == ".json":
        experiment = parse_automation(path, content)
    else:
        experiment = parse_yaml(path, content, parse_experiment)
    try:
        return structs.replace(experiment, name=experiment.name or path.stem)
    except ConfigError as error:
        raise UserError(f"{path}: {error}") from None


def _candidates(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith((".", "_"))
    )


def _belongs(path: Path) -> bool:
    return path.stem == "ab" or path.name in SETTINGS_FILES


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path}: a config file may hold at most 1 MiB")
    return path.read_bytes()
