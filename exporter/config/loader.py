"""Settings and experiments together, and noticing when their files change."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from exporter.config.folder import (
    SETTINGS_FILES,
    Declared,
    Files,
    load_experiments,
    misplaced,
    read_folder,
)
from exporter.config.settings import PATH_SETTINGS, Settings, variable_for
from exporter.config.validation import ConfigError, convert
from exporter.config.yaml_file import parse_yaml
from exporter.errors import UserError

log = logging.getLogger("exporter")


class Config(Struct, frozen=True):
    settings: Settings = Settings()
    declared: Declared = Declared()


class ConfigLoader:
    """Loads a config folder. `overrides`, from flags and variables, win over its settings."""

    def __init__(self, folder: Path | None, overrides: Mapping[str, Any]) -> None:
        self._folder = folder
        self._overrides = overrides
        self._loaded: Files | str | None = None
        self._seen: Files | str | None = None

    def load(self) -> Config:
        self._loaded = self._seen = files = self._read()
        if isinstance(files, str):
            raise UserError(files)
        for path in misplaced(self._folder) if self._folder else ():
            log.warning("%s is not read: experiments belong in ab.yaml, ab.py or ab/", path)
        return Config(self._settings(files), load_experiments(files))

    def settings(self) -> Settings:
        """The settings alone, for which no experiment's code has to run."""
        return self._settings(read_folder(self._folder))

    def best_settings(self) -> Settings:
        """The same, without whatever is invalid: enough to stay up, and to say why."""
        sound: dict[str, Any] = {}
        for name, value in self._overrides.items():
            with suppress(ConfigError):
                sound |= _checked({name: value})
        try:
            return ConfigLoader(self._folder, sound).settings()
        except UserError:
            return ConfigLoader(None, sound).settings()

    def has_changed(self) -> bool:
        """True once two calls in a row see the same new content, so a half-saved file is not."""
        before, self._seen = self._seen, self._read()
        return before == self._seen != self._loaded

    def _read(self) -> Files | str:
        try:
            return read_folder(self._folder)
        except UserError as error:
            return str(error)

    def _settings(self, files: Files) -> Settings:
        values: dict[str, Any] = {}
        for path, content in files.items():
            if path.name in SETTINGS_FILES and path.parent == self._folder:
                values |= _located(parse_yaml(path, content, _checked), path.parent)
        try:
            return convert(values | _located(self._overrides, Path()), Settings)
        except ConfigError as error:
            name = error.place[0]
            either = f"--{name.replace('_', '-')} or {variable_for(name)}"
            raise UserError(f"{either}: {error.problem}") from None


def _checked(document: Any) -> Mapping[str, Any]:
    settings: Settings = convert(document, Settings)
    _ = settings.address
    return dict(document)


def _located(values: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """`values` with each path made absolute."""
    return {
        name: os.path.abspath(base / os.path.expanduser(value))
        if name in PATH_SETTINGS and value
        else value
        for name, value in values.items()
    }
