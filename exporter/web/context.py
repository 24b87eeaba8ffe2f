"""What the routes share."""

from collections.abc import Callable

from falcon import MEDIA_JSON, Response
from msgspec import Struct, json

from exporter.config.loader import Config
from exporter.fleet.cache import FleetCache
from exporter.ledger.database import Unavailable
from exporter.outputs.families import Family
from exporter.outputs.published import Published
from exporter.pipeline.stores import Stores
from exporter.problem_log import Clock, ProblemLog
from exporter.web.access import Access


class Context(Struct, frozen=True, kw_only=True):
    access: Access
    problems: ProblemLog
    clock: Clock
    fleet: FleetCache
    config: Callable[[], Config]
    published: Callable[[], Published]
    scrape: Callable[[], list[Family]]
    open_stores: Callable[[], Stores | None]  # None while the data folder is not ours

    @property
    def stores(self) -> Stores:
        if stores := self.open_stores():
            return stores
        raise Unavailable("the data folder is not open")

    def see_enrollments(self) -> None:
        """Makes sure that the snapshot holds each enrollment that has been answered."""
        if self.published().health.is_ready and (stores := self.open_stores()):
            stores.enroller.wait_until_counted()


def send_json(response: Response, document: object, status: int = 200) -> None:
    response.status = status
    response.content_type = MEDIA_JSON
    response.cache_control = ["no-store"]
    response.data = json.encode(document)
