"""Tool calls from records, in the shapes that model APIs and benchmarks write them."""

from collections import defaultdict, deque
from collections.abc import Iterator

from msgspec import structs

from truegate.core.cells import structured
from truegate.core.jsontext import MISSING, Json, as_text
from truegate.core.records import ToolCall
from truegate.core.text import excerpt
from truegate.providers.fields import arguments_of

NAME_KEYS = ("name", "tool", "tool_name", "toolName", "function_name")
ARGUMENT_KEYS = (
    *("arguments", "input", "kwargs", "args", "parameters", "params", "inputs", "tool_input"),
    *("toolInput", "tool_args", "tool_arguments", "tool_kwargs", "input_parameters", "raw_input"),
)
_RESULT_KEYS = ("result", "output", "content", "observation", "tool_output", "tool_response")
_CALL_IDS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
# Where some frameworks wrap a call or a result, each as its only key.
_WRAPPERS = {"toolUse": "tool_use", "toolResult": "tool_result", "functionCall": "tool_use"}
_RESULT_TYPES = ("tool_result", "tool-result", "tool-return", "function_call_output")
# LangChain gives a message's role as its `type`.
_ROLES = {"ai": "assistant", "human": "user", "system": "system"}
_NOT_CALLS = ("text", "output_text", "refusal", "thinking", "redacted_thinking", "reasoning")
# Where other formats keep a message's calls.
_UNREAD_KEYS = ("parts", "toolCalls", "toolInvocations", "invalid_tool_calls")
_FAILED = ("error", "failed", "incomplete")
# All that a call without arguments is known to hold. Under any other key they may be hiding.
_ABOUT_A_CALL = {
    *(*NAME_KEYS, *_RESULT_KEYS, *_CALL_IDS, "type", "index", "function", "status", "ok"),
    *("success", "error", "is_error", "isError", "server_name", "server_label", "description"),
    *("timestamp", "time", "duration", "duration_ms", "latency_ms", "step"),
}


def first_of(record: dict[str, Json], keys: tuple[str, ...], default: Json = None) -> Json:
    return next((record[key] for key in keys if key in record), default)


def read_calls(value: Json) -> list[ToolCall]:
    """The calls in a list of calls, of content blocks or of messages, each with its result.

    Anything unknown raises ValueError: passed over, it could be a forbidden call.
    """
    if isinstance(value, str):  # A table's cell.
        value = None if value.strip() == "null" else structured(value)
        if isinstance(value, str):
            raise ValueError(f"{excerpt(value)!r} is not JSON. Write [] for no calls.")
    calls: list[ToolCall] = []
    # Some models use an id again, so a result goes to the oldest call that still waits.
    waiting: defaultdict[str, deque[int]] = defaultdict(deque)
    for item in _items(value):
        if not _is_result(item):
            waiting[as_text(first_of(item, _CALL_IDS))].append(len(calls))
            calls.append(_call(item))
            continue
        call_id = as_text(first_of(item, _CALL_IDS[:-1]))
        if not waiting[call_id] and _has_arguments(item):  # A result that repeats its call.
            calls.append(_call(item))
            continue
        if not waiting[call_id]:
            raise ValueError(f"the result for {excerpt(call_id)!r} follows no call with that id.")
        call = calls[index := waiting[call_id].popleft()]
        result = first_of(item, _RESULT_KEYS)
        calls[index] = structs.replace(call, result=result, ok=call.ok and _succeeded(item))
    return calls


def _items(value: Json) -> Iterator[dict[str, Json]]:
    """Calls and results, out of the messages that hold them."""
    for item in value if isinstance(value, list) else [] if value is None else [value]:
        item = _unwrapped(item)
        if isinstance(item, str) and item:
            yield {"name": item}
        elif not isinstance(item, dict):
            raise _not_a_call(item)
        elif "role" in item and not _is_result(item):
            if isinstance(blocks := item.get("content"), list):
                yield from _items([block for block in blocks if _may_be_call(block, item["role"])])
            yield from _items(item.get("tool_calls") or item.get("function_call"))
            if any(item.get(key) for key in _UNREAD_KEYS):
                raise _not_a_call(item)
        elif item.get("type") not in _NOT_CALLS:
            yield item


def _unwrapped(item: Json) -> Json:
    match item:
        case [dict(action), observation]:  # One of LangChain's intermediate steps.
            return action | {"result": observation}
        case {"type": "tool", "tool_call_id": _}:
            return item | {"role": "tool"}
        case {"type": str(kind)} if kind in _ROLES:
            return {"role": _ROLES[kind]} | item
        case {"part_kind": kind}:  # pydantic-ai's.
            return {"type": kind} | item
        case dict() if len(item) == 1:
            [(key, inner)] = item.items()
            if key in _WRAPPERS and isinstance(inner, dict):
                return inner | {"type": _WRAPPERS[key]}
            return {"type": "text"} if key == "text" else item
    return item


def _has_arguments(item: dict[str, Json]) -> bool:
    return not item.keys().isdisjoint(ARGUMENT_KEYS)


def _may_be_call(block: Json, role: Json) -> bool:
    if not isinstance(block, dict):
        return False
    return _is_result(_unwrapped(block)) or role not in ("user", "system", "developer")


def _is_result(item: dict[str, Json]) -> bool:
    kind = as_text(item.get("type"))
    return item.get("role") in ("tool", "function") or kind.endswith(_RESULT_TYPES)


def _call(item: dict[str, Json]) -> ToolCall:
    inner = item["function"] if isinstance(item.get("function"), dict) else item
    if not isinstance(name := first_of(inner, NAME_KEYS), str) or not name:
        raise _not_a_call(item)
    if server := first_of(item, ("server_name", "server_label")):
        name = f"mcp__{server}__{name}"
    holder = inner if _has_arguments(inner) else item
    if not _has_arguments(holder):
        for key in (it for it in inner | item if it not in _ABOUT_A_CALL and (inner | item)[it]):
            raise ValueError(
                f"the call to {excerpt(name)!r} has no `arguments`, and {key!r} may hold them. "
                "Rename that, or add `arguments: {}`."
            )
    given = (holder[key] for key in ARGUMENT_KEYS if holder.get(key) is not None)
    arguments = arguments_of(next(given, None))
    return ToolCall(name, arguments, first_of(item, _RESULT_KEYS), _succeeded(item))


def _succeeded(item: dict[str, Json]) -> bool:
    ok = first_of(item, ("ok", "success"), MISSING)
    if ok is not MISSING and not isinstance(ok, bool):
        raise ValueError(f"a call's `ok` is {excerpt(as_text(ok))!r}. Write true or false.")
    result = first_of(item, _RESULT_KEYS)
    failed = (
        any(item.get(key) for key in ("error", "is_error", "isError", "tool_call_error"))
        or item.get("status") in _FAILED
        or (isinstance(result, dict) and result.get("isError") is True)  # As MCP reports it.
    )
    return ok is not False and not failed


def _not_a_call(item: Json) -> ValueError:
    return ValueError(
        f"{excerpt(as_text(item))} is not a tool call. Write each as {{name, arguments}}."
    )
