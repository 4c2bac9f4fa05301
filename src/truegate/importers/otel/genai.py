"""A span read by OpenTelemetry's GenAI conventions, old and new, and OpenLLMetry's additions."""

import re
from contextlib import suppress

from truegate.core.jsontext import Json, as_text, decode, unpacked
from truegate.importers.otel.attributes import Attributes, indexed
from truegate.importers.otel.messages import Message, is_part, messages_in
from truegate.importers.otel.spans import Event, Span
from truegate.importers.otel.steps import Kind, Step, document, whole_number
from truegate.providers.fields import text_or_none, usage_of
from truegate.providers.recorded_calls import first_of

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion"), "model"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "workflow", "agent", "task"), "app"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("embeddings", "embedding", "create_agent"), "other"),
    "retrieval": "retrieval",
}
_KIND_KEYS = ("gen_ai.operation.name", "traceloop.span.kind", "llm.request.type")
_INPUT_KEYS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.retrieval.query.text",
    "traceloop.entity.input",
)
_OUTPUT_KEYS = ("gen_ai.tool.call.result", "traceloop.entity.output")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_CUT = "its `{}` cannot be read. A limit on the length of attributes may have cut it"


def read_step(span: Span) -> Step:
    """Raises ValueError."""
    given: Attributes = {}
    for event in span.events:  # Content may be in an event, under the same names.
        given |= event.attributes
    given |= span.attributes
    asked = _listed(given, "gen_ai.input.messages", "user") or _older(given, "prompt", "user")
    asked = asked or [it for event in span.events for it in _sent(event)]
    if not any(message.role == "system" for message in asked):
        asked = _instructions(given) + asked
    said = _listed(given, "gen_ai.output.messages", "assistant")
    said = said or _older(given, "completion", "assistant") or _chosen(span.events)
    named = (_KINDS.get(as_text(given.get(key))) for key in _KIND_KEYS)
    unnamed: Kind = "model" if asked or "gen_ai.request.model" in given else "other"
    documents = _documents(given)
    kind = next(filter(None, named), unnamed) if documents is None else "retrieval"
    # A model's further messages are other choices, which the app did not use.
    replies = [at for at, message in enumerate(said) if message.role == "assistant"]
    if kind == "model" and replies[1:] and all(said[at].content for at in replies):
        said = said[: replies[1]]
    tokens = (
        whole_number(first_of(given, (f"gen_ai.usage.{new}_tokens", f"gen_ai.usage.{old}_tokens")))
        for new, old in (("input", "prompt"), ("output", "completion"))
    )
    return Step(
        kind=kind,
        asked=asked,
        said=said,
        input=_decorated(given, _INPUT_KEYS, "inputs"),
        output=_decorated(given, _OUTPUT_KEYS, "outputs"),
        documents=documents,
        usage=usage_of(*tokens),
        model=text_or_none(first_of(given, ("gen_ai.response.model", "gen_ai.request.model"))),
        tool=as_text(first_of(given, ("gen_ai.tool.name", "traceloop.entity.name"), "")),
        call_id=as_text(given.get("gen_ai.tool.call.id", "")),
    )


def _listed(given: Attributes, name: str, role: str) -> list[Message]:
    if not (value := given.get(name)):
        return []
    items = unpacked(value)
    items = [unpacked(item) for item in items] if isinstance(items, list) else items
    if (messages := messages_in(items, role)) is None:
        raise ValueError(_CUT.format(name))
    return messages


def _instructions(given: Attributes) -> list[Message]:
    if not (value := unpacked(given.get("gen_ai.system_instructions"))):
        return []
    return messages_in({"parts": value}, "system") or []


def _older(given: Attributes, side: str, role: str) -> list[Message]:
    """From `gen_ai.prompt.0.content` and its kin, or from one text under `gen_ai.prompt`."""
    if isinstance(whole := given.get(name := f"gen_ai.{side}"), str):
        value = unpacked(whole)
        value = value.get("messages", value) if isinstance(value, dict) else value
        return messages_in(value) or [Message(role, whole)]
    items = [
        {
            "role": item.get("role"),
            "content": _parts(item.get("content", item.get("user"))),
            "tool_call_id": item.get("tool_call_id"),
            "tool_calls": [
                {key.removeprefix("function."): value for key, value in call.items()}
                for call in indexed(item, "tool_calls")
            ],
        }
        for item in indexed(given, name)
    ]
    return messages_in(items, role) or []


def _parts(content: Json) -> Json:
    """An attribute holds a message's parts as JSON text. Any other JSON is what was said."""
    parts = unpacked(content)
    return parts if isinstance(parts, list) and any(map(is_part, parts)) else content


def _body(event: Event) -> dict[str, Json]:
    """A log record has a body. A span's event has it as JSON, or as attributes."""
    body = event.body or unpacked(event.attributes.get("gen_ai.event.content"))
    return body if isinstance(body, dict) else event.attributes


def _sent(event: Event) -> list[Message]:
    if not (found := _MESSAGE_EVENT.fullmatch(event.name)):
        return []
    body = _body(event)
    return messages_in(body | {"content": _parts(body.get("content"))}, found[1]) or []


def _chosen(events: list[Event]) -> list[Message]:
    for body in (_body(event) for event in events if event.name == "gen_ai.choice"):
        flat = {key.removeprefix("message."): value for key, value in body.items()}
        message = unpacked(body.get("message", flat))
        if not isinstance(message, dict):
            message = {"content": _parts(body["message"])}
        return messages_in({"tool_calls": body.get("tool_calls")} | message, "assistant") or []
    return []


def _documents(given: Attributes) -> list[Json] | None:
    if (listed := unpacked(given.get(name := "gen_ai.retrieval.documents"))) is None:
        return None
    if not isinstance(listed, list):
        raise ValueError(_CUT.format(name))
    found = [
        document(first_of(it, ("content", "text", "page_content")), it.get("id"), it.get("score"))
        if isinstance(it, dict)
        else it
        for it in map(unpacked, listed)
    ]
    return [it for it in found if it is not None]


def _decorated(given: Attributes, keys: tuple[str, ...], wrapper: str) -> Json:
    """A value, without what OpenLLMetry's decorators and callbacks put around it."""
    match value := unpacked(first_of(given, keys)):
        case {"args": [only], "kwargs": dict(named)} if not named:
            return only
        case {"args": [], "kwargs": named}:
            return named
        case {"kwargs": _} if wrapper in value:
            return value[wrapper]
        case str() if keys[-1] in given and value.startswith('"'):  # They write text as JSON too.
            with suppress(ValueError):
                return decode(value)
    return value
