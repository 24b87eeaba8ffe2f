"""Settings and experiments together, and noticing when their files change."""

import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from exporter.config.folder import Declared, Files, Folder, load_experiments, read_folder
from exporter.config.reloading import Reloading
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
        self._loaded: Folder | str | None = None
        self._seen: Folder | str | None = None
        self._reloading = Reloading[Config]()

    def load(self) -> Config:
        self._loaded = self._seen = folder = self._read()
        return self._config(folder)

    def reload(self) -> Config | None:
        """Call it regularly. It gives a changed config once that is loaded, and waits for none."""
        if self.has_changed():
            self._loaded = folder = self._seen or Folder()
            files = {} if isinstance(folder, str) else folder.experiments
            self._reloading.start(partial(self._config, folder), files)
        return self._reloading.finished()

    def settings(self) -> Settings:
        """The settings alone, for which no experiment's code has to run."""
        return self._settings(read_folder(self._folder).settings)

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

    def _config(self, folder: Folder | str) -> Config:
        if isinstance(folder, str):
            raise UserError(folder)
        for path, why in folder.ignored.items():
            log.warning("%s is not read: %s", path, why)
        return Config(self._settings(folder.settings), load_experiments(folder.experiments))

    def _read(self) -> Folder | str:
        try:
            return read_folder(self._folder)
        except UserError as error:
            return str(error)

    def _settings(self, files: Files) -> Settings:
        if len(files) > 1:
            raise UserError(f"{' and '.join(map(str, files))} both hold settings; keep only one")
        values: dict[str, Any] = {}
        for path, content in files.items():
            values = _located(parse_yaml(path, content, _checked), path.parent)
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
