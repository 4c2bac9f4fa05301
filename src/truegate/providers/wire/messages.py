"""Anthropic's Messages API."""

from collections import Counter

from truegate.core.bills import Bill, Item
from truegate.core.jsontext import Json
from truegate.core.records import Outcome, Usage
from truegate.providers.addresses import joined, versioned
from truegate.providers.fields import count, itemized, text_or_none, tier_of, usage_of
from truegate.providers.reply import Call, ErrorEvent, Part, Reply, checked_text
from truegate.providers.wire.format import (
    Asking,
    Body,
    Demands,
    Requests,
    Wire,
    function_of,
    given,
    mappings_in,
    merged,
    most_output,
    parts_in,
    schema_of,
)

DEFAULT_MAX_TOKENS = 1024  # The API requires a limit.

# Anthropic defines these tools, and the client runs them.
_CLIENT_TOOLS = ("custom", "bash_", "computer_", "text_editor_", "memory_")
_OPEN_ENDED = frozenset({"mcp_servers", "container", "context_management", "fallbacks"})


class MessagesReply(Reply):
    """The events of one message. The tools that the API runs itself come with results."""

    terminal_event = "`message_stop`"

    def __init__(self) -> None:
        super().__init__()
        self.client_runs_tools = True
        self._counts: dict[str, Json] = {}
        self._blocks: dict[Json, Part] = {}
        self._ids: set[Json] = set()

    def read(self, frame: dict[str, Json], event: str) -> None:
        match frame.get("type", event):
            case "content_block_delta":
                self._read_delta(frame["delta"], self._blocks.get(frame.get("index")))
            case "content_block_start":
                self._blocks[frame.get("index")] = self._read_block(frame["content_block"])
            case "content_block_stop" if frame.get("incomplete"):
                if part := self._blocks.pop(frame.get("index"), None):
                    self.take_back([part])
            case "message_start":
                self.read_message(frame["message"])
            case "message_delta":
                self.note_reason(frame["delta"].get("stop_reason") or self.reason)
                self._count(frame.get("usage"))
            case "message_stop":
                self.finish(self.reason or "done")
            case "error":
                raise ErrorEvent(frame.get("error"))

    def read_message(self, message: dict[str, Json]) -> None:
        """A whole one, or the start of one, which may already hold blocks."""
        if self._ids:
            if message.get("id") in self._ids and not self.parts:
                return
            raise ErrorEvent("a second message began, so the stream is not one reply")
        self._ids.add(message.get("id"))
        self.model, self.reason = message.get("model"), text_or_none(message.get("stop_reason"))
        self._count(message.get("usage"))
        for index, block in enumerate(message.get("content") or ()):
            self._blocks[index] = self._read_block(block)

    def _read_delta(self, delta: dict[str, Json], part: Part) -> None:
        match delta["type"]:
            case "text_delta":
                self.say(delta["text"], part if isinstance(part, list) else None)
            case "thinking_delta":
                self.think(delta["thinking"])
            case "input_json_delta":
                if not isinstance(part, Call):
                    raise LookupError("arguments of no call")
                part.pieces.append(checked_text(delta["partial_json"]))

    def _read_block(self, block: dict[str, Json]) -> Part:
        kind = block["type"]
        if kind == "text":
            self.say(block.get("text", ""), text := self.begin_text())
            return text
        if kind.endswith("tool_use"):
            call = self.begin_call(block.get("id"), block["name"])
            call.give(block.get("input"))
            return call
        if kind == "thinking":
            self.think(block.get("thinking", ""))
        elif kind == "fallback":
            self.model = block["to"]["model"]
        # A result may also answer a call that an earlier request made.
        elif kind.endswith("tool_result") and block["tool_use_id"] in self.calls_by_key:
            content = block.get("content")
            failed = isinstance(content, dict) and str(content.get("type")).endswith("_error")
            self.end_call(block["tool_use_id"], content, ok=not (failed or block.get("is_error")))
        return None

    def _count(self, usage: Json) -> None:
        """Counts are running totals, and a later event may leave some out."""
        self._counts |= {name: it for name, it in (usage or {}).items() if it is not None}
        self.usage = read_usage(self._counts)


