"""Chat messages, from the forms in which conventions, model APIs and LangChain record them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from truegate.core.jsontext import Json, as_text, unpacked
from truegate.providers.fields import arguments_of
from truegate.providers.recorded_calls import first_of

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"} | {
    role: role for role in ("user", "assistant", "system", "developer", "tool")
}
_TEXTS = ("text", "input_text", "output_text", "refusal")
_TEXT_KEYS = {"type", "text", "content", "annotations", "cache_control", "citations"}
_CALLS = ("tool_call", "tool_use", "tool-call", "function_call", "server_tool_call")
_RESULTS = ("tool_call_response", "tool_result", "tool-result", "server_tool_call_response")
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking", "compaction")
_ARGUMENT_KEYS = ("arguments", "args", "input", "server_tool_call")
_RESULT_KEYS = ("response", "result", "content", "output", "server_tool_call_response")
_ID_KEYS = ("tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "call_id", "id")
# Bedrock's and Gemini's parts have no `type`, and are named by their only key.
_WRAPPED = {
    **dict.fromkeys(("toolUse", "functionCall", "function_call"), "tool_use"),
    **dict.fromkeys(("toolResult", "functionResponse", "function_response"), "tool_result"),
}


class Request(NamedTuple):
    """A model's request for a tool."""

    id: str
    name: str
    arguments: Json


class Message(NamedTuple):
    """One message. A tool's has the `call_id` that it answers, and its result for `content`."""

    role: str
    content: Json = ""
    requests: Sequence[Request] = ()
    call_id: str = ""
    has_media: bool = False


def messages_in(value: Json, role: str | None = None) -> list[Message] | None:
    """The messages in a list or a mapping, or None if it holds something else.

    `role` is for a message that names none.
    """
    found: list[Message] = []
    for item in value if isinstance(value, list) else [value]:
        match item:
            case [str(speaker), content] if speaker in _ROLES:
                item = {"role": speaker, "content": content}
            case {"lc": _, "id": [*_, str(kind)], "kwargs": dict(inner)}:
                item = inner | {"type": kind.removesuffix("Chunk").removesuffix("Message").lower()}
            case {"type": str(kind), "data": dict(inner)}:
                item = inner | {"type": kind}
        if not isinstance(item, dict):
            return None
        named = as_text(item.get("role") or item.get("type") or role).lower()
        if not (own := _ROLES.get(named) or (role and named)):
            return None
        found += _split(item, own)
    return found


def _split(item: dict[str, Json], role: str) -> Iterator[Message]:
    """A message, after each result that it carries as a message of its own."""
    content = item.get("parts") or item.get("content")
    parts = [
        _typed(part)
        for part in (content if isinstance(content, list) else [content])
        if part is not None
    ]
    results = [part for part in parts if part["type"] in _RESULTS]
    texts = [first_of(it, ("text", "content", "refusal")) for it in parts if it["type"] in _TEXTS]
    text = "\n".join(as_text(it) for it in texts if it)
    # For Anthropic's API, OpenInference records a result as the user's message.
    if (role == "tool" or item.get("tool_call_id")) and role != "assistant" and not results:
        yield Message("tool", text or content, call_id=_call_id(item))
        return
    listed = unpacked(item.get("tool_calls") or item.get("function_call")) or []
    calls = listed if isinstance(listed, list) else [listed]
    # Some frameworks record a call both among the parts and beside them.
    requests = [_request(call) for call in calls or [it for it in parts if it["type"] in _CALLS]]
    has_media = any(it["type"] not in (*_TEXTS, *_CALLS, *_RESULTS, *_THOUGHTS) for it in parts)
    answers = [Message("tool", first_of(it, _RESULT_KEYS), call_id=_call_id(it)) for it in results]
    own = Message(role, text or as_text(item.get("refusal") or ""), requests, has_media=has_media)
    if role == "assistant":  # A provider's own tool has its result in the message that calls it.
        yield from [own, *answers]
    else:
        yield from answers + [own] * bool(text or has_media or not answers)


def is_part(value: Json) -> bool:
    """Whether it is a part of a message, and no JSON that a user or a model wrote."""
    if not isinstance(value, dict):
        return False
    kind = _typed(value)["type"]
    return (kind in _TEXTS and value.keys() <= _TEXT_KEYS) or kind in (*_CALLS, *_RESULTS)


def _typed(part: Json) -> dict[str, Json]:
    if not isinstance(part, dict):
        return {"type": "text", "text": part}
    for key, kind in _WRAPPED.items():
        if isinstance(part.get(key), dict):
            return {**part[key], "type": kind}
    return part | {"type": as_text(part.get("type") or ("text" if "text" in part else "other"))}


def _call_id(item: dict[str, Json]) -> str:
    return next((as_text(item[key]) for key in _ID_KEYS if item.get(key)), "")


def _request(call: Json) -> Request:
    inner = call.get("function", call) if isinstance(call, dict) else None
    # Passed over, it could be a forbidden call.
    if not isinstance(inner, dict) or not (name := first_of(inner, ("name", "toolName"))):
        raise ValueError("a tool call has no name")
    return Request(_call_id(call), as_text(name), arguments_of(first_of(inner, _ARGUMENT_KEYS)))


def up_to_the_question(messages: Sequence[Message]) -> list[Message]:
    """The messages as far as the user's last, after which the app's own work begins.

    There are none if that one has no text, since the answer is not to an earlier question.
    """
    asked = [at for at, message in enumerate(messages) if message.role == "user"]
    return list(messages[: asked[-1] + 1]) if asked and messages[asked[-1]].content else []


def as_input(messages: Sequence[Message]) -> Json:
    """A lone question as text, and a conversation as Chat Completions has it."""
    written: list[dict[str, Json]] = []
    for message in messages:
        text = "" if message.content is None else as_text(message.content)
        if message.role == "tool":
            written.append({"role": "tool", "tool_call_id": message.call_id, "content": text})
        elif message.requests:
            calls = [_as_call(request) for request in message.requests]
            written.append({"role": message.role, "content": text, "tool_calls": calls})
        elif text and written and message.role == written[-1]["role"] == "user":
            # Left apart, they would be played as two turns, each with a reply.
            written[-1]["content"] += f"\n\n{text}"
        elif text:
            written.append({"role": message.role, "content": text})
    return written[0]["content"] if len(written) == 1 else written


def _as_call(request: Request) -> dict[str, Json]:
    function = {"name": request.name, "arguments": as_text(request.arguments)}
    return {"id": request.id, "type": "function", "function": function}
