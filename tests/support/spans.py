"""Spans as agent frameworks send them. Every text in them holds the word CANARY."""

import base64
import itertools
import json
from copy import deepcopy

START = 1_780_000_000
_ids = itertools.count(1)


def _value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_value, value))}}
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}
    return {kind[type(value)]: str(value) if type(value) is int else value}


def _attributes(values):
    return [{"key": key, "value": _value(v)} for key, v in values.items() if v is not None]


def flag(variant, subject="s1", key="exp", **results):
    values = {f"feature_flag.result.{name}": value for name, value in results.items()}
    values |= {"feature_flag.key": key, "feature_flag.context.id": subject}
    values["feature_flag.result.variant"] = variant
    return {"name": "feature_flag.evaluation", "attributes": _attributes(values)}


def exception(name):
    values = {"exception.type": name, "exception.message": "CANARY"}
    return {"name": "exception", "attributes": _attributes(values)}


def span(attributes, *children, error=None, events=(), **fields):
    """A tree of spans. `trace` gives it ids and times."""
    status = {"code": 2, "message": f"{error} CANARY"} if error else {}
    attributes = _attributes(attributes | {"input.value": "CANARY prompt"})
    own = {"name": "CANARY", "flags": 0x100, "attributes": attributes, "status": status}
    return own | {"events": list(events), "children": children} | fields


def plain(*children, session=None, **options):
    return span({"http.request.method": "POST", "session.id": session}, *children, **options)


def agent(*children, session="s1", **options):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": session}
    return span(attributes | {"gen_ai.usage.input_tokens": 999}, *children, **options)


def chain(*children, session="s1", **options):
    return span({"openinference.span.kind": "CHAIN", "session.id": session}, *children, **options)


def model(*children, tokens=(1000, 100), name="gpt-4o", session="s1", cost=None, **options):
    """With no `tokens`, it has no finish reason either, unless `finish` gives one."""
    kinds = ("input_tokens", "output_tokens", "cache_read.input_tokens")
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": session,
        "gen_ai.request.model": name,
        "gen_ai.response.finish_reasons": options.pop("finish", ["stop"] if tokens else None),
        "operation.cost": cost,
    }
    usage = {f"gen_ai.usage.{kind}": n for kind, n in zip(kinds, tokens, strict=False)}
    return span(attributes | usage, *children, **options)


def tool(*children, called="search", **options):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": called}
    return span(attributes, *children, **options)


def trace(root, start=START):
    """The spans in the order in which they end. Each start and end takes a second."""
    trace_id, seconds, spans = f"{next(_ids):032x}", itertools.count(int(start)), []

    def visit(node, parent):
        own = {"traceId": trace_id, "spanId": f"{next(_ids):016x}", "parentSpanId": parent} | node
        own["startTimeUnixNano"] = str(next(seconds) * 10**9)
        for child in own.pop("children"):
            visit(child, own["spanId"])
        spans.append(own | {"endTimeUnixNano": str(next(seconds) * 10**9)})

    visit(root, "")
    return spans


def as_json(spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def as_protobuf(spans):
    from google.protobuf.json_format import Parse
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    spans = deepcopy(spans)
    for each in spans:
        for key in ("traceId", "spanId", "parentSpanId"):
            each[key] = base64.b64encode(bytes.fromhex(each[key])).decode()
    return Parse(as_json(spans), ExportTraceServiceRequest()).SerializeToString()
