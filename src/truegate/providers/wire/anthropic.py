"""Anthropic's Messages API."""

from collections.abc import Callable

from truegate.core.interfaces import Positive
from truegate.core.jsontext import Json
from truegate.core.records import Outcome, ToolCall, Usage
from truegate.providers.addresses import versioned
from truegate.providers.chat import Body, ChatModel, given
from truegate.providers.fields import text_or_none, usage_of
from truegate.providers.reply import ErrorEvent, Reply, checked_text


class AnthropicReply(Reply):
    """Messages events. The tools that the API runs itself come with results."""

    terminal_event = "`message_stop`"

    def __init__(self) -> None:
        super().__init__()
        self.client_runs_tools = True
        self._counts: dict[str, Json] = {}
        self._call_ids: dict[Json, Json] = {}

    def read(self, frame: dict[str, Json], event: str) -> None:
        match frame.get("type", event):
            case "content_block_delta":
                self._read_delta(frame["delta"], frame.get("index"))
            case "content_block_start":
                self._read_block(frame["content_block"], frame.get("index"))
            case "message_start":
                self.model = frame["message"].get("model")
                self._count(frame["message"].get("usage"))
            case "message_delta":
                self.reason = checked_text(frame["delta"].get("stop_reason") or self.reason or "")
                self._count(frame.get("usage"))
            case "message_stop":
                self.finish(self.reason or "done")
            case "error":
                raise ErrorEvent(frame.get("error"))

    def _read_delta(self, delta: dict[str, Json], index: Json) -> None:
        match delta["type"]:
            case "text_delta":
                self.say(delta["text"])
            case "thinking_delta":
                self.think(delta["thinking"])
            case "input_json_delta":
                call = self.calls_by_key[self._call_ids[index]]
                call.pieces.append(checked_text(delta["partial_json"]))

    def _read_block(self, block: dict[str, Json], index: Json) -> None:
        kind = block["type"]
        if kind == "text":
            self.say(block.get("text", ""))
        elif kind == "thinking":
            self.think(block.get("thinking", ""))
        elif kind.endswith("tool_use"):
            key = self._call_ids[index] = block.get("id", index)
            self.begin_call(key, block["name"]).give(block.get("input"))
        elif kind.endswith("tool_result"):
            content = block.get("content")
            failed = isinstance(content, dict) and str(content.get("type")).endswith("_error")
            self.end_call(block["tool_use_id"], content, ok=not (failed or block.get("is_error")))

    def _count(self, usage: Json) -> None:
        """Counts are running totals, and a later event may leave some out."""
        self._counts |= {name: count for name, count in (usage or {}).items() if count is not None}
        self.usage = read_usage(self._counts)


class AnthropicModel(ChatModel, tag="anthropic", frozen=True, kw_only=True):
    vendor = "anthropic"
    vendor_url = "https://api.anthropic.com"
    key_name = "ANTHROPIC_API_KEY"
    api_mode = "messages"
    stream_reader = AnthropicReply

    max_tokens: Positive = 1024  # The API requires one.

    def route(self) -> str:
        return versioned(self.base_url or "", "/messages")

    def auth_headers(self, key: str | None) -> dict[str, str]:
        # Not 2026-10-21, which refuses `temperature`. The vendor keeps older versions working.
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})

    def request_builder(self) -> Callable[[list[Json]], Body]:
        settings = given(
            model=self.model,
            max_tokens=self.max_tokens,
            temperature=self.temperature,
            output_config=self.reasoning_effort and {"effort": self.reasoning_effort},
            tools=self.tools,
            stream=self.stream or None,
        )
        settings |= self.extra_body

        def request(messages: list[Json]) -> Body:
            system = [it.get("content") for it in messages if it["role"] == "system"]
            turns = [message for message in messages if message["role"] != "system"]
            return {**given(system=_system(system)), **settings, "messages": turns}

        return request

    def outcome(self, reply: Json) -> Outcome:
        blocks = reply["content"]
        if not isinstance(blocks, list):
            raise TypeError("content is not a list of blocks")
        reasoning = "".join(block["thinking"] for block in blocks if block["type"] == "thinking")
        return Outcome(
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            tool_calls=[
                ToolCall(str(block["name"]), block["input"])
                for block in blocks
                if block["type"] == "tool_use"
            ],
            terminal_reason=text_or_none(reply.get("stop_reason")),
            usage=read_usage(reply.get("usage")),
            model=text_or_none(reply.get("model")),
            details={"reasoning": reasoning} if reasoning else {},
        )


def _system(contents: list[Json]) -> Json:
    """System messages as the API's own parameter: text, or blocks if any has them."""
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(contents) or None
    return [
        block
        for content in contents
        for block in (content if isinstance(content, list) else [{"type": "text", "text": content}])
    ]


def read_usage(usage: Json) -> Usage | None:
    """`input_tokens` leaves out those that went through the prompt cache, so they are added."""
    if not isinstance(usage, dict) or type(usage.get("input_tokens")) is not int:
        return None
    counts = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    return usage_of(sum(usage.get(name) or 0 for name in counts), usage.get("output_tokens"))
