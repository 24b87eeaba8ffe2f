"""Runs a Python experiment file."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

from msgspec import structs

from exporter.config.experiment import Experiment
from exporter.config.split_guard import guarded
from exporter.config.validation import ConfigError
from exporter.config.watchdog import watchdog, watched
from exporter.core.rules import Hung
from exporter.errors import UserError

LOAD_SECONDS = 30


def run_python(path: Path, content: bytes) -> Experiment:
    # Not imported: a reload must never see cached bytecode, nor write any.
    module = ModuleType(f"ab:{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        code = compile(content, path, "exec")
        with watchdog(LOAD_SECONDS):
            watched(lambda names: exec(code, names), vars(module))
    except SyntaxError as error:
        raise UserError(f"{path}:{error.lineno or 1}: invalid Python: {error.msg}") from None
    except (Exception, SystemExit, Hung) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f.lineno for f in reversed(frames) if f.filename == str(path)), 1)
        if isinstance(error, Hung):
            raise UserError(f"{path}:{line}: {too_slow()}") from None
        kind = "" if isinstance(error, ConfigError) else f"{type(error).__name__}: "
        raise UserError(f"{path}:{line}: {kind}{error}") from None
    found = {id(value): value for value in vars(module).values() if isinstance(value, Experiment)}
    if len(found) != 1:
        raise UserError(
            f"{path}: defines {len(found)} experiments; it needs one `experiment = define_ab(...)`"
        )
    experiment = found.popitem()[1]
    return structs.replace(experiment, split=experiment.split and guarded(experiment.split))


def too_slow() -> str:
    return (
        f"still loading after {LOAD_SECONDS:g} seconds; a Python experiment must not wait or loop"
    )
