"""A traced session leaves its experiment like any other."""

import pytest

from exporter.ledger import schema
from exporter.ledger.database import remove
from tests.sources.traces.test_turns import totals
from tests.support.spans import START, agent, flag, model, tool, trace


@pytest.mark.parametrize("is_whole", [True, False], ids=["a turn", "one whose span never comes"])
@pytest.mark.parametrize("has_flags", [True, False])
def test_later_turns_count_neither_live_nor_in_a_replay(rig, is_whole, has_flags):
    def turn(variant, start):
        return trace(agent(model(), tool(), events=[flag(variant)] * has_flags), start)

    rig.enroll()
    rig.count(turn("b", START))
    rig.declare("variants: {a: {}, b: {}}\nsplit: {by: always, variant: b}\nforce: a")
    rig.reload()
    assert rig.enroll().json["abs"] == {"exp": "a"}
    later = turn("a", START + 60)
    live = rig.count(later if is_whole else later[:-1], seconds=4000)
    rig.close()
    remove(rig.data / schema.FILE)
    assert totals(live) == totals(rig.start()) == {"turns": 1, "cents": 1, "tools": 1}
    assert "conflicting_assignment" not in live.dropped()
