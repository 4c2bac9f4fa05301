"""A trace's tool calls: those that a model asked for, joined with those that have a span."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from truegate.core.jsontext import Json, unpacked
from truegate.importers.otel.messages import Message
from truegate.importers.otel.tree import Node, innermost
from truegate.providers.fields import arguments_of


@dataclass
class _Call:
    at: int
    id: str
    name: str
    arguments: Json
    result: Json = None
    ok: bool = True
    has_span: bool = False


def tool_calls(nodes: Sequence[Node]) -> list[dict[str, Json]] | None:
    """The calls in order, or None if the trace would not show one."""
    speakers = innermost(nodes, lambda it: it.step.kind in ("model", "app") and it.step.said)
    calls: list[_Call] = []
    for node in speakers:
        new_results = takewhile(lambda it: it.role != "assistant", reversed(node.step.asked))
        for message in [*reversed([*new_results]), *node.step.said]:
            calls += [_Call(node.span.end, *request) for request in message.requests]
            if message.role == "tool":
                _answer(calls, message)
    for node in _tool_spans(nodes):
        _join(calls, node)
    if not calls and not any(node.step.kind == "model" for node in speakers):
        return None
    return [
        {"name": it.name, "arguments": it.arguments, "result": unpacked(it.result), "ok": it.ok}
        for it in sorted(calls, key=lambda call: call.at)
    ]


def _answer(calls: list[_Call], message: Message) -> None:
    """Some models use an id again or give none, so a result goes to the oldest call that waits."""
    for call in calls:
        if call.result is None and (
            call.id == message.call_id or not (call.id and message.call_id)
        ):
            call.result = message.content
            return


def _tool_spans(nodes: Sequence[Node]) -> Iterator[Node]:
    """Each once, though two instrumentations may have wrapped it."""
    for node in nodes:
        parent = node.parent
        is_repeat = parent and parent.step.kind == "tool" and _name(parent) == _name(node)
        if node.step.kind == "tool" and not is_repeat:
            yield node


def _name(node: Node) -> str:
    return node.step.tool or node.span.name.removeprefix("execute_tool ") or "unnamed"


def _join(calls: list[_Call], node: Node) -> None:
    step, name, arguments = node.step, _name(node), arguments_of(node.step.input)
    waiting = [call for call in calls if not call.has_span]
    named = [it for it in waiting if it.name == name and not (it.id and step.call_id)]
    same = [it for it in waiting if it.id and it.id == step.call_id]
    same = same or [it for it in named if it.arguments == arguments] or named
    if not same:
        calls.append(_Call(node.span.start, step.call_id, name, arguments))
    call = same[0] if same else calls[-1]
    call.has_span, call.ok = True, not node.span.failed
    call.result = call.result if step.output is None else step.output
