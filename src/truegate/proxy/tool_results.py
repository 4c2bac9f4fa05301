"""The results of tool calls, which an agent tells its model in its next request."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from truegate.core.jsontext import Json, encode, unpacked
from truegate.core.records import ToolCall
from truegate.providers.fields import arguments_of
from truegate.providers.wire.format import Body, mappings_in, parts_in

# OpenAI's formats cannot mark a failure. So the Agents SDK, LangGraph and pydantic-ai word one.
_RAISED = re.compile(
    r"\AAn error occurred while running the tool\."
    r"|(Please fix your mistakes|(Please fix the error|Fix the errors) and try again)\.\Z"
)


class Told(NamedTuple):
    """A result, and its call as the request repeats it. A request need not repeat the call."""

    call_id: Json
    name: Json
    arguments: Json
    result: Json
    ok: bool


class ToolResults:
    """Gives each result to the call that it answers. A request repeats all the earlier ones."""

    def __init__(self) -> None:
        self._known: Counter[bytes] = Counter()
        self._open: list[tuple[list[ToolCall], int]] = []

    def expect(self, calls: list[ToolCall]) -> None:
        """The list is changed as results come. A tool that the provider ran has its own."""
        self._open += [(calls, at) for at, call in enumerate(calls) if call.result is None]

    def read(self, body: Body) -> None:
        seen: Counter[bytes] = Counter()
        for told in _told(body):
            seen[key := encode(told)] += 1
            if seen[key] > self._known[key]:
                self._known[key] += 1
                self._give(told)

    def _give(self, told: Told) -> None:
        waiting = [(number, calls[at]) for number, (calls, at) in enumerate(self._open)]
        named = [it for it in waiting if told.name in (None, it[1].name)]
        same = [it for it in named if it[1].arguments == told.arguments]
        for number, call in (same or named)[:1]:
            calls, at = self._open.pop(number)
            result = _as_data(told.result)
            raised = isinstance(result, str) and _RAISED.search(result)
            calls[at] = structs.replace(call, result=result, ok=told.ok and not raised)


def _as_data(result: Json) -> Json:
    texts = [part.get("text") for part in mappings_in(result)]
    if texts and all(
        isinstance(text, str) and "type" in it for text, it in zip(texts, result, strict=False)
    ):
        result = "".join(map(str, texts))
    return data if isinstance(data := unpacked(result), dict | list) else result


def _told(body: Body) -> Iterator[Told]:
    """In any of the four formats, whose shapes do not overlap."""
    asked: dict[str, tuple[Json, Json]] = {}

    def told(call_id: Json, result: Json, ok: bool = True, name: Json = None) -> Told:
        return Told(call_id, *asked.get(str(call_id), (name, None)), result, ok)

    for item in _items(body):
        match item:
            case {"id": call_id, "function": {"name": name} as function}:
                asked[str(call_id)] = name, arguments_of(function.get("arguments"))
            case {"type": "function_call" | "custom_tool_call", "call_id": call_id, "name": name}:
                given = (
                    arguments_of(item["arguments"]) if "arguments" in item else item.get("input")
                )
                asked[str(call_id)] = name, given
            case {"type": "tool_use", "id": call_id, "name": name}:
                asked[str(call_id)] = name, item.get("input")
            case {"role": "tool" | "function"}:
                yield told(item.get("tool_call_id"), item.get("content"), name=item.get("name"))
            case {"type": str(kind), "call_id": call_id} if kind.endswith("_call_output"):
                yield told(call_id, item.get("output"))
            case {"type": "tool_result", "tool_use_id": call_id}:
                yield told(call_id, item.get("content"), not item.get("is_error"))
            case {"functionResponse": dict(said)} | {"function_response": dict(said)}:
                result = said.get("response")
                failed = isinstance(result, dict) and bool(result.get("error"))
                yield told(said.get("id"), result, not failed, said.get("name"))


def _items(body: Body) -> Iterator[Body]:
    for message in mappings_in(body.get("messages")):
        yield message
        yield from mappings_in(message.get("content"))
        yield from mappings_in(message.get("tool_calls"))
    yield from mappings_in(body.get("input"))
    yield from parts_in(body.get("contents"), "parts")
