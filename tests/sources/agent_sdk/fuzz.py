"""Fuzzes a log's way from bytes to a scrape. Run it with `make fuzz`."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["exporter"]):
    from exporter.config.settings import Settings
    from exporter.core.facts import SessionKey
    from exporter.core.plan import Plan
    from exporter.core.rules import Rule
    from exporter.core.session import Session
    from exporter.core.snapshot import Snapshot
    from exporter.ledger.database import pack, unpack
    from exporter.ledger.schema import SESSION
    from exporter.outputs.arm_metrics import arm_families
    from exporter.outputs.prometheus import render
    from exporter.pipeline.reader import read_batch
    from exporter.report.document import session_result
    from exporter.sources import sources_for

from tests.support.logs import Log

FOLDER = Path(tempfile.mkdtemp(prefix="ab-exporter-fuzz-"))
LOG = Log(FOLDER).start()
SOURCES = sources_for(Settings(state_root=str(FOLDER), max_line_bytes=1024))
KEY = SessionKey("sdk", "", LOG.id)
RULE = Rule("exp", "n", "", "", None, lambda event: event.data.get("n", 1))
EVERY_EVENT = Plan(rules=(RULE,)).from_scratch()


def fold(content, plan):
    """Reads the log in two halves, with the session stored and loaded after each."""
    session, snapshot = Session(), Snapshot(plan)
    for size in (len(content) // 2, len(content)):
        LOG.path.write_bytes(content[:size])
        batch = read_batch(SOURCES, plan, [(KEY, session, [])], 1 << 20, now=0)
        session = unpack(pack(batch.updates[0].session), SESSION)
        snapshot = snapshot.plus(batch.deltas, 0)
        pack((list(batch.samples(plan)), session_result(KEY, session, plan)))
    render(arm_families(snapshot, with_history=True), "", "")
    counts = {key: Plan().without_dropped_rules(arm.settled) for key, arm in snapshot.arms.items()}
    assert all(value >= 0 for arm in counts.values() for value in arm.values())
    return counts


def check(content):
    assert fold(content, Plan()) == fold(content, EVERY_EVENT)  # skipping deltas changes nothing


if __name__ == "__main__":
    corpus = FOLDER / "corpus"
    corpus.mkdir()
    turns = [LOG.turn_lines(errors=1), LOG.turn_lines(status="cancelled")]
    for number, lines in enumerate(turns):
        seed = LOG.opening() + b"".join([lines[0], lines[1] * 2, *lines[1:]])  # a run of deltas
        (corpus / f"{number}").write_bytes(seed)
        (corpus / f"{number}-odd").write_bytes(
            seed.replace(b"CANARY", rb"\ud83d").replace(b"Z", b"")
        )
    atheris.Setup([*sys.argv, str(corpus)], check)
    atheris.Fuzz()
