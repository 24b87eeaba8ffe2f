"""What the fold needs to know of the config."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from msgspec import Struct, structs

from exporter.core.counts import Counts
from exporter.core.rules import CUSTOM, Rule, Rules


class Revision(Struct, frozen=True):
    """What is remembered of a custom metric's latest rule. A removed one has no fingerprint."""

    experiment: str
    name: str
    revision: int
    fingerprint: str | None
    serial: int


class Plan(Struct, frozen=True, dict=True):
    declared: Mapping[str, Mapping[str, str | None]] = {}  # experiment, variant, label
    retired: frozenset[str] = frozenset()
    rules: tuple[Rule, ...] = ()

    @cached_property
    def epoch(self) -> int:
        """A session whose own epoch is lower has yet to be read for some rule."""
        return max((rule.serial for rule in self.rules), default=0)

    @cached_property
    def rules_of(self) -> Mapping[str, list[Rule]]:
        by_experiment: dict[str, list[Rule]] = {}
        for rule in self.rules:
            by_experiment.setdefault(rule.experiment, []).append(rule)
        return by_experiment

    @cached_property
    def _all_rules(self) -> Rules:
        return Rules(self.rules)

    def rules_until(self, epoch: int) -> Rules:
        if epoch >= self.epoch:
            return self._all_rules
        return Rules(rule for rule in self.rules if rule.serial <= epoch)

    def rules_after(self, epoch: int) -> Rules:
        return Rules(rule for rule in self.rules if rule.serial > epoch)

    def declares(self, experiment: str, variant: str | None) -> bool:
        variants = self.declared.get(experiment)
        return variants is not None and (variant is None or variant in variants)

    def in_force(self, counts: Counts, experiment: str | None = None) -> Counts:
        """`counts` without the keys of former rules, and of other experiments' if one is given."""
        rules = self.rules if experiment is None else self.rules_of.get(experiment, ())
        serials = {str(rule.serial) for rule in rules}
        return {
            key: value
            for key, value in counts.items()
            if not key.startswith(CUSTOM) or key.split(":")[1] in serials
        }

    def numbered(self, former: Iterable[Revision]) -> tuple["Plan", list[Revision]]:
        """This plan with its rules numbered to follow `former`, and what to remember now."""
        known = {(entry.experiment, entry.name): entry for entry in former}
        serial = max((entry.serial for entry in known.values()), default=0)
        latest = {key: structs.replace(entry, fingerprint=None) for key, entry in known.items()}
        rules = []
        for rule in self.rules:
            key = rule.experiment, rule.name
            entry = known.get(key) or Revision(*key, 0, None, 0)
            if entry.fingerprint != rule.fingerprint:
                serial += 1
                entry = Revision(*key, entry.revision + 1, rule.fingerprint, serial)
            latest[key] = entry
            rules.append(structs.replace(rule, revision=entry.revision, serial=entry.serial))
        return Plan(self.declared, self.retired, tuple(rules)), list(latest.values())
