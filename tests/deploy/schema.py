"""The `definitions` of values.schema.json, made from the config types.

After changing one of those types, run `python -m tests.deploy.schema`.
"""

import json

import msgspec

from exporter.config.decision import DeclaredDecision
from exporter.config.derive import Derive
from exporter.config.experiment import KEYS, Options, Variant
from exporter.config.settings import Settings
from exporter.config.splits import DECLARED_SPLITS, SplitContext
from exporter.core.counters import DURATION_BOUNDS
from exporter.core.facts import MAX_NAME_LENGTH
from exporter.core.metrics import METRICS, SLOW_TURN_RATE
from exporter.core.outcomes import OutcomeOptions
from exporter.core.rules import Event
from tests.deploy.helm import CHART

PATH = CHART / "values.schema.json"
_SET_BY_CHART = (
    "state_root",
    "openhands_root",
    "traces",
    "data_dir",
    "tokens_file",
    "listen",
    "stay_up",
)
_TEXT = {"type": "string", "minLength": 1}
_NAME = {"pattern": r"\S", "maxLength": MAX_NAME_LENGTH}


def definitions():
    kinds = [Settings, Options, Variant, Derive, OutcomeOptions, DeclaredDecision]
    kinds += DECLARED_SPLITS.values()
    _, found = msgspec.json.schema_components(kinds, ref_template="#/definitions/{name}")
    found = {name: _plain(schema) for name, schema in found.items()}

    for name in _SET_BY_CHART:
        del found["Settings"]["properties"][name]

    found["Experiment"] = experiment = found.pop("Options")
    experiment["properties"] |= {
        "variants": _map("Variant", _NAME | {"pattern": r"^[^/\\]*[^/\\\s][^/\\]*$"})
        | {"minProperties": 2},
        "name": _TEXT | _NAME,
        "control": _TEXT,
        "force": _TEXT,
        "derive": _map("Derive", _NAME),
        "outcomes": _map("OutcomeOptions", _NAME),
        "split": _ref("Split"),
        "decision": _ref("Decision"),
        "slow_turn_seconds": {"enum": list(DURATION_BOUNDS)},
    }
    experiment["properties"]["metrics"]["items"] = _ref("Metric")
    experiment["properties"]["segments"]["items"] = _TEXT | _NAME | {"not": {"const": "userId"}}
    found["Metric"] = {
        "type": "string",
        "if": {"pattern": r"^(custom|outcome|costUsdPer)\."},
        "else": {"enum": [*(metric.key for metric in METRICS), SLOW_TURN_RATE]},
    }
    found["Margin"] = {
        "type": ["number", "string"],
        "exclusiveMinimum": 0,
        "pattern": r"^[0-9.]+ ?(pp|%)?$",
    }
    found["Decision"] = decision = found.pop("DeclaredDecision")
    decision["properties"] = {
        "goal": _ref("Metric"),
        "guardrails": _map("Margin", _ref("Metric")),
        "auto_stop": {"type": "boolean"},
    }
    decision["anyOf"] = [{"required": ["goal"]}, {"required": ["guardrails"]}]
    assert {*experiment["properties"], "on_sample"} == set(KEYS)
    # Helm sorts keys, so the first variant would no longer be the control.
    experiment["if"] = {"required": ["retired"], "properties": {"retired": {"const": True}}}
    # A discovered experiment takes the options that name no variant.
    needing_variants = ("variants", "control", "force", "split", "decision")
    experiment["else"] = {
        "minProperties": 1,
        "dependencies": {key: sorted({"variants", "control"} - {key}) for key in needing_variants},
    }

    found["Split"] = {
        "type": "object",
        "required": ["by"],
        "properties": {"by": {"enum": list(DECLARED_SPLITS)}},
        "allOf": [
            {"if": {"properties": {"by": {"const": by}}}, "then": _ref(kind.__name__)}
            for by, kind in DECLARED_SPLITS.items()
        ],
    }
    _narrow(found["Derive"], Event)
    found["Derive"]["required"] = ["event"]
    for kind in DECLARED_SPLITS.values():
        _narrow(found[kind.__name__], SplitContext)
    return found


def _narrow(struct, subject):
    """Adds what the types leave to their own code. Paths start at a field of `subject`."""
    path = {"type": "string", "pattern": rf"^({'|'.join(subject.__struct_encode_fields__)})(\.|$)"}
    # A condition's values must be text, since Helm turns NO into false and 1.10 into 1.1, while
    # "true" and "404" match a boolean and a number too.
    text = ["string", "null"]
    wanted = {"type": [*text, "array"], "items": {"type": text}}
    narrower = {
        "where": {"propertyNames": path, "additionalProperties": wanted},
        "holdout": {"minimum": 0, "maximum": 1},
        "then": _ref("Split"),
        "value": path,
        "variant": _TEXT,
        "event": {"minLength": 1, "minItems": 1},
    }
    for key, schema in struct["properties"].items():
        schema |= narrower.get(key, {})


def _ref(name):
    return {"$ref": f"#/definitions/{name}"}


def _map(name, keys):
    return {"type": "object", "propertyNames": keys, "additionalProperties": _ref(name)}


def _plain(struct):
    """Without prose, defaults or "or null", so that Helm's message is about the one mistake."""

    def field(schema):
        kinds = [kind for kind in schema.get("anyOf", [schema]) if kind != {"type": "null"}]
        schema = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
        return {k: v for k, v in schema.items() if k not in ("default", "description")}

    rest = {k: v for k, v in struct.items() if k not in ("title", "description") and v != []}
    return rest | {"properties": {k: field(v) for k, v in struct["properties"].items()}}


if __name__ == "__main__":
    schema = json.loads(PATH.read_text()) | {"definitions": definitions()}
    PATH.write_text(json.dumps(schema, indent=2) + "\n")
