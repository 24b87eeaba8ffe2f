"""Users as the unit of an experiment. Of a user's id, only its bucket is ever kept."""

import hashlib
from enum import IntEnum
from typing import Literal

BUCKETS = 64

# What the analysis takes to be independent. The last two are the user once a session names one.
# Until then the first of them is the session, and the second is not known.
Unit = Literal["session", "user", "user_or_session", "user_or_unknown"]
DEFAULT_UNIT: Unit = "user_or_session"


class Named(IntEnum):
    """Whose id gave a session its bucket. A later one here replaces an earlier one."""

    session = 0
    owner = 1  # of an OpenHands conversation. OpenHands draws an arm for each run, whoever owns it
    user = 2
    enrolled_user = 3  # the one that the splits saw


def bucket_of(name: str) -> int:
    """The same in every replica and release, and independent of any split's hash."""
    return hashlib.blake2s(name.encode(errors="replace"), person=b"bucket").digest()[0] % BUCKETS


def user_name(value: object) -> str | None:
    """An id is text or a whole number, and 7 is the same user as "7". Anything else names none."""
    is_id = isinstance(value, str | int) and not isinstance(value, bool)
    return str(value) or None if is_id else None
