"""Wires it all together, and keeps it running."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from copy import copy
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from msgspec import structs

from exporter.config.loader import Config, ConfigLoader
from exporter.config.tokens import check_tokens
from exporter.core.problems import Failed, type_and_place
from exporter.core.snapshot import Snapshot
from exporter.errors import UserError
from exporter.fleet.auto_stop import AutoStop
from exporter.fleet.cache import FleetCache
from exporter.ledger.database import Damaged, Unavailable, exclusive, set_aside
from exporter.ledger.schema import FILE
from exporter.outputs.callbacks import Callbacks
from exporter.outputs.families import Family
from exporter.outputs.otlp.variables import is_otlp_wanted
from exporter.outputs.published import Health, Published
from exporter.outputs.self_metrics import all_families
from exporter.pipeline.loop import Loop
from exporter.pipeline.stores import Stores
from exporter.pipeline.timer import Every
from exporter.problem_log import Clock, ProblemLog, log
from exporter.web.access import Access
from exporter.web.app import make_app
from exporter.web.context import Context
from exporter.web.server import serve_in_background
from exporter.web.traces import large_bodies

if TYPE_CHECKING:
    from exporter.outputs.otlp.pusher import Pusher

_RETRY_SECONDS = 2
_LAST_EXPORT_SECONDS = 2


class Sidecar:
    """Its fields are written by the main thread. Other threads call `published`."""

    def __init__(self, loader: ConfigLoader, clock: Clock = time.time) -> None:
        self._loaded = Config()
        self.health = Health(started=clock(), heartbeat=clock())
        self._loader = loader
        self._clock = clock
        self._problems = ProblemLog(clock)
        self._snapshot: Snapshot | None = None
        self._stores: Stores | None = None
        self._inbox: SimpleQueue[list[str]] = SimpleQueue()
        self._is_configured = self._is_listening = self._is_stopping = False
        self._is_time_to_reload = Every(0.5)
        self._is_time_to_listen = Every(_RETRY_SECONDS)
        self._scraped = threading.Event()
        self._otlp: Pusher | None = None
        self._callbacks = Callbacks(self._problems, clock)
        self._access = Access(lambda: self.config.settings, self._problems)
        self._fleet = FleetCache(self._problems, clock)
        self._auto_stop = AutoStop(self._fleet, self._problems, clock)
        context = Context(
            fleet=self._fleet,
            access=self._access,
            problems=self._problems,
            clock=clock,
            config=lambda: self.config,
            published=self.published,
            scrape=self._scrape,
            open_stores=lambda: self._stores,
        )
        self.app = make_app(context)
        self._large_bodies = large_bodies(context)

    @property
    def config(self) -> Config:
        return self._auto_stop.applied_to(self._loaded)

    def published(self) -> Published:
        has_valid_tokens = self._access.has_valid_tokens()
        health, problems = copy(self.health), self._problems.counts()
        health.is_config_valid &= has_valid_tokens
        return Published(self._clock(), self.config, self._snapshot, health, problems)

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._is_stopping = True
        self._inbox.put([])

    def run(self, on_listening: Callable[[str], None]) -> None:
        while not self._is_stopping:
            try:
                self._start_outputs(on_listening)
                self._count(on_listening)
            except Unavailable as error:
                self._pause(Failed.ledger, f"{error}; trying again")
            except Exception as error:
                if not self.config.settings.stay_up:
                    raise
                why = str(error) if isinstance(error, UserError) else type_and_place(error)
                self._pause(Failed.fatal, f"{why}; trying again")
        self._finish_outputs()

    def configure(self) -> None:
        try:
            self._loaded = _servable(self._loader.load())
            check_tokens(self.config.settings.tokens_file)
            self._access.refresh()
        except UserError:
            self._loaded, self.health.is_config_valid = Config(self._loader.best_settings()), False
            raise
        self._is_configured = self.health.is_config_valid = True

    def open(self, stack: ExitStack) -> Loop:
        """Opens the data folder, until `stack` is closed."""
        loop = Loop(
            stack,
            config=lambda: self.config,
            clock=self._clock,
            health=self.health,
            problems=self._problems,
            callbacks=self._callbacks,
            publish=self._publish,
            inbox=self._inbox,
        )
        stack.enter_context(self._auto_stop.storing_in(loop.journal))  # before anyone is served
        self._stores = loop.stores
        stack.callback(setattr, self, "_stores", None)
        return loop

    def _publish(self, snapshot: Snapshot | None) -> None:
        self._snapshot = snapshot

    def _families(self) -> list[Family]:
        state = self.published()
        if state.snapshot:
            decisions = self._fleet.decisions(state.config, state.snapshot.ledger)
            state = structs.replace(state, fleet_decisions=decisions)
        return all_families(state) + (self._otlp.families() if self._otlp else [])

    def _scrape(self) -> list[Family]:
        self._scraped.set()
        return self._families()

    def _start_outputs(self, on_listening: Callable[[str], None]) -> None:
        try:
            if self._is_configured:
                self._reload()
            else:
                self.configure()
        finally:  # with --stay-up, it is through the scrape that an error gets noticed
            if self._is_configured or self.config.settings.stay_up:
                self._listen(on_listening)
        if self._otlp is None and is_otlp_wanted():
            from exporter.outputs.otlp.pusher import Pusher  # slow to import, and large

            self._otlp = Pusher(self._families, self._problems, self._clock)
            self._otlp.start()

    def _listen(self, on_listening: Callable[[str], None]) -> None:
        """With --stay-up, an address in use is tried again while the counting goes on."""
        if self._is_listening:
            return
        try:
            url = serve_in_background(self.app, *self.config.settings.address, self._large_bodies)
        except UserError as error:
            if not self.config.settings.stay_up:
                raise
            self._problems.report(Failed.listen, str(error))
            return
        self._is_listening = True
        log.info("listening on %s", url)
        on_listening(url)

    def _count(self, on_listening: Callable[[str], None]) -> None:
        """Runs on one opening of the ledger, until we stop or the settings change."""
        settings = self.config.settings
        with exclusive(folder := settings.data_folder()):
            try:
                with ExitStack() as stack:
                    loop = self.open(stack)
                    self._auto_stop.check_soon(self.config, None)  # a replay may take a while
                    loop.start(lambda: self._is_stopping)
                    self.health.error = None
                    while not self._is_stopping and self.config.settings == settings:
                        loop.step(loop.wait())
                        if self._is_time_to_listen(self._clock()):
                            self._listen(on_listening)
                        if self._is_time_to_reload(self._clock()) and self._reload():
                            loop.adopt_config()
                        self._auto_stop.check_soon(self.config, self._snapshot)
                    loop.drain()
            except Damaged as damage:
                self._snapshot, self.health.is_ready = None, False
                kept = set_aside(folder / FILE)
                self._problems.report(Failed.ledger, str(damage))
                log.error("moved the damaged ledger to %s, and will rebuild it from the logs", kept)

    def _reload(self) -> bool:
        """True when a new config has taken effect."""
        try:
            if not (loaded := self._loader.reload()):
                return False
            config = _servable(loaded)
        except UserError as error:
            self.health.is_config_valid = False
            self._problems.report(Failed.config, str(error), always=True)
            return False
        if config.settings.listen != self.config.settings.listen:
            log.warning("the new `listen` address takes effect at the next start")
        self._loaded, self.health.is_config_valid = config, True
        log.info("reloaded the config: %d experiments", len(config.declared.experiments))
        return True

    def _pause(self, kind: Failed, why: str) -> None:
        health = self.health
        self._problems.report(kind, why, always=why != health.error)
        health.error, health.is_ready, health.heartbeat = why, False, self._clock()
        self._inbox = SimpleQueue()
        with suppress(Empty):
            self._inbox.get(timeout=0 if self._is_stopping else _RETRY_SECONDS)

    def _finish_outputs(self) -> None:
        self._scraped.clear()
        if self._otlp:
            self._otlp.close(_LAST_EXPORT_SECONDS)
        if self._snapshot and (seconds := self.config.settings.linger_seconds):
            log.info("waiting up to %g s for a last scrape", seconds)
            if self._scraped.wait(seconds):
                time.sleep(0.5)  # so that the answer is sent before the process ends


def _servable(config: Config) -> Config:
    config.settings.require_root()
    config.settings.require_separate_data()
    return config
