"""Reads YAML, and finds the line that an error is about."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode

from exporter.config.validation import ConfigError
from exporter.errors import UserError

T = TypeVar("T")


class _AsTyped(SafeConstructor):
    """Keeps scalars as text, so that a variant named `1.10` or `true` keeps its name."""


for _tag in ("bool", "int", "float", "timestamp"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_scalar)


def parse_yaml(
    path: Path, content: bytes, parse: Callable[[object], T], *, is_secret: bool = False
) -> T:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _AsTyped
    try:
        document = yaml.load(content)
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        problem = "" if is_secret else f": {error.problem}"  # it can quote a value
        raise UserError(f"{path}:{line}: invalid YAML{problem}") from None
    except (YAMLError, AssertionError, OverflowError, ValueError) as error:  # ruamel raises all
        raise UserError(f"{path}: invalid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise UserError(f"{path}: nested too deeply") from None
    try:
        return parse({} if document is None else document)
    except RecursionError:
        raise UserError(f"{path}: nested too deeply") from None
    except ConfigError as error:
        why = error.problem if is_secret else error  # a typo can make a secret the key
        raise UserError(f"{path}:{_line_of(error.place, content)}: {why}") from None


def _line_of(place: tuple[str, ...], content: bytes) -> int:
    node, line = YAML(typ="safe", pure=True).compose(content), 0
    for step in place:
        entries = node.value if isinstance(node, MappingNode) else ()
        for key, value in entries:
            if key.value == step:
                node, line = value, key.start_mark.line
    return line + 1
