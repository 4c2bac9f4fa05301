"""Anthropic's Messages API."""

from collections.abc import Callable

from truegate.core.jsontext import Json
from truegate.core.parts import Positive
from truegate.core.records import Outcome, ToolCall, Usage
from truegate.providers.addresses import versioned
from truegate.providers.chat import Body, ChatModel, given, text_or_none, usage_of


class AnthropicModel(ChatModel, tag="anthropic", frozen=True, kw_only=True):
    vendor = "anthropic"
    vendor_url = "https://api.anthropic.com"
    key_name = "ANTHROPIC_API_KEY"
    api_mode = "messages"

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
