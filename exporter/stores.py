"""What other threads may use while the data folder is open."""

from msgspec import Struct

from exporter.enroller import Enroller
from exporter.ledger.view import LedgerView


class Stores(Struct, frozen=True):
    view: LedgerView
    enroller: Enroller
