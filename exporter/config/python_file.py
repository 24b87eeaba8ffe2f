"""Runs a Python experiment file."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

from exporter.config.experiment import Experiment
from exporter.config.validation import ConfigError
from exporter.errors import UserError


def run_python(path: Path, content: bytes) -> Experiment:
    # Not imported: a reload must never see cached bytecode, nor write any.
    module = ModuleType(f"ab:{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(content, path, "exec"), vars(module))
    except SyntaxError as error:
        raise UserError(f"{path}:{error.lineno or 1}: invalid Python: {error.msg}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((f.lineno for f in reversed(frames) if f.filename == str(path)), 1)
        kind = "" if isinstance(error, ConfigError) else f"{type(error).__name__}: "
        raise UserError(f"{path}:{line}: {kind}{error}") from None
    found = {id(value): value for value in vars(module).values() if isinstance(value, Experiment)}
    if len(found) != 1:
        raise UserError(
            f"{path}: defines {len(found)} experiments; it needs one `experiment = define_ab(...)`"
        )
    return found.popitem()[1]
