"""A flag and a variable for each setting."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, get_origin

import click
from msgspec import structs

from exporter.config.settings import Settings, variable_for

if TYPE_CHECKING:
    from exporter.config.loader import ConfigLoader

Command = TypeVar("Command", bound=Callable[..., Any])

config_option = click.option(
    "--config",
    envvar="AB_EXPORTER_CONFIG",
    type=lambda text: Path(os.path.expanduser(text)),  # no shell expands `--config=~/ab`
    metavar="DIR",
    help="The folder of experiments and exporter.yaml.",
)
_METAVARS = {
    "root": "DIR",
    "dir": "DIR",
    "file": "FILE",
    "listen": "HOST:PORT",
    "prometheus": "URL",
}
_FIELDS = {field.name: field for field in structs.fields(Settings) if field.name != "prices"}


def setting_options(*names: str) -> Callable[[Command], Command]:
    """Adds these settings, or all of them. One that is not given arrives as None."""

    def decorate(command: Command) -> Command:
        for name in reversed(names or list(_FIELDS)):
            command = _option(_FIELDS[name])(command)
        return command

    return decorate


def loader_for(config: Path | None, flags: dict[str, Any]) -> "ConfigLoader":
    from exporter.config.loader import ConfigLoader

    # Not left to click, which would exit on a bad variable even with --stay-up.
    variables = {name: text for name in flags if (text := os.environ.get(variable_for(name)))}
    given = {name: value for name, value in flags.items() if value is not None}
    return ConfigLoader(config, variables | given)


def _option(field: structs.FieldInfo) -> Callable[[Command], Command]:
    kind, meta = get_args(field.type)
    flag, help = field.name.replace("_", "-"), meta.description
    if field.default not in (None, False):
        help += f"  [default: {field.default}]"
    shared = {"default": None, "help": help}
    if kind is bool:
        return click.option(f"--{flag}/--no-{flag}", **shared)
    if get_origin(kind) is Literal:
        return click.option(f"--{flag}", type=click.Choice(get_args(kind)), **shared)
    metavar = "N" if kind in (int, float) else _METAVARS.get(flag.split("-")[-1], "TEXT")
    return click.option(f"--{flag}", metavar=metavar, **shared)
