"""A session leaves an experiment once it is served something else than its arm.

Where it leaves is given as a number of turns, not as a time or a place in a file. So every reading
of its log, with any source and in batches of any size, stops counting at the same turn.
"""

from msgspec import Struct

from exporter.core.counts import Counts


class Departure(Struct, array_like=True, gc=False):
    turns: int  # so many still count. What follows the last one counts until the next begins
    at: float
    is_move: bool = False  # its log named another variant, and nothing had ended the experiment


class Final(Struct, array_like=True, gc=False):
    """What a session had done in an experiment when it left."""

    counts: Counts
    at: float
    open_for: tuple[float, ...] = ()  # how long each of its open turns had run, in seconds

    def hung_turns(self, seconds: float) -> int:
        return sum(age >= seconds for age in self.open_for)
