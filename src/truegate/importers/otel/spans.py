"""One record for a span, from the shapes in which OTLP, the SDKs, Jaeger and Phoenix write it."""

import base64
import re
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from truegate.core.jsontext import Json, as_text, unpacked
from truegate.importers.otel.attributes import Attributes, any_value, attributes_of, flattened
from truegate.importers.otel.exports import folded

_TRACE_DIGITS, _SPAN_DIGITS = 32, 16
_HEX = re.compile(r"(?:0x)?([0-9a-f]+)")
_BASE64 = {
    _TRACE_DIGITS: re.compile(r"[\w+/-]{22}(==)?", re.A),
    _SPAN_DIGITS: re.compile(r"[\w+/-]{11}=?", re.A),
}
_ERROR_CODES = ("2", "ERROR", "STATUS_CODE_ERROR")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Only these are read, so no others take room in the spool.
_READ = (
    *("gen_ai.", "llm.", "openinference.", "input.", "output.", "tool.", "tool_call."),
    *("retrieval.", "reranker.", "traceloop."),
)


class Event(Struct, frozen=True, array_like=True):
    """A span's event or a log record. Only the latter has a `body`."""

    name: str
    attributes: Attributes
    body: Json = None


class Span(Struct, frozen=True, array_like=True):
    """A span, with times in nanoseconds, or 0 where it has none.

    A log record is one that `is_log`, and holds an event of the span with its `id`. One that could
    not be read has only a `problem`.
    """

    trace: str
    id: str
    parent: str = ""
    name: str = ""
    start: int = 0
    end: int = 0
    failed: bool = False
    attributes: Attributes = {}
    events: list[Event] = []
    is_log: bool = False
    export: int = 0  # Which of an import's files it is in.
    problem: str = ""


def span_of(record: Json) -> Span | None:
    """None for what is neither a span nor a GenAI event of one."""
    if not isinstance(record, dict):
        return None
    fields = {folded(key): value for key, value in record.items() if value is not None}
    if isinstance(context := fields.get("context"), dict):
        fields |= {f"context.{folded(key)}": value for key, value in context.items()}
    trace = _id(fields.get("traceid") or fields.get("context.traceid"), _TRACE_DIGITS)
    own = _id(fields.get("spanid") or fields.get("context.spanid"), _SPAN_DIGITS)
    if not (trace and own):
        return None
    try:
        if fields.keys() & {"body", "eventname", "timeunixnano", "observedtimeunixnano"}:
            return _log(trace, own, fields)
        return _span(trace, own, fields, record)
    except ValueError as error:
        return Span(trace, own, problem=f"a span cannot be read: {error}")


def _span(trace: str, own: str, fields: dict[str, Json], record: dict[str, Json]) -> Span:
    # Phoenix's tables give each attribute a column.
    columns = {key[11:]: value for key, value in record.items() if key.startswith("attributes.")}
    attributes = attributes_of(fields.get("attributes", fields.get("tags"))) | flattened(columns)
    if kind := fields.get("spankind"):
        attributes.setdefault("openinference.span.kind", kind)
    start, end = _times(fields)
    events = map(_event, _mappings(fields.get("events", fields.get("logs")), "events"))
    return Span(
        trace,
        own,
        parent=_id(_parent(fields), _SPAN_DIGITS),
        name=as_text(fields.get("name", fields.get("operationname", ""))),
        start=start,
        end=end,
        failed=_has_failed(fields, attributes),
        attributes={key: value for key, value in attributes.items() if key.startswith(_READ)},
        events=[event for event in events if event.name.startswith("gen_ai.")],
    )


def _log(trace: str, own: str, fields: dict[str, Json]) -> Span | None:
    attributes = attributes_of(fields.get("attributes"))
    name = as_text(fields.get("eventname") or attributes.get("event.name"))
    if not name.startswith("gen_ai."):
        return None
    at = (
        _nanoseconds(fields.get("timeunixnano"), 1)
        or _nanoseconds(fields.get("observedtimeunixnano"), 1)
        or _nanoseconds(fields.get("timestamp", fields.get("observedtimestamp")))
    )
    event = Event(name, attributes, unpacked(any_value(fields.get("body"))))
    return Span(trace, own, start=at, events=[event], is_log=True)


def _event(given: dict[str, Json]) -> Event:
    attributes = attributes_of(given.get("attributes", given.get("fields")))
    return Event(as_text(given.get("name") or attributes.get("event")), attributes)


def _mappings(value: Json, what: str) -> list[dict[str, Json]]:
    items = unpacked(value) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"its {what} are not a list of mappings")
    return items


def _parent(fields: dict[str, Json]) -> Json:
    references = _mappings(fields.get("references"), "references")
    parents = (it.get("spanID") for it in references if it.get("refType") == "CHILD_OF")
    return fields.get("parentspanid") or fields.get("parentid") or next(parents, None)


def _has_failed(fields: dict[str, Json], attributes: Attributes) -> bool:
    status = fields.get("status", fields.get("statuscode", attributes.get("otel.status_code")))
    if isinstance(status, dict):
        status = status.get("code", status.get("status_code"))
    return (
        as_text(status).upper() in _ERROR_CODES
        or attributes.get("error") in (True, "true")
        or "error.type" in attributes
    )


def _id(given: Json, digits: int) -> str:
    """Lower-case hex, so that a trace is the same in every export. All zeros is no id."""
    text = as_text(given).strip() if isinstance(given, str | int) else ""
    if found := _HEX.fullmatch(text.lower()):
        text = found[1].zfill(digits)  # Jaeger drops leading zeros.
    elif _BASE64[digits].fullmatch(text):
        text = base64.b64decode(text.replace("-", "+").replace("_", "/") + "==").hex()
    return text if text.strip("0") else ""


def _times(fields: dict[str, Json]) -> tuple[int, int]:
    if "operationname" in fields:  # Jaeger counts microseconds.
        start = _nanoseconds(fields.get("starttime"), 1000)
        return start, start + _nanoseconds(fields.get("duration"), 1000)
    start, end = (
        _nanoseconds(fields.get(f"{edge}timeunixnano"), 1)
        or _nanoseconds(fields.get(f"{edge}time"))
        for edge in ("start", "end")
    )
    return start, end


def _nanoseconds(given: Json, unit: int | None = None) -> int:
    """From ISO 8601, or from a number of `unit` nanoseconds."""
    if not given:
        return 0
    try:
        if isinstance(given, str) and not given.isdecimal():
            moment = datetime.fromisoformat(given)
            since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
            count = since // timedelta(microseconds=1) * 1000
        else:
            number = given if isinstance(given, float) else int(given)
            # pandas writes any unit, and only one of them gives a date between 1973 and 2262.
            units = (10**power for power in (9, 6, 3) if number * 10**power < 10**20)
            count = int(number * (unit or next(units, 1)))
        if 0 <= count < 2**63:
            return count
    except (ValueError, TypeError, OverflowError):
        pass
    raise ValueError("a time is neither ISO 8601 nor a count since 1970")
