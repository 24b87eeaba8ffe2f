import time
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import pytest

from exporter import sources
from exporter.sources.openhands.reading import PATIENCE
from exporter.sources.openhands.source import OpenHands
from tests.sources.openhands.conversation import TAGS, Conversation
from tests.support.rig import Rig


class OpenHandsRig(Rig):
    """Its root holds conversations. Their files count as new until `lose_patience`."""

    def __init__(self, base):
        super().__init__(base)
        self.file_clock = time.time()
        self._settings |= {"state_root": None, "openhands_root": str(self.root)}

    def conversation(self, number=1, tags=TAGS, **options):
        return Conversation(self.root, number, **options).save().tag(tags)

    def live_conversation(self):
        """One that starts now, so that a turn left open in it is running, not hung."""
        return self.conversation(now=datetime.fromtimestamp(self.now, UTC))

    def lose_patience(self):
        self.file_clock = time.time() + PATIENCE + 1
        return self

    def go_live(self):
        """Starts on a root with a history, so that whatever comes later is traffic."""
        self.conversation(0, tags={}).run()
        return self.start()


@pytest.fixture
def rig(tmp_path, monkeypatch):
    with closing(OpenHandsRig(tmp_path)) as rig:
        monkeypatch.setattr(sources, "OpenHands", partial(OpenHands, clock=lambda: rig.file_clock))
        # The files bear their conversation's dates, so the ledger must be older than those.
        monkeypatch.setattr("exporter.pipeline.tailer.time", lambda: 0)
        yield rig
