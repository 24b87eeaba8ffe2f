"""What the fold needs to know of the config."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from msgspec import Struct, structs

from exporter.core.buckets import Bucketing, bucketing_for, formulas_of
from exporter.core.counts import Counts
from exporter.core.metrics import CUSTOM_METRIC, Thresholds, built_in_ratios
from exporter.core.revisions import Revision, Revisions
from exporter.core.rules import CUSTOM, Rule, Rules, rule_keys
from exporter.core.session import Session
from exporter.core.sums import Ratio

_DEFAULT_THRESHOLDS = Thresholds()


class Plan(Struct, frozen=True, dict=True):
    declared: Mapping[str, Mapping[str, str | None]] = {}  # experiment, variant, label
    retired: frozenset[str] = frozenset()
    may_end: frozenset[str] = frozenset()  # those that a session may be told to leave
    rules: tuple[Rule, ...] = ()
    thresholds: Mapping[str, Thresholds] = {}
    outcomes: Mapping[str, tuple[str, ...]] = {}  # the names that each experiment declares
    bucketings: Mapping[str, Bucketing | None] = {}  # None where the unit is the session
    attributes: tuple[str, ...] = ()  # those that any experiment lists under `segments`
    revisions: Revisions = Revisions()
    set_aside: tuple[Rule, ...] = ()  # they hung, and are away like those whose file is

    def with_revisions(self, former: Revisions) -> "Plan":
        """This plan with each rule's id and revision, given those that a ledger has had."""
        revisions = former.following(self.rules)
        in_force = zip(self.rules, revisions.kept[-len(self.rules) :], strict=False)
        rules = tuple(structs.replace(rule, id=r.id, revision=r.number) for rule, r in in_force)
        return structs.replace(self, rules=rules, revisions=revisions)

    def setting_aside(self, ids: Collection[int]) -> "Plan":
        if not (hung := tuple(rule for rule in self.rules if rule.id in ids)):
            return self
        rules = tuple(rule for rule in self.rules if rule.id not in ids)
        plan = structs.replace(self, rules=rules, set_aside=self.set_aside + hung)
        return plan.with_revisions(self.revisions)

    def from_scratch(self) -> "Plan":
        """For a count that starts from nothing, so that no rule has anything to catch up on."""
        revisions = self.with_revisions(Revisions()).revisions
        return self.with_revisions(revisions.completed(r.id for r in revisions.kept))

    def declares(self, experiment: str, variant: str | None) -> bool:
        variants = self.declared.get(experiment)
        return variants is not None and (variant is None or variant in variants)

    def thresholds_of(self, experiment: str) -> Thresholds:
        return self.thresholds.get(experiment, _DEFAULT_THRESHOLDS)

    def hung_seconds(self, experiments: Iterable[str]) -> set[int]:
        return {self.thresholds_of(experiment).hung_turn_seconds for experiment in experiments}

    def has_newly_hung(self, session: Session, now: float) -> bool:
        """True if, for any of the session's experiments, one more of its turns counts as hung."""
        for thresholds in self.all_thresholds if session.turn_starts else ():
            seconds = thresholds.hung_turn_seconds
            if session.has_newly_hung(seconds, now) and seconds in self.hung_seconds(session.arms):
                return True
        return False

    def ratios_of(self, experiment: str) -> list[Ratio]:
        """All that its arms keep sums of. A rule that is away keeps its sums, for its return."""
        if experiment not in self._ratios:
            custom = (
                Ratio(CUSTOM_METRIC + r.name, " - ".join(rule_keys(r.id)), rule=r.id)
                for r in self.revisions.kept
                if r.experiment == experiment
            )
            self._ratios[experiment] = [*built_in_ratios(self.thresholds_of(experiment)), *custom]
        return self._ratios[experiment]

    def bucketing_of(self, experiment: str) -> Bucketing | None:
        if experiment not in self._bucketings:
            found = self.bucketings.get(experiment, bucketing_for())
            formulas = formulas_of(r for r in self.ratios_of(experiment) if r.rule is None)
            self._bucketings[experiment] = found and structs.replace(found, formulas=formulas)
        return self._bucketings[experiment]

    @cached_property
    def all_thresholds(self) -> frozenset[Thresholds]:
        return frozenset((_DEFAULT_THRESHOLDS, *self.thresholds.values()))

    @cached_property
    def longest_hung_seconds(self) -> int:
        return max(thresholds.hung_turn_seconds for thresholds in self.all_thresholds)

    @cached_property
    def outcome_names(self) -> frozenset[str]:
        return frozenset(name for names in self.outcomes.values() for name in names)

    @cached_property
    def rules_of(self) -> Mapping[str, list[Rule]]:
        by_experiment: dict[str, list[Rule]] = {}
        for rule in self.rules:
            by_experiment.setdefault(rule.experiment, []).append(rule)
        return by_experiment

    @cached_property
    def revision_of(self) -> Mapping[int, Revision]:
        return {revision.id: revision for revision in self.revisions.kept}

    @cached_property
    def rule_ids(self) -> frozenset[int]:
        return frozenset(rule.id for rule in self.rules)

    @cached_property
    def recounted(self) -> list[Revision]:
        """The revisions in force whose totals are not complete yet."""
        in_force = (self.revision_of[rule.id] for rule in self.rules)
        return [revision for revision in in_force if revision.state != "complete"]

    def complete_rules_of(self, experiment: str) -> list[Rule]:
        rules = self.rules_of.get(experiment, ())
        return [rule for rule in rules if self.revision_of[rule.id].state == "complete"]

    def rules_among(self, ids: Iterable[int]) -> Rules:
        wanted = self.rule_ids.intersection(ids)
        if wanted not in self._selections:
            self._selections[wanted] = Rules(rule for rule in self.rules if rule.id in wanted)
        return self._selections[wanted]

    def without_dropped_rules(self, counts: Counts, experiment: str | None = None) -> Counts:
        """`counts` without those of dropped revisions, or of other experiments if one is given."""
        ids = {str(r.id) for r in self.revisions.kept if experiment in (None, r.experiment)}
        return {
            key: value
            for key, value in counts.items()
            if not key.startswith(CUSTOM) or key.split(":")[1] in ids
        }

    @cached_property
    def _ratios(self) -> dict[str, list[Ratio]]:
        return {}

    @cached_property
    def _bucketings(self) -> dict[str, Bucketing | None]:
        return {}

    @cached_property
    def _selections(self) -> dict[frozenset[int], Rules]:
        return {}
