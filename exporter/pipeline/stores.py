"""What other threads may use while the data folder is open."""

from msgspec import Struct

from exporter.ledger.view import LedgerView
from exporter.pipeline.enroller import Enroller
from exporter.pipeline.intake import Intake
from exporter.pipeline.scorer import Scorer


class Stores(Struct, frozen=True):
    view: LedgerView
    enroller: Enroller
    scorer: Scorer
    intake: Intake | None  # None unless traces are taken
