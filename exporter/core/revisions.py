"""Which stored totals belong to which custom rule, as rules are edited, removed and put back.

A rule's text can change while its meaning does not, as when its Python file gets a new `since`.
So an edited rule is first counted as a new revision, and then compared with the earlier ones.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, structs

from exporter.core.counts import add
from exporter.core.rules import Rule, rule_keys
from exporter.core.session import Session

MAX_UNUSED = 20  # revisions of one experiment that are kept while they are not in force
_MAX_FINGERPRINTS = 10


class Revision(Struct, frozen=True):
    """One meaning that a custom metric has had."""

    id: int  # never used twice, as sessions' counts are stored under it
    experiment: str
    name: str
    number: int  # the `revision` label
    fingerprints: tuple[str, ...]  # of the texts that have had this meaning, the latest first
    outline: str  # a digest of the rule alone, without the rest of its file
    # "new": it has yet to be counted and compared. "behind": it missed events while it was away.
    state: Literal["new", "behind", "complete"] = "new"

    def is_of(self, other: "Revision | Rule") -> bool:
        return (self.experiment, self.name) == (other.experiment, other.name)


class Revisions(Struct, frozen=True):
    kept: tuple[Revision, ...] = ()  # those that were in force most lately come last
    last_id: int = 0

    def find(self, rule: Rule) -> Revision | None:
        found = (r for r in self.kept if r.is_of(rule) and rule.fingerprint in r.fingerprints)
        return next(found, None)

    def following(self, rules: Iterable[Rule]) -> "Revisions":
        """The revisions once these rules are in force. A rule with a new text gets a new one."""
        in_force, last_id = {}, self.last_id
        for rule in rules:
            if not (revision := self.find(rule)):
                last_id += 1
                number = max((r.number for r in self.kept if r.is_of(rule)), default=0) + 1
                revision = Revision(
                    last_id, rule.experiment, rule.name, number, (rule.fingerprint,), rule.outline
                )
            in_force[revision.id] = structs.replace(revision, outline=rule.outline)
        unused, seen = list[Revision](), Counter[str]()
        for revision in reversed([r for r in self.kept if r.id not in in_force]):
            seen[revision.experiment] += 1
            if seen[revision.experiment] <= MAX_UNUSED:
                is_new = revision.state == "new"
                unused.insert(0, revision if is_new else structs.replace(revision, state="behind"))
        return Revisions((*unused, *in_force.values()), last_id)

    def completed(self, ids: Iterable[int]) -> "Revisions":
        done = set(ids)
        kept = (structs.replace(r, state="complete") if r.id in done else r for r in self.kept)
        return Revisions(tuple(kept), self.last_id)

    def same_as(self, new: Revision, sessions: Iterable[Session]) -> Revision | None:
        """The latest earlier revision that gave the same values as `new` in every session.

        Two different rules can both give only zeros. In that case their outlines must match too.
        """
        earlier = [r for r in self.kept if r.is_of(new) and r.state == "behind"]
        proven = {r.id for r in earlier if r.outline == new.outline}
        for session in sessions:
            if not earlier:
                break
            values = _values(session, new.id)
            for old in earlier[:] if values is not None else ():
                if (former := _values(session, old.id)) not in (None, values):
                    earlier.remove(old)
                elif former and any(former):
                    proven.add(old.id)
        return next((old for old in reversed(earlier) if old.id in proven), None)

    def merged(self, new: Revision, old: Revision) -> "Revisions":
        """Without `new`, whose text now stands for `old`."""
        fingerprints = (*new.fingerprints, *old.fingerprints)[:_MAX_FINGERPRINTS]
        others = (r for r in self.kept if r.id not in (new.id, old.id))
        return Revisions((*others, structs.replace(old, fingerprints=fingerprints)), self.last_id)


def _values(session: Session, rule_id: int) -> list[int] | None:
    """What a rule added and took away, if it has seen all of the session."""
    if not session.rules.get(rule_id):
        return None
    counts = add(session.settled, session.running)
    return [counts.get(key, 0) for key in rule_keys(rule_id)]
