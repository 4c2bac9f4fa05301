"""OpenAI's Responses API."""

from collections import Counter
from collections.abc import Iterator

from truegate.core.jsontext import Json, as_text
from truegate.core.records import Outcome
from truegate.providers.addresses import joined
from truegate.providers.fields import arguments_of, tier_of
from truegate.providers.reply import ErrorEvent, Reply, checked_text
from truegate.providers.wire.format import (
    Asking,
    Body,
    Demands,
    Requests,
    Wire,
    function_of,
    given,
    is_fetched,
    mappings_in,
    merged,
    most_output,
    parts_in,
)
from truegate.providers.wire.openai_usage import RESPONSES, read_cost, read_usage

# The tools that the client runs, and their calls. The server bills for nothing but their tokens.
_CLIENT_TOOLS = ("function", "custom", "namespace", "local_shell", "apply_patch", "computer")
_CLIENT_CALLS = ("function", "custom_tool", "local_shell", "apply_patch", "computer")
# The unit in which each of the server's own tools is billed. Some cost only tokens.
_FEES = {"web_search": "web_searches", "file_search": "storage_searches"}
_FREE = (*_CLIENT_CALLS, "mcp", "tool_search")
_STORED = frozenset({"previous_response_id", "conversation", "prompt", "context_management"})
_ARGUMENTS = ("action", "actions", "operation", "queries", "code")


