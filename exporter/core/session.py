"""A session's row: the record that every total and sum is worked out from."""

from collections.abc import Iterable

from msgspec import Raw, Struct, structs

from exporter.core.counts import Counts, add, subtract
from exporter.core.departures import Departure, Final
from exporter.core.users import Named

NO_CURSOR = Raw(b"null")


class Membership(Struct, array_like=True, gc=False):
    """A session's place in one experiment."""

    variant: str | None
    at: float
    base: Counts | None = None  # the session's counts when it joined; None credits the whole log
    settlements: int = 0  # the session's when it joined. Nothing is settled here until the next
    counted: bool = True  # False in a child, and when there was no room for the arm
    final: Final | None = None  # once it has left

    @property
    def is_sampled(self) -> bool:
        return self.counted and self.variant is not None and not self.final


FROM_THE_START = Membership(None, 0)


class Session(Struct, omit_defaults=True, gc=False):
    """It has one set of counts, however many experiments it is in. Treat it as a value.

    What a turn does is `running` until the turn ends or hangs, and is then `settled`. Counters and
    statistics use only what is settled, so they move by whole turns.

    History is the part of its log that was written before the ledger began to follow the root.
    """

    cursor: Raw = NO_CURSOR  # where its source goes on reading
    position: int = 0
    history: int | None = None  # the position where history ends; None once it has been read
    copy_end: int | None = None  # its log up to here is a copy of one that counts elsewhere
    channel: str | None = None
    attributes: dict[str, str] = {}  # those that an experiment lists under `segments`
    principal: str | None = None  # who enrolled it
    bucket: int | None = None  # its user's, or else its own. None in a row from format 1
    named: Named = Named.session
    settled: Counts = {}
    running: Counts = {}
    settlements: int = 0  # how many times `running` has been moved into `settled`
    resumptions: int = 0  # how often a turn that had ended has ended again
    is_in_turn: bool = False
    turn_starts: tuple[float, ...] = ()  # of its open turns, where they are known
    checked: float = 0  # the last time that one of those was found to have hung
    lost_turns: int | None = None  # while its log is gone: the open turns that had not hung
    arms: dict[str, Membership] = {}
    departures: dict[str, Departure] = {}  # by experiment. One may be known before its turn is read
    logged_outcomes: dict[str, int | None] = {}
    sent_outcomes: dict[str, int | None] = {}
    rules: dict[int, bool] = {}  # the id of each rule it has counts for, and if they are complete
    unknown: tuple[str, ...] = ()  # counts that were not kept when its first turns were read
    parent: str | None = None  # the id of the session that its work counts in
    created: float = 0  # known only of a child
    children: dict[str, "Session"] = {}  # what each has done, by its id

    @property
    def started(self) -> float:
        return min((membership.at for membership in self.arms.values()), default=0)

    @property
    def is_copy(self) -> bool:
        return self.copy_end is not None

    @property
    def is_unread(self) -> bool:
        return self.cursor == NO_CURSOR

    @property
    def can_enroll(self) -> bool:
        return self.principal is None and not self.parent and not self.settled.get("turns")

    @property
    def open_turns(self) -> int:
        return self.settled.get("openTurns", 0) + self.running.get("openTurns", 0)

    @property
    def turns_begun(self) -> int:
        """It never falls. A turn that was sent back to work has begun twice."""
        return self.settled.get("turns", 0) + self.open_turns + self.resumptions

    @property
    def outcomes(self) -> Counts:
        """In billionths. One that was sent wins over the log's, so a replay gives the same."""
        both = self.logged_outcomes | self.sent_outcomes
        return {name: value for name, value in both.items() if value is not None}

    @property
    def complete_rules(self) -> set[int]:
        return {rule_id for rule_id, is_complete in self.rules.items() if is_complete}

    def has_newly_hung(self, seconds: float, now: float) -> bool:
        """True if a turn has come to be open for so long since the session was last checked."""
        starts = self.turn_starts if self.lost_turns is None else ()
        return any(self.checked < start + seconds <= now for start in starts)

    def hung_turns(self, seconds: float, membership: Membership = FROM_THE_START) -> int:
        """The turns that had been open for so long when the session was last checked, or left."""
        if membership.final:
            own = membership.final.hung_turns(seconds)
        else:
            own = self.open_turns - sum(at + seconds > self.checked for at in self.turn_starts)
        return own + sum(child.hung_turns(seconds) for child in self._children_in(membership))

    def with_child(self, child_id: str, child: "Session") -> "Session":
        work = Session(
            settled=child.settled,
            running=child.running,
            settlements=child.settlements,
            turn_starts=child.turn_starts,
            checked=child.checked,
            lost_turns=child.lost_turns,
            created=child.created,
        )
        return structs.replace(self, children={**self.children, child_id: work})

    def folded_for(self, membership: Membership) -> Counts:
        """What the session has done in an experiment, a running turn included."""
        if membership.final:
            counts = membership.final.counts
        else:
            counts = subtract(add(self.settled, self.running), membership.base or {})
            counts = self._with_open_turns(counts)
        for child in self._children_in(membership):
            counts = add(counts, child.folded_for(FROM_THE_START))
        return counts

    def settled_for(self, membership: Membership) -> Counts:
        """The same without a running turn. Only the number of open turns is as of now."""
        if membership.final:
            counts = membership.final.counts
        else:
            counts = self._with_open_turns(self._own_settled(membership))
        for child in self._children_in(membership):
            counts = add(counts, child.settled_for(FROM_THE_START))
        return counts

    def leaving(self, membership: Membership, at: float, open_for: tuple[float, ...]) -> Membership:
        """The membership, ended with what is settled now."""
        counts = {key: n for key, n in self._own_settled(membership).items() if key != "openTurns"}
        return structs.replace(membership, final=Final(counts, at, open_for))

    def _own_settled(self, membership: Membership) -> Counts:
        has_settled = self.settlements > membership.settlements
        return subtract(self.settled, membership.base or {}) if has_settled else {}

    def _children_in(self, membership: Membership) -> Iterable["Session"]:
        """A child keeps the variant that it was started with, so an earlier one counts whole."""
        children, final = self.children.values(), membership.final
        return [child for child in children if child.created <= final.at] if final else children

    def _with_open_turns(self, counts: Counts) -> Counts:
        open_turns = self.open_turns if self.lost_turns is None else 0
        is_right = counts.get("openTurns", 0) == open_turns
        return counts if is_right else {**counts, "openTurns": open_turns}