class Messages(Wire):
    api_mode = "messages"
    stream_reader = MessagesReply
    own_keys = ("model", "messages", "stream")
    limit_paths = ("max_tokens",)
    format_paths = ("output_config.format",)

    def url(self, base: str, asking: Asking) -> str:
        return joined(base, versioned(base, "/messages"))

    def headers(self, key: str | None) -> dict[str, str]:
        # Not 2026-10-21, which refuses `temperature`. The vendor keeps older versions working.
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def requests(self, asking: Asking) -> Requests:
        schema = schema_of(asking.response_format)
        if (asking.response_format or {}).get("type") == "json_object":
            raise ValueError("Anthropic's `response_format` needs a schema. Use `json_schema`.")
        shape = None if schema is None else {"type": "json_schema", "schema": schema}
        settings = given(
            model=asking.model,
            max_tokens=asking.max_tokens or DEFAULT_MAX_TOKENS,
            temperature=asking.temperature,
            output_config=given(effort=asking.reasoning_effort, format=shape),
            tools=list(map(_tool, asking.tools)),
            stream=asking.stream or None,
        )
        settings = merged(settings, asking.extra_body)

        def request(messages: list[Json]) -> Body:
            system = [it.get("content") for it in messages if it["role"] == "system"]
            turns = [message for message in messages if message["role"] != "system"]
            return {**given(system=_system(system)), **settings, "messages": turns}

        return request

    def read(self, reply: Json) -> Outcome:
        if reply.get("type") == "error" or reply.get("error"):
            raise ErrorEvent(reply.get("error"))
        if not isinstance(reply["content"], list):
            raise TypeError("content is not a list of blocks")
        whole = MessagesReply()
        whole.read_message(reply)
        whole.ended = True
        return whole.outcome()

    def demands(self, body: Body) -> Demands:
        tools = mappings_in(body.get("tools"))
        parts = [*parts_in(body.get("messages")), *mappings_in(body.get("system"))]
        sources = mappings_in([it.get("source") for it in parts])
        return Demands(
            most_output(body.get("max_tokens")),
            _tier(body),
            not _OPEN_ENDED.isdisjoint(body)
            or any(not str(it.get("type") or "custom").startswith(_CLIENT_TOOLS) for it in tools)
            or any(it.get("type") in ("url", "file") for it in sources),
            any("cache_control" in it for it in (body, *tools, *parts)),
        )


def _tool(tool: Json) -> Json:
    if not (function := function_of(tool)):
        return tool
    schema = function.get("parameters") or {"type": "object"}
    described = given(description=function.get("description"), strict=function.get("strict"))
    return {"name": function.get("name"), "input_schema": schema, **described}


def _system(contents: list[Json]) -> Json:
    """System messages as the API's own parameter: text, or blocks if any has them."""
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(contents) or None
    return [
        block
        for content in contents
        for block in (content if isinstance(content, list) else [{"type": "text", "text": content}])
    ]


def _tier(record: Body) -> str | None:
    """Of a request, or of its usage. Inference that is kept within one country costs more."""
    region = record.get("inference_geo")
    region = None if region in ("global", "not_available") else region
    return tier_of(record.get("service_tier"), record.get("speed"), region)


def read_usage(usage: dict[str, Json]) -> Usage | None:
    """The top-level counts leave out the `iterations` that compact, advise or were declined."""
    if type(usage.get("input_tokens")) is not int or type(usage.get("output_tokens")) is not int:
        return None
    used = usage.get("server_tool_use") or {}
    tools = {
        "web_searches": count(used.get("web_search_requests")),
        "other_tools": sum(count(n) for name, n in used.items() if not name.startswith("web_")),
    }
    top, steps = _tokens(usage), mappings_in(usage.get("iterations"))
    several = any(it.get("type") in ("advisor_message", "fallback_message") for it in steps)
    items = [Item(_tokens(it), text_or_none(it.get("model")) if several else None) for it in steps]
    if not items:
        whole = usage_of(top.pop("input_tokens", 0), top.pop("output_tokens", 0))
        return itemized(whole, top | tools, _tier(usage))
    sampled = (it for it, step in zip(items, steps, strict=True) if _is_in_the_top(step))
    rest = Counter(top) - sum((Counter(it.counts) for it in sampled), Counter[str]())
    items.append(Item(dict(rest + Counter(tools))))
    total = sum((Counter(it.counts) for it in items), Counter[str]())
    whole = usage_of(total["input_tokens"], total["output_tokens"])
    return whole and Bill(whole.input_tokens, whole.output_tokens, tuple(items), _tier(usage))


def _is_in_the_top(iteration: Body) -> bool:
    return iteration.get("type") in ("message", "fallback_message")


def _tokens(usage: dict[str, Json]) -> dict[str, int]:
    """Its `input_tokens` leaves out those that went through the prompt cache."""
    read = count(usage.get("cache_read_input_tokens"))
    by_time = usage.get("cache_creation") or {}
    written = count(usage.get("cache_creation_input_tokens")) or sum(map(count, by_time.values()))
    counts = {
        "input_tokens": count(usage.get("input_tokens")) + read + written,
        "output_tokens": count(usage.get("output_tokens")),
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": min(count(by_time.get("ephemeral_1h_input_tokens")), written),
    }
    return {unit: used for unit, used in counts.items() if used}
