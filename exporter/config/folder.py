"""The config folder: one experiment a file, and optionally the settings."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct, structs

from exporter.analysis.evidence import Design
from exporter.config.experiment import Experiment, parse_experiment
from exporter.config.openhands_file import parse_automation
from exporter.config.python_file import run_python
from exporter.config.validation import ConfigError
from exporter.config.yaml_file import parse_yaml
from exporter.core.plan import Plan
from exporter.errors import UserError

MAX_FILE_BYTES = 1 << 20
_SETTINGS_FILES = ("exporter.yaml", "exporter.yml")
_SUFFIXES = (".yaml", ".yml", ".py", ".json")
_COPY_WORDS = (
    "copy|kopie|kopia|copie|c[oó]pia|копия|副本|コピー|복사본|"
    "bak|backup|old|orig|original|save|tmp|sync-conflict"
)
# What file managers, browsers, sync tools and people add to a name: ` (1)`, ` 2`, ` - Copy`, `.bak`
_COPY_ENDING = re.compile(
    r" ?\(.*\)| \d+|"
    rf"(?:\.ya?ml|\.py|\.json)?[\W_の]+(?:{_COPY_WORDS})(?:[\W\d_].*)?",
    re.IGNORECASE,
)

Files = Mapping[Path, bytes]


class Folder(Struct, frozen=True):
    """The content of each file that matters. Two equal ones are the same config."""

    experiments: Files = {}
    settings: Files = {}
    ignored: Mapping[Path, str] = {}  # files that look like experiments, and why each is not read


class Declared(Struct, frozen=True):
    """The experiments of a config folder."""

    experiments: Mapping[str, Experiment] = {}
    paths: Mapping[str, Path] = {}
    plan: Plan = Plan()

    @property
    def designs(self) -> dict[str, Design]:
        return {name: experiment.design for name, experiment in self.experiments.items()}

    @property
    def deciding(self) -> set[str]:
        """The experiments that run, and have a `decision`."""
        return {name for name, e in self.experiments.items() if e.decision and not e.retired}


def read_folder(folder: Path | None) -> Folder:
    if folder is None:
        return Folder()
    try:
        top = _candidates(folder)
        settings = [path for path in top if path.name in _SETTINGS_FILES]
        experiments = [path for path in top if path.stem == "ab"]
        misplaced = [path for path in top if path not in (*settings, *experiments)]
        ignored = dict.fromkeys(misplaced, "experiments belong in ab.yaml, ab.py or ab/")
        if (folder / "ab").is_dir():
            listed = _candidates(folder / "ab")
            ignored |= _copies(listed)
            experiments += (path for path in listed if path not in ignored)
        return Folder(_read(experiments), _read(settings), ignored)
    except OSError as error:
        raise UserError(f"cannot read the config at {error.filename}: {error.strerror}") from None


def load_experiments(files: Files) -> Declared:
    experiments: dict[str, Experiment] = {}
    paths: dict[str, Path] = {}
    for path, content in files.items():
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
        may_end=frozenset(name for name, experiment in experiments.items() if experiment.may_end),
        thresholds={name: experiment.thresholds for name, experiment in experiments.items()},
        outcomes={name: tuple(experiment.outcomes) for name, experiment in experiments.items()},
        bucketings={name: experiment.design.bucketing for name, experiment in experiments.items()},
        attributes=tuple(sorted({key for e in experiments.values() for key in e.segments})),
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
        file = f"ab/{path.name}" if path.parent.name == "ab" else path.name
        return structs.replace(experiment, name=experiment.name or path.stem, file=file)
    except ConfigError as error:
        raise UserError(f"{path}: {error}") from None


def _candidates(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith((".", "_"))
    )


def _copies(paths: list[Path]) -> dict[Path, str]:
    """A copy would be a second live experiment, and give control sessions the treatment."""
    stems = {path: path.stem for path in paths}.items()
    return {
        path: f"it looks like a copy of {original.name}; rename it if it is another experiment"
        for path, stem in stems
        for original, name in stems
        if stem == f"Copy of {name}"
        or (stem.startswith(name) and _COPY_ENDING.fullmatch(stem, len(name)))
    }


def _read(paths: list[Path]) -> Files:
    for path in paths:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{path}: a config file may hold at most 1 MiB")
    return {path: path.read_bytes() for path in paths}
