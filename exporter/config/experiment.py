"""An experiment. YAML and Python both define one through `parse_experiment`."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import date
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, structs

from exporter.analysis.decision_rule import DecisionRule
from exporter.analysis.evidence import Design
from exporter.analysis.stop import Stop
from exporter.config.decision import check_decision, find_metric, parse_decision
from exporter.config.derive import Derive
from exporter.config.outcomes import parse_outcome
from exporter.config.splits import (
    Split,
    check_variant,
    check_variants,
    declared_weights,
    parse_split,
    unit_of_split,
)
from exporter.config.validation import ConfigError, convert, convert_each, suggestion
from exporter.core.bridge import Sample
from exporter.core.counters import DURATION_BOUNDS
from exporter.core.facts import MAX_NAME_LENGTH
from exporter.core.metrics import (
    Direction,
    Thresholds,
    metrics_with,
)
from exporter.core.outcomes import OutcomeOptions
from exporter.core.rules import Event
from exporter.core.segments import CHANNEL, MAX_KEYS
from exporter.text import is_text


class Plugin(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    source: str
    ref: str | None = None
    repo_path: str | None = None


class Variant(Struct, frozen=True, forbid_unknown_fields=True):
    label: str | None = None
    description: str | None = None
    instructions: str | None = None
    plugins: list[Plugin] = []
    model: str | None = None
    tags: dict[str, str] = {}  # what marks an OpenHands conversation as this variant's

    def __post_init__(self) -> None:
        for field in ("label", "description", "instructions", "model"):
            _check_text(getattr(self, field) or "", field)


class Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The parts of an experiment that are plain values."""

    name: str = ""  # the file's stem, unless set
    control: str | None = None
    force: str | None = None  # the variant that everyone is served, which ends the experiment
    retired: bool = False
    since: date | None = None
    until: date | None = None
    metrics: list[str] | None = None  # those that get a verdict; all of them, unless set
    alpha: Annotated[float, Meta(ge=1e-6, le=0.5)] = Design().alpha
    tuning_sessions: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    hung_turn_seconds: Annotated[int, Meta(ge=1, le=10**6)] = Thresholds().hung_turn_seconds
    slow_turn_seconds: float | None = None
    unit: Literal["session", "user"] | None = None  # as the split implies, unless set
    segments: Annotated[list[str], Meta(max_length=MAX_KEYS)] = []  # attributes to keep


class Experiment(Options, frozen=True, kw_only=True):
    source: ClassVar[str | None] = None  # the only one whose sessions it enrolls

    variants: dict[str, Variant]
    split: Split | None = None
    derive: dict[str, Derive] = {}
    outcomes: dict[str, OutcomeOptions] = {}
    decision: DecisionRule | None = None
    auto_stop: bool = False  # written under `decision`
    stop: Stop | None = None  # set by the sidecar, while one is in force
    on_sample: Callable[[Sample], object] | None = None
    file: str = ""  # within the config folder, once it is loaded

    def __post_init__(self) -> None:
        if self.name:
            check_name(self.name, "name")
        # A discovered experiment takes options without spelling out its variants.
        needs_variants = not self.retired and (self.split or self.decision)
        if len(self.variants) < 2 and (self.variants or needs_variants):
            raise ConfigError("an experiment needs at least two variants", "variants")
        for key in self.variants:
            check_name(key, "variants", key)
        for key in self.derive:
            check_name(key, "derive", key)
        for key in self.segments:
            check_name(key, "segments")
        if "userId" in self.segments:
            raise ConfigError("cannot list `userId`, as a user's id is never stored", "segments")
        self._check_metrics()
        if self.control is not None:
            check_variant(self.control, self.variants, "control")
        if self.force is not None:
            check_variant(self.force, self.variants, "force")
        if self.split:
            check_variants(self.split, self.variants)
        if self.on_sample is not None and not callable(self.on_sample):
            raise ConfigError("must be a Python function", "on_sample")
        if self.since and self.until and self.until < self.since:
            raise ConfigError("must not be before `since`", "until")

    def _check_metrics(self) -> None:
        slow, outcomes = self.slow_turn_seconds, self.outcomes
        if slow is not None and slow not in DURATION_BOUNDS:
            bounds = ", ".join(map(str, DURATION_BOUNDS))
            raise ConfigError(f"must be one of {bounds}", "slow_turn_seconds")
        metrics = metrics_with(self.derive, self._directions, outcomes, outcomes, slow)
        for key in self.metrics or ():
            find_metric(key, metrics, "metrics")
        if self.decision:
            check_decision(self.decision, metrics)

    @property
    def _directions(self) -> dict[str, Direction]:
        return {name: rule.better for name, rule in self.derive.items() if rule.better}

    @property
    def design(self) -> Design:
        weights = declared_weights(self.split, self.variants)
        return Design(
            alpha=self.alpha,
            tuning_sessions=self.tuning_sessions,
            control=self.control or next(iter(self.variants), None),
            shares=weights and {key: w / sum(weights.values()) for key, w in weights.items()},
            metrics=self.metrics,
            since=self.since,
            until=self.until,
            better=self._directions,
            outcomes=self.outcomes,
            hung_turn_seconds=self.hung_turn_seconds,
            slow_turn_seconds=self.slow_turn_seconds,
            decision=self.decision,
            force=self.force,
            unit=self.unit or unit_of_split(self.split),
            stop=self.stop,
        )

    @property
    def may_end(self) -> bool:
        return self.force is not None or self.auto_stop

    @property
    def forced(self) -> str | None:
        return self.design.forced if self.stop else self.force

    @property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.hung_turn_seconds, self.slow_turn_seconds)


