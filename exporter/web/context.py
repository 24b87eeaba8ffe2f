"""What the routes share."""

from collections.abc import Callable

from falcon import MEDIA_JSON, Response
from msgspec import Struct, json

from exporter.ledger.database import Unavailable
from exporter.pipeline.stores import Stores
from exporter.status import Status
from exporter.web.access import Access


class Context(Struct, frozen=True):
    status: Status
    access: Access
    open_stores: Callable[[], Stores | None]  # None while the data folder is not ours

    @property
    def stores(self) -> Stores:
        if stores := self.open_stores():
            return stores
        raise Unavailable("the data folder is not open")

    def see_enrollments(self) -> None:
        """Makes sure that the snapshot holds each enrollment that has been answered."""
        if self.status.is_ready and (stores := self.open_stores()):
            stores.enroller.wait_until_counted()


def send_json(response: Response, document: object, status: int = 200) -> None:
    response.status = status
    response.content_type = MEDIA_JSON
    response.cache_control = ["no-store"]
    response.data = json.encode(document)
