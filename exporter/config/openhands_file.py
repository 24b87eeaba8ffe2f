"""Reads an OpenHands automation request, or its experiment_config.json, under OpenHands' rules."""

import json
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct, structs

from exporter.config.decision import parse_decision
from exporter.config.derive import Derive
from exporter.config.experiment import Experiment, Options, Plugin, Variant, check_name
from exporter.config.outcomes import parse_outcome
from exporter.config.splits import split_by_session_hash
from exporter.config.validation import ConfigError, convert, convert_each, suggestion
from exporter.errors import UserError

MAX_VARIANTS = 10
_Profile = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
# A request's `name` is the automation's. Our other keys mean nothing to OpenHands.
_OUR_KEYS = frozenset(Options.__struct_fields__) - {"name"}


class _Automation(Experiment, frozen=True):
    source: ClassVar[str | None] = "openhands"


class _Request(Struct):
    experiment_id: str | None = None
    variants: list[Any] | None = None
    plugins: Any = None
    model: _Profile | None = None  # for the variants that name none
    derive: Any = None
    outcomes: Any = None
    decision: Any = None


_KEYS = _OUR_KEYS | set(_Request.__struct_fields__)


class _Variant(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=100)]
    weight: Annotated[int, Meta(ge=1, le=2**53)]
    plugins: Annotated[list[dict[str, Any]], Meta(min_length=1)]
    model: _Profile | None = None


def parse_automation(path: Path, content: bytes) -> Experiment:
    try:
        document = json.loads(content)
        json.dumps(document, ensure_ascii=False).encode()  # no response can hold half a character
    except json.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: invalid JSON: {error.msg}") from None
    except UnicodeError:
        raise UserError(f"{path}: holds text that is not valid Unicode; save it as UTF-8") from None
    except (ValueError, RecursionError):
        raise UserError(f"{path}: nested too deeply, or a number is too long") from None
    try:
        return _experiment(document)
    except ConfigError as error:
        raise UserError(f"{path}: {error}") from None


def _experiment(document: Any) -> Experiment:
    request: _Request = convert(document, _Request)
    # OpenHands gains keys with each release, so only a near miss of one that we use is an error.
    for key in sorted(document.keys() - _KEYS - {"name"}):
        if key in Experiment.__struct_fields__:
            raise ConfigError("has no place in an automation; use YAML or Python", key)
        if hint := suggestion(key, _KEYS):
            raise ConfigError(f"unknown setting{hint}", key)
    if request.variants is None:
        raise ConfigError("needs `variants` and `experiment_id`; `plugins` alone is no A/B test")
    if request.plugins is not None:
        raise ConfigError("cannot stand beside `variants`; list them in each variant", "plugins")
    if (name := request.experiment_id) is None:
        raise ConfigError("needs `experiment_id`, the experiment's name")
    check_name(name, "experiment_id")
    if not 2 <= (count := len(request.variants)) <= MAX_VARIANTS:
        raise ConfigError(f"OpenHands takes 2 to {MAX_VARIANTS}, not {count}", "variants")

    variants, weights = {}, {}
    for index, definition in enumerate(request.variants):
        place = f"variants[{index}]"
        variant: _Variant = convert(definition, _Variant, place)
        check_name(variant.name, place, "name")
        if variant.name in variants:
            raise ConfigError(f"another variant is named {variant.name!r}", place, "name")
        weights[variant.name] = variant.weight
        variants[variant.name] = Variant(
            plugins=[_plugin(p, place, f"plugins[{n}]") for n, p in enumerate(variant.plugins)],
            model=variant.model or request.model,
            tags={"experimentid": name, "variant": variant.name},
        )
    options = {key: value for key, value in document.items() if key in _OUR_KEYS}
    decision, auto_stop = parse_decision(request.decision)
    return _Automation(
        variants=variants,
        split=split_by_session_hash(weights),
        derive=convert_each(request.derive, Derive.parse, "derive"),
        outcomes=convert_each(request.outcomes, parse_outcome, "outcomes"),
        decision=decision,
        auto_stop=auto_stop,
        **structs.asdict(convert(options | {"name": name}, Options)),
    )


def _plugin(fields: dict[str, Any], *place: str) -> Plugin:
    known = {key: value for key, value in fields.items() if key in Plugin.__struct_fields__}
    plugin: Plugin = convert(known, Plugin, *place)  # OpenHands ignores a plugin's other keys
    path = PurePosixPath(plugin.repo_path or "")
    if path.is_absolute() or ".." in path.parts:
        raise ConfigError("must be a relative path with no `..`", *place, "repo_path")
    return plugin