class ResponsesReply(Reply):
    """The last event holds the whole response. Those before it are for a stream that breaks off."""

    terminal_event = "`response.completed`"

    def __init__(self) -> None:
        super().__init__()
        self.client_runs_tools = True
        self._done: list[Json] = []

    def read(self, frame: dict[str, Json], event: str) -> None:
        match frame.get("type", event):
            case "response.output_text.delta" | "response.refusal.delta":
                self.say(frame["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.think(frame["delta"])
            case "response.output_item.added" if name := _tool_name(frame.get("item") or {}):
                self.begin_call(frame.get("output_index"), name)
            case "response.function_call_arguments.delta":
                if call := self.calls_by_key.get(frame.get("output_index")):
                    call.pieces.append(checked_text(frame["delta"]))
            case "response.output_item.done":
                self._done.append(frame["item"])
            case "response.completed" | "response.incomplete" | "response.failed" as ending:
                status = {"status": ending.removeprefix("response.")}
                self.read_response(status | given(**frame["response"]))
            case "response.created" if self.ended or self.parts:
                raise ErrorEvent("a second response began, so the stream is not one reply")
            case "error":
                raise ErrorEvent(frame.get("error") or frame)

    def read_response(self, response: dict[str, Json]) -> None:
        if response.get("error") or response.get("status") == "failed":
            raise ErrorEvent(response.get("error") or "the response failed")
        if items := response.get("output") or self._done:
            self.take_back(self.parts)
            self.reasoning.clear()
        for item in items:
            self._read_item(item)
        usage, fees = response.get("usage"), Counter(filter(None, map(_fee, items)))
        self.usage = read_usage(usage, RESPONSES, response.get("service_tier"), dict(fees))
        self.cost_usd, self.model = read_cost(usage), response.get("model")
        cut = (response.get("incomplete_details") or {}).get("reason")
        unfinished = any(it["type"] == "message" and _is_open(it) for it in items)
        self.finish(cut or ("incomplete" if unfinished else response["status"]))

    def _read_item(self, item: dict[str, Json]) -> None:
        kind = item["type"]
        if kind == "message":
            for part in item["content"]:
                self.say(part.get("text") or part.get("refusal") or "")
            if item.get("phase") == "commentary":
                self.end_narration()
        elif kind == "reasoning":
            for part in (*(item.get("summary") or ()), *(item.get("content") or ())):
                self.think(part["text"])
        elif name := _tool_name(item):
            self._read_call(item, name)
        elif kind.endswith("_call_output") and item.get("call_id") in self.calls_by_key:
            self.end_call(item["call_id"], item.get("output"), ok=not _is_open(item))

    def _read_call(self, item: dict[str, Json], name: str) -> None:
        call = self.begin_call(key := item.get("call_id") or item.get("id"), name)
        if "arguments" in item:
            call.give(arguments_of(item["arguments"]))
        else:
            call.give(item.get("input", {it: item[it] for it in _ARGUMENTS if item.get(it)}))
        if item["type"].removesuffix("_call") not in (
            *_CLIENT_CALLS,
            "shell",
            "mcp_approval_request",
        ):
            result = item.get("error") or item.get("output") or item.get("results")
            failed = item.get("error") or _is_open(item)
            self.end_call(key, result or item.get("outputs"), ok=not failed)


def _is_open(item: Body) -> bool:
    return item.get("status") not in (None, "completed")


def _tool_name(item: Body) -> str | None:
    kind = item.get("type", "")
    if kind.endswith("_call") or kind == "mcp_approval_request":
        return checked_text(item.get("name") or kind.removesuffix("_call"))
    return None


def _fee(item: Body) -> str | None:
    tool = item["type"].removesuffix("_call")
    return None if tool == item["type"] or tool in _FREE else _FEES.get(tool, "other_tools")


class Responses(Wire):
    api_mode = "responses"
    stream_reader = ResponsesReply
    own_keys = ("model", "input", "stream", "background")
    limit_paths = ("max_output_tokens",)
    format_paths = ("text.format",)

    def url(self, base: str, asking: Asking) -> str:
        return joined(base, "/responses")

    def requests(self, asking: Asking) -> Requests:
        shape = dict(asking.response_format or {})
        shape |= shape.pop("json_schema", {})
        settings = given(
            model=asking.model,
            max_output_tokens=asking.max_tokens,
            temperature=asking.temperature,
            reasoning=given(effort=asking.reasoning_effort),
            tools=list(map(_tool, asking.tools)),
            text=given(format=shape),
            stream=asking.stream or None,
            store=False,  # By default the provider would keep every case.
        )
        settings = merged(settings, asking.extra_body)
        return lambda messages: {**settings, "input": [*_items(messages)]}

    def read(self, reply: Json) -> Outcome:
        if not (reply.get("error") or isinstance(reply["output"], list)):
            raise TypeError("output is not a list of items")
        whole = ResponsesReply()
        whole.read_response({"status": "completed"} | given(**reply))
        return whole.outcome()

    def demands(self, body: Body) -> Demands:
        tools, parts = mappings_in(body.get("tools")), parts_in(body.get("input"))
        return Demands(
            most_output(body.get("max_output_tokens")),
            tier_of(body.get("service_tier")),
            any(body.get(key) for key in _STORED)
            or any(not str(tool.get("type")).startswith(_CLIENT_TOOLS) for tool in tools)
            or any(it.get("type") == "item_reference" for it in mappings_in(body.get("input")))
            or any(
                it.get("file_id") or it.get("file_url") or is_fetched(it.get("image_url"))
                for it in parts
            ),
            "prompt_cache_options" in body,
        )


def _tool(tool: Json) -> Json:
    """A function is strict here unless it says otherwise, and in Chat Completions it is not."""
    function = function_of(tool)
    return {"type": "function", "strict": False, **function} if function else tool


def _items(messages: list[Json]) -> Iterator[Json]:
    for message in messages:
        role, content = message["role"], message.get("content")
        if role == "tool":
            called = {"call_id": message.get("tool_call_id"), "output": as_text(content)}
            yield {"type": "function_call_output", **called}
            continue
        if isinstance(content, list):
            yield {"role": role, "content": [_part(part, role) for part in content]}
        elif content is not None:
            yield {"role": role, "content": content}
        for call in mappings_in(message.get("tool_calls")):
            function = function_of(call) or {}
            asked = {"name": function.get("name"), "arguments": as_text(function.get("arguments"))}
            yield {"type": "function_call", "call_id": call.get("id"), **asked}


def _part(part: Json, role: str) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part
