"""Spans, and the shapes in which tools export them."""

import base64
import json
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

EPOCH_MS = 1_750_000_000_000


class Span(NamedTuple):
    """Its times are milliseconds, and each of its `events` is a name and attributes."""

    id: int
    parent: int
    attributes: dict
    start: int
    end: int
    trace: int
    failed: bool
    events: tuple


def span(number, attributes, parent=0, *, end=None, trace=1, failed=False, events=()):
    return Span(number, parent, attributes, number, end or number + 1, trace, failed, events)


def text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def chat(asked, said, tokens=(10, 5)):
    """A model's attributes in the GenAI conventions. Text stands for one message."""
    asked = [text("user", asked)] if isinstance(asked, str) else asked
    said = [text("assistant", said)] if isinstance(said, str) else said
    usage = zip(("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"), tokens, strict=False)
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.response.model": "m",
        "gen_ai.input.messages": json.dumps(asked),
        "gen_ai.output.messages": json.dumps(said),
        **dict(usage),
    }


def step(kind, given=None, result=None, **more):
    """A span's attributes in the OpenInference conventions."""
    attributes = {"openinference.span.kind": kind} | more
    for side, value in (("input", given), ("output", result)):
        if value is not None:
            is_text = isinstance(value, str)
            attributes[f"{side}.value"] = value if is_text else json.dumps(value)
            attributes[f"{side}.mime_type"] = "text/plain" if is_text else "application/json"
    return attributes


def documents(*items, name="retrieval.documents"):
    return {
        f"{name}.{index}.document.{key}": value
        for index, item in enumerate(items)
        for key, value in (item if isinstance(item, dict) else {"content": item}).items()
    }


def _pairs(attributes, snake=False):
    def typed(value):
        kind = {str: "string", int: "int", float: "double", bool: "bool"}[type(value)]
        return {kind + ("_value" if snake else "Value"): str(value) if kind == "int" else value}

    return [{"key": key, "value": typed(value)} for key, value in attributes.items()]


def _otlp_span(it, protobuf=False, snake=False):
    def named(number, size):
        raw = number.to_bytes(size)
        return "" if not number else base64.b64encode(raw).decode() if protobuf else raw.hex()

    fields = {
        "traceId": named(it.trace, 16),
        "spanId": named(it.id, 8),
        "parentSpanId": named(it.parent, 8),
        "startTimeUnixNano": str((EPOCH_MS + it.start) * 10**6),
        "endTimeUnixNano": str((EPOCH_MS + it.end) * 10**6),
        "status": {"code": "STATUS_CODE_ERROR" if protobuf else 2} if it.failed else {},
        "attributes": _pairs(it.attributes, snake),
        "events": [{"name": name, "attributes": _pairs(own, snake)} for name, own in it.events],
    }
    if snake:
        return {
            "".join(f"_{c.lower()}" if c.isupper() else c for c in k): v for k, v in fields.items()
        }
    return fields


def _request(spans, outer="resourceSpans", inner="scopeSpans", **spelling):
    return {
        outer: [{"resource": {}, inner: [{"spans": [_otlp_span(it, **spelling) for it in spans]}]}]
    }


def otlp(spans):
    return json.dumps(_request(spans), indent=1)


def _iso(milliseconds):
    return (
        datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=EPOCH_MS + milliseconds)
    ).isoformat()


def _jaeger(it):
    def tags(attributes):
        return [{"key": key, "type": "string", "value": value} for key, value in attributes.items()]

    return {
        "traceID": f"{it.trace:016x}",
        "spanID": f"{it.id:x}",
        "operationName": "work",
        "references": [{"refType": "CHILD_OF", "spanID": f"{it.parent:x}"}] if it.parent else [],
        "startTime": (EPOCH_MS + it.start) * 1000,
        "duration": (it.end - it.start) * 1000,
        "tags": tags(it.attributes | ({"error": True} if it.failed else {})),
        "logs": [{"fields": tags({"event": name} | own)} for name, own in it.events],
    }


def _nested(attributes):
    """As Phoenix stores them: a mapping for each dot, and a list for each index."""

    def listed(node):
        if not isinstance(node, dict):
            return node
        items = {key: listed(value) for key, value in node.items()}
        return list(items.values()) if all(map(str.isdigit, items)) and items else items

    tree = {}
    for key, value in attributes.items():
        *path, last = key.split(".")
        node = tree
        for name in path:
            node = node.setdefault(name, {})
        node[last] = value
    return listed(tree)


def _phoenix(it, shape=dict):
    attributes = dict(it.attributes)
    return {
        "id": "U3Bhbjox",
        "context": {"trace_id": f"{it.trace:032x}", "span_id": f"{it.id:016x}"},
        "span_kind": attributes.pop("openinference.span.kind", "UNKNOWN"),
        "parent_id": f"{it.parent:016x}" if it.parent else None,
        "start_time": _iso(it.start),
        "end_time": _iso(it.end),
        "status_code": "ERROR" if it.failed else "OK",
        "attributes": shape(attributes),
        "events": [{"name": name, "attributes": own} for name, own in it.events],
    }


def _frame_row(it):
    row = _phoenix(it, _nested)
    for column in ("context", "attributes"):
        row |= {f"{column}.{key}": value for key, value in row.pop(column).items()}
    times = {"start_time": EPOCH_MS + it.start, "end_time": EPOCH_MS + it.end}
    return row | times | {"attributes.llm.tools": None}


def _lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


SHAPES = {
    "otlp": otlp,
    "collector": lambda spans: _lines(_request([it]) for it in spans),
    "array": lambda spans: json.dumps([_request([it], protobuf=True) for it in spans]),
    "snake_case": lambda spans: json.dumps(
        _request(spans, "resource_spans", "scope_spans", snake=True)
    ),
    "tempo": lambda spans: json.dumps(
        _request(spans, "batches", "instrumentationLibrarySpans", protobuf=True)
    ),
    "tempo_v2": lambda spans: json.dumps({"trace": _request(spans, protobuf=True), "metrics": {}}),
    "jaeger": lambda spans: json.dumps(
        {"data": [{"traceID": "1", "spans": [*map(_jaeger, spans)]}], "total": 0}
    ),
    "phoenix": lambda spans: json.dumps({"data": [*map(_phoenix, spans)], "next_cursor": None}),
    "phoenix_nested": lambda spans: _lines(_phoenix(it, _nested) for it in spans),
    "phoenix_frame": lambda spans: json.dumps([*map(_frame_row, spans)]),
}


def records(project, name="cases.jsonl"):
    return [json.loads(line) for line in (project.folder / name).read_bytes().splitlines()]


def imported(project, *spans, flags=(), code=0):
    """Import spans into `cases.jsonl`, and return what was printed."""
    project.write("traces.json", otlp(spans))
    return project.cli(
        "import", "otel", "traces.json", "--into", "cases.jsonl", *flags, code=code
    ).output
