"""The session rows are the record: whatever has happened, they give the totals that were kept."""

from contextlib import closing

from exporter.ledger.schema import FILE
from exporter.ledger.store import Ledger
from tests.pipeline.model.base import Model
from tests.support.sums import figures, rebuilt


class Sums(Model):
    def check_kept_sums_equal_rebuilt_sums(self, scrape):
        snapshot = self.rig.snapshot
        with closing(Ledger(self.rig.data / FILE)) as ledger:
            rows = [(key.agent, session) for key, session in ledger.sessions()]
            stored = ledger.arms()
        assert figures(snapshot.arms) == figures(stored) == figures(rebuilt(snapshot.plan, rows))