_NOT_KEYS = ("auto_stop", "stop", "file")
KEYS = tuple(key for key in Experiment.__struct_fields__ if key not in _NOT_KEYS)


def segment_keys(declared: Experiment | None) -> list[str]:
    return list(dict.fromkeys((CHANNEL, *(declared.segments if declared else ()))))


def file_of(name: str, declared: Experiment | None) -> str:
    """Where the experiment's options are written, or would be. It follows "in"."""
    if declared and declared.file:
        return f"`{declared.file}`"
    if re.fullmatch(r"[^\W_][\w.-]*", name):
        return f"`ab/{name}.yaml`"
    return f"a new file in `ab/` with `name: {json.dumps(name, ensure_ascii=False)}`"


def check_name(name: str, *place: str) -> None:
    if not name.strip() or len(name) > MAX_NAME_LENGTH:
        raise ConfigError(f"must not be empty or over {MAX_NAME_LENGTH} characters", *place)
    _check_text(name, *place)


def _check_text(text: str, *place: str) -> None:
    """A surrogate cannot be encoded, so one would fail every scrape."""
    if not is_text(text):
        raise ConfigError("must be valid Unicode; write the character, not \\u escapes", *place)


def parse_experiment(definition: object) -> Experiment:
    fields: dict[str, Any] = dict(convert(definition, dict[str, Any]))
    for key in fields:
        if key == "auto_stop":
            raise ConfigError("belongs under `decision`", key)
        if key not in KEYS:
            raise ConfigError(f"unknown setting{suggestion(key, KEYS)}", key)
    if not any(value for key, value in fields.items() if key != "name"):  # it says nothing
        raise ConfigError("an experiment needs at least two variants", "variants")
    variants = convert_each(fields.pop("variants", None), _parse_variant, "variants")
    derive = convert_each(fields.pop("derive", None), Derive.parse, "derive")
    outcomes = convert_each(fields.pop("outcomes", None), parse_outcome, "outcomes")
    decision, auto_stop = parse_decision(fields.pop("decision", None))
    split, on_sample = fields.pop("split", None), fields.pop("on_sample", None)
    return Experiment(
        variants=variants,
        derive=derive,
        outcomes=outcomes,
        decision=decision,
        auto_stop=auto_stop,
        split=None if split is None else parse_split(split),
        on_sample=on_sample,
        **structs.asdict(convert(fields, Options)),
    )


def _parse_variant(definition: object, key: str) -> Variant:
    if "/" in key or "\\" in key:
        raise ConfigError("a variant's key cannot hold / or \\", "variants", key)
    return convert({} if definition is None else definition, Variant, "variants", key)


def define_ab(
    *,
    variants: Mapping[str, Mapping[str, Any] | Variant | None],
    split: Split | None = None,
    derive: Mapping[str, Callable[[Event], object] | Mapping[str, Any]] | None = None,
    on_sample: Callable[[Sample], object] | None = None,
    **options: Any,
) -> Experiment:
    """Defines an experiment. `options` are the other keys of the YAML form, such as `name`."""
    parts = {"variants": variants, "split": split, "derive": derive, "on_sample": on_sample}
    return parse_experiment(parts | options)
