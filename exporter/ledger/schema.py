"""The ledger's format."""

from msgspec import Struct, json

from exporter.core.bridge import Arm
from exporter.core.fold import Session
from exporter.core.plan import Revision

FILE = "ledger.sqlite"
VERSION = 1

SCHEMA = """
CREATE TABLE head (only INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE arms (arm BLOB PRIMARY KEY, totals BLOB NOT NULL);
CREATE TABLE days (arm BLOB, day INTEGER, sums BLOB NOT NULL, PRIMARY KEY (arm, day));
CREATE TABLE sessions (
    source TEXT NOT NULL, agent TEXT NOT NULL, id TEXT NOT NULL,
    stamp INTEGER NOT NULL, epoch INTEGER NOT NULL, replaying INTEGER NOT NULL, gone REAL,
    started REAL, failed INTEGER, principal TEXT, arms TEXT,
    state BLOB NOT NULL,
    UNIQUE (source, agent, id)
);
CREATE INDEX sessions_gone ON sessions (gone) WHERE gone IS NOT NULL;
CREATE INDEX sessions_listed ON sessions (started, failed, principal, agent, arms)
    WHERE arms IS NOT NULL;
CREATE TABLE abs (
    sequence INTEGER PRIMARY KEY, stored REAL NOT NULL, experiment TEXT NOT NULL,
    sample TEXT NOT NULL
);
"""


class LedgerMetadata(Struct, frozen=True):
    """All that the ledger holds only one of."""

    id: str
    created: float
    assignment: tuple[str, str, str]  # the names under which assignments were last looked for
    roots: tuple[tuple[str, str], ...] = ()  # each source and path whose history is decided
    has_read: bool = False
    replayed: bool = False
    revisions: tuple[Revision, ...] = ()
    epoch: int = 0  # every log has been read for the rules whose serial is at most this
    last_enrollment: int = 0  # every one up to this has been folded
    last_sample: int = 0
    delivered: dict[str, int] = {}  # the last sample that each experiment's on_sample took


METADATA = json.Decoder(LedgerMetadata)
SESSION = json.Decoder(Session)
ARM = json.Decoder(Arm)
SUMS = json.Decoder(dict[str, int])


def sample_id(ledger: str, sequence: int) -> str:
    return f"{ledger}-{sequence:010d}"
