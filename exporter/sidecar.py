"""Wires it all together, and keeps it running."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from exporter.config.loader import Config, ConfigLoader
from exporter.core.problems import Failed, type_and_place
from exporter.errors import UserError
from exporter.ledger.database import Damaged, Unavailable, exclusive, set_aside
from exporter.ledger.schema import FILE
from exporter.pipeline.loop import Every, Loop
from exporter.pipeline.stores import Stores
from exporter.status import Status, log
from exporter.web.access import Access
from exporter.web.app import make_app
from exporter.web.context import Context
from exporter.web.server import serve_in_background

if TYPE_CHECKING:
    from exporter.outputs.otlp import Otlp

_RETRY_SECONDS = 2
_LAST_EXPORT_SECONDS = 2


class Sidecar:
    def __init__(
        self, loader: ConfigLoader, status: Status, on_listening: Callable[[str], None]
    ) -> None:
        self._loader = loader
        self._status = status
        self._on_listening = on_listening
        self._is_listening = False
        self._inbox: SimpleQueue[list[str]] = SimpleQueue()
        self._is_stopping = False
        self._is_configured = False
        self._is_time_to_reload = Every(0.5)
        self._otlp: Otlp | None = None
        self._stores: Stores | None = None
        self._web = Context(status, Access(status), lambda: self._stores)

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._is_stopping = True
        self._inbox.put([])

    def run(self) -> None:
        status = self._status
        while not self._is_stopping:
            try:
                self._start_outputs()
                self._fold()
            except Unavailable as error:
                self._pause(Failed.ledger, f"{error}; trying again")
            except Exception as error:
                if not status.config.settings.stay_up:
                    raise
                why = str(error) if isinstance(error, UserError) else type_and_place(error)
                self._pause(Failed.fatal, f"{why}; trying again")
        self._finish_outputs()

    def _start_outputs(self) -> None:
        status = self._status
        try:
            if self._is_configured:
                self._reload()
            else:
                self._configure()
        finally:  # with --stay-up, it is through the scrape that an error gets noticed
            if not self._is_listening and (self._is_configured or status.config.settings.stay_up):
                url = serve_in_background(make_app(self._web), *status.config.settings.address)
                self._is_listening = True
                log.info("listening on %s", url)
                self._on_listening(url)
        if self._otlp is None and _is_otlp_wanted():
            from exporter.outputs.otlp import Otlp  # 100 ms and 25 MB that others need not pay

            self._otlp = Otlp(status)

    def _configure(self) -> None:
        status = self._status
        try:
            status.config = _servable(self._loader.load())
            self._web.access.load_tokens()
        except UserError:
            status.config, status.is_config_valid = Config(self._loader.best_settings()), False
            raise
        self._is_configured = status.is_config_valid = True

    def _fold(self) -> None:
        """Runs on one opening of the ledger, until we stop or the settings change."""
        status, settings = self._status, self._status.config.settings
        path = settings.data_folder() / FILE
        with exclusive(path.parent):
            try:
                with ExitStack() as stack:
                    loop = Loop(stack, path, status, self._inbox)
                    self._stores = loop.stores
                    stack.callback(setattr, self, "_stores", None)
                    loop.start(lambda: self._is_stopping)
                    status.error = None
                    while not self._is_stopping and status.config.settings == settings:
                        loop.step(loop.wait())
                        if self._is_time_to_reload(status.clock()) and self._reload():
                            loop.adopt_config()
                    loop.drain()
            except Damaged as damage:
                status.snapshot, status.is_ready = None, False
                kept = set_aside(path)
                status.report(Failed.ledger, str(damage))
                log.error("moved the damaged ledger to %s, and will rebuild it from the logs", kept)

    def _reload(self) -> bool:
        """True when a new config has taken effect."""
        status = self._status
        if not self._loader.has_changed():
            return False
        try:
            config = _servable(self._loader.load())
        except UserError as error:
            status.is_config_valid = False
            status.report(Failed.config, str(error), always=True)
            return False
        if config.settings.listen != status.config.settings.listen:
            log.warning("the new `listen` address takes effect at the next start")
        status.config, status.is_config_valid = config, True
        log.info("reloaded the config: %d experiments", len(config.declared.experiments))
        return True

    def _pause(self, kind: Failed, why: str) -> None:
        status = self._status
        status.report(kind, why, always=why != status.error)
        status.error, status.is_ready, status.heartbeat = why, False, status.clock()
        self._inbox = SimpleQueue()
        with suppress(Empty):
            self._inbox.get(timeout=0 if self._is_stopping else _RETRY_SECONDS)

    def _finish_outputs(self) -> None:
        status = self._status
        status.scraped.clear()
        if self._otlp:
            self._otlp.close(_LAST_EXPORT_SECONDS)
        if status.snapshot and (seconds := status.config.settings.linger_seconds):
            log.info("waiting up to %g s for a last scrape", seconds)
            if status.scraped.wait(seconds):
                time.sleep(0.5)  # so that the answer is sent before the process ends


def _servable(config: Config) -> Config:
    config.settings.require_root()
    config.settings.require_separate_data()
    return config


def _is_otlp_wanted() -> bool:
    variable = os.environ.get
    is_off = variable("OTEL_SDK_DISABLED", "").lower() == "true"
    exporters = variable("OTEL_METRICS_EXPORTER") or "otlp"
    endpoints = (variable(f"OTEL_EXPORTER_OTLP_{part}ENDPOINT") for part in ("", "METRICS_"))
    return any(endpoints) and "otlp" in exporters.lower() and not is_off
