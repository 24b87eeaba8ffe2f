"""Ways of choosing a session's variant. A split returns a variant's key, or None for a skip."""

import hashlib
import math
import random
from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping
from itertools import accumulate
from typing import Any

from msgspec import Struct

from exporter.config.paths import Where, condition
from exporter.config.validation import ConfigError, convert, suggestion
from exporter.core.users import Unit


class SplitContext(Struct, frozen=True, rename="camel", kw_only=True):
    """What a split may look at."""

    agent: str | None
    channel_id: str | None
    session_id: str
    user_id: str | None = None
    attributes: dict[str, Any]
    experiment: str
    variants: tuple[str, ...]


Split = Callable[[SplitContext], str | None]


class _Declared(Struct, frozen=True, forbid_unknown_fields=True, tag_field="by"):
    """A split that YAML can express."""


class _Weighted(_Declared, frozen=True):
    weights: dict[str, float] | None = None
    holdout: float = 0

    def __post_init__(self) -> None:
        if not 0 <= self.holdout <= 1:
            raise ConfigError(f"must be from 0 to 1, not {self.holdout:g}", "holdout")
        if not math.isfinite(sum(map(abs, (self.weights or {}).values()))):
            raise ConfigError("must be finite numbers", "weights")

    def shares(self, variants: Collection[str]) -> dict[str, float]:
        """The positive weights, by key. A variant that `weights` does not name has weight 1."""
        weights = {key: (self.weights or {}).get(key, 1) for key in sorted(variants)}
        return {key: weight for key, weight in weights.items() if weight > 0}

    def _choose(self, context: SplitContext, for_holdout: float, for_arm: float) -> str | None:
        # Two independent draws, so that a new holdout moves nobody between arms.
        if for_holdout < self.holdout:
            return None
        shares = self.shares(context.variants)
        *bounds, total = accumulate(shares.values())
        return list(shares)[bisect_right(bounds, for_arm * total)]


class _Hashed(_Weighted, frozen=True):
    salt: str = ""

    def _choose_for(self, name: str, context: SplitContext) -> str | None:
        text = "\0".join((context.experiment, self.salt, name))
        digest = hashlib.sha256(text.encode()).digest()
        for_holdout, for_arm = (int.from_bytes(digest[at : at + 6]) / 2**48 for at in (0, 6))
        return self._choose(context, for_holdout, for_arm)


class BySessionHash(_Hashed, frozen=True, tag="session_hash"):
    def __call__(self, context: SplitContext) -> str | None:
        return self._choose_for(context.session_id, context)


class ByUserHash(_Hashed, frozen=True, tag="user_hash"):
    def __call__(self, context: SplitContext) -> str | None:
        return self._choose_for(context.user_id, context) if context.user_id else None


class ByRandom(_Weighted, frozen=True, tag="random"):
    def __call__(self, context: SplitContext) -> str | None:
        # Not the shared generator: an agent that seeds it would put every session in one arm.
        draw = random.SystemRandom().random
        return self._choose(context, draw(), draw())


class Always(_Declared, frozen=True, tag="always"):
    variant: str

    def __call__(self, context: SplitContext) -> str:
        return self.variant


class Never(_Declared, frozen=True, tag="none"):
    def __call__(self, context: SplitContext) -> None:
        return None


class _DeclaredIf(_Declared, frozen=True, tag="if"):
    where: Where
    then: Any


class If(Struct, frozen=True):
    predicate: Callable[[SplitContext], object]
    inner: Split

    def __call__(self, context: SplitContext) -> str | None:
        return self.inner(context) if self.predicate(context) else None


DECLARED_SPLITS = {
    str(kind.__struct_config__.tag): kind
    for kind in (BySessionHash, ByUserHash, ByRandom, Always, Never, _DeclaredIf)
}


def split_by_session_hash(
    weights: Mapping[str, float] | None = None, holdout: float = 0, salt: str = ""
) -> Split:
    """Gives a session id the same arm everywhere. A new salt reshuffles the sessions."""
    return parse_split({"by": "session_hash", "weights": weights, "holdout": holdout, "salt": salt})


def split_by_user_hash(
    weights: Mapping[str, float] | None = None, holdout: float = 0, salt: str = ""
) -> Split:
    """Gives all of a user's sessions the same arm, and skips a session that names no user."""
    return parse_split({"by": "user_hash", "weights": weights, "holdout": holdout, "salt": salt})


def split_by_random(weights: Mapping[str, float] | None = None, holdout: float = 0) -> Split:
    """Draws an arm once for each session."""
    return parse_split({"by": "random", "weights": weights, "holdout": holdout})


def split_always(key: str) -> Split:
    """Puts every session in one arm."""
    return Always(key)


def split_none() -> Split:
    """Skips every session."""
    return Never()


def split_if(predicate: Callable[[SplitContext], object], inner: Split) -> Split:
    """Uses `inner` for the sessions that `predicate` accepts, and skips the others."""
    if not (callable(predicate) and callable(inner)):
        raise ConfigError("split_if takes a function and a split", "split")
    return If(predicate, parse_split(inner))


def parse_split(definition: Any, place: tuple[str, ...] = ("split",)) -> Split:
    if definition in (
        split_by_session_hash,
        split_by_user_hash,
        split_by_random,
        split_always,
        split_none,
        split_if,
    ):
        raise ConfigError(f"must be called, as {definition.__name__}(...)", *place)
    if callable(definition):
        return definition  # type: ignore[no-any-return]
    fields: dict[str, Any] = convert(definition, dict[str, Any], *place)
    kind = DECLARED_SPLITS.get(str(fields.get("by")))
    if kind is None:
        raise ConfigError(f"must be one of: {', '.join(DECLARED_SPLITS)}", *place, "by")
    split: Split | _DeclaredIf = convert(fields, kind, *place)
    if isinstance(split, _DeclaredIf):
        predicate = condition(split.where, SplitContext, *place, "where")
        return If(predicate, parse_split(split.then, (*place, "then")))
    return split


def check_variants(
    split: Split, variants: Collection[str], place: tuple[str, ...] = ("split",)
) -> None:
    if isinstance(split, If):
        check_variants(split.inner, variants, (*place, "then"))
    elif isinstance(split, Always):
        check_variant(split.variant, variants, *place, "variant")
    elif isinstance(split, _Weighted):
        for key in split.weights or ():
            check_variant(key, variants, *place, "weights", key)
        if not split.shares(variants):
            raise ConfigError("needs at least one positive weight", *place, "weights")


def check_variant(key: str, variants: Collection[str], *place: str) -> None:
    if key not in variants:
        raise ConfigError(f"{key!r} is not a declared variant{suggestion(key, variants)}", *place)


def unit_of_split(split: Split | None) -> Unit:
    if isinstance(split, If):
        return unit_of_split(split.inner)
    if isinstance(split, _Weighted):
        return "user" if isinstance(split, ByUserHash) else "session"
    # These draw nothing, so another system, or a split that was there before, made the arms.
    return "user_or_session" if isinstance(split, Always | Never | None) else "user_or_unknown"


def declared_weights(split: Split | None, variants: Collection[str]) -> dict[str, float] | None:
    """The relative sizes that the arms should have, where the split says."""
    if isinstance(split, If):
        return declared_weights(split.inner, variants)
    return split.shares(variants) if isinstance(split, _Weighted) else None
