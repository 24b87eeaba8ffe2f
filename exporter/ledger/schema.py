"""The ledger's format."""

from msgspec import Struct, json

from exporter.core.bridge import Arm
from exporter.core.revisions import Revisions
from exporter.core.session import Session
from exporter.core.sums import Sums
from exporter.ledger import format_1
from exporter.ledger.database import Format

FILE = "ledger.sqlite"

# The columns of `sessions` before `state` repeat parts of it, so that SQL can search for them.
#   stamp      of its files when they were last read (see sources/source.py)
#   replaying  1 while some of its history is unread
#   gone       when its log was found missing
#   open_for   the age in seconds of its youngest open turn, at `Session.checked`
# The table `head` holds the `LedgerMetadata`, and `abs` the samples.
_SCHEMA = """
CREATE TABLE head (only INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE arms (arm BLOB PRIMARY KEY, totals BLOB NOT NULL);
CREATE TABLE days (arm BLOB, day INTEGER, sums BLOB NOT NULL, PRIMARY KEY (arm, day));
CREATE TABLE buckets (
    arm BLOB, day INTEGER, bucket INTEGER, sums BLOB NOT NULL, PRIMARY KEY (arm, day, bucket)
);
CREATE TABLE sessions (
    source TEXT NOT NULL, agent TEXT NOT NULL, id TEXT NOT NULL,
    stamp INTEGER NOT NULL, replaying INTEGER NOT NULL, gone REAL,
    started REAL, failed INTEGER, principal TEXT, arms TEXT,
    rules TEXT NOT NULL, open_for REAL,
    state BLOB NOT NULL,
    UNIQUE (source, agent, id)
);
CREATE INDEX sessions_gone ON sessions (gone) WHERE gone IS NOT NULL;
CREATE INDEX sessions_open ON sessions (open_for) WHERE open_for IS NOT NULL;
CREATE INDEX sessions_listed ON sessions (started, failed, principal, agent, arms)
    WHERE arms IS NOT NULL;
CREATE TABLE abs (
    sequence INTEGER PRIMARY KEY, stored REAL NOT NULL, experiment TEXT NOT NULL,
    sample TEXT NOT NULL
);
"""
FORMAT = Format(_SCHEMA, migrations=[format_1.migrate])


class LedgerMetadata(Struct, frozen=True):
    """The one row of the table `head`."""

    id: str
    created: float
    assignment: tuple[str, str, str]  # the names under which assignments were last looked for
    roots: dict[str, float] = {}  # when the ledger was first given each path
    has_read: bool = False  # any event, which tells why there may be nothing to show
    replayed: bool = False
    rules: Revisions = Revisions()
    last_enrollment: int = 0  # journal entries of every kind are folded up to this number
    dropped: dict[str, int] = {}  # the input that the totals lack, by the reason
    last_sample: int = 0
    delivered: dict[str, int] = {}  # the last sample that each experiment's on_sample took


METADATA = json.Decoder(LedgerMetadata)
SESSION = json.Decoder(Session)
ARM = json.Decoder(Arm)
COUNTS = json.Decoder(dict[str, int])
SUMS = json.Decoder(dict[str, Sums])


def sample_id(ledger: str, sequence: int) -> str:
    return f"{ledger}-{sequence:010d}"
