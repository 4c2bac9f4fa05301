"""OpenAI's Chat Completions API, and every server that speaks it."""

from collections.abc import Callable

from truegate.core.jsontext import Json
from truegate.core.records import Outcome, ToolCall, Usage
from truegate.providers.addresses import host_of
from truegate.providers.chat import Body, ChatModel, given
from truegate.providers.fields import arguments_of, text_or_none, usage_of
from truegate.providers.reply import ErrorEvent, Reply, checked_text


class OpenAIReply(Reply):
    """Chat Completions chunks, of choice 0. Usage comes after the finish reason."""

    terminal_event = "a `finish_reason` or `[DONE]`"

    def __init__(self) -> None:
        super().__init__()
        self.client_runs_tools = True
        self._call_ids: dict[Json, Json] = {}

    def read(self, frame: dict[str, Json], event: str) -> None:
        if error := frame.get("error"):
            raise ErrorEvent(error)
        if not self.model:
            self.model = frame.get("model")
        if usage := frame.get("usage"):
            self.usage, self.cost_usd = read_usage(usage)
        for choice in frame.get("choices") or ():
            if choice.get("index"):
                continue
            if delta := choice.get("delta"):
                self._read_delta(delta)
            if (reason := choice.get("finish_reason")) == "error" or choice.get("error"):
                raise ErrorEvent(choice.get("error") or "the terminal reason is `error`")
            if reason:
                self.reason = checked_text(reason)

    def _read_delta(self, delta: dict[str, Json]) -> None:
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            self.think(thought)
        if text := delta.get("content") or delta.get("refusal"):
            if type(text) is list:
                text = "".join(part["text"] for part in text if part["type"] == "text")
            self.say(text)
        for piece in (pieces := delta.get("tool_calls") or ()):
            self._read_call(piece)
        if thought or text or pieces:
            self.reason = None  # An agent goes on after `tool_calls`, and must finish again.

    def _read_call(self, piece: dict[str, Json]) -> None:
        index, call_id = piece.get("index"), piece.get("id")
        # Some servers number every call 0, and tell them apart by id.
        if index not in self._call_ids or (call_id and call_id != self._call_ids[index]):
            self._call_ids[index] = call_id
            self.begin_call(index, "")
        call, function = self.calls_by_key[index], piece.get("function") or {}
        call.name = call.name or checked_text(function.get("name") or "")
        if isinstance(arguments := function.get("arguments"), str):
            call.pieces.append(arguments)
        elif arguments is not None:
            call.give(arguments)

    def read_done_marker(self) -> None:
        if self.reason or self.text or self.calls_by_key:
            self.finish(self.reason or "done")

    def close(self) -> None:
        if self.reason:
            self.finish(self.reason)


class OpenAIModel(ChatModel, tag="openai", frozen=True, kw_only=True):
    vendor = "openai"
    vendor_url = "https://api.openai.com/v1"
    key_name = "OPENAI_API_KEY"
    api_mode = "chat_completions"
    stream_reader = OpenAIReply

    def route(self) -> str:
        return "/chat/completions"

    def auth_headers(self, key: str | None) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def request_builder(self) -> Callable[[list[Json]], Body]:
        # OpenAI's reasoning models reject the old name; many other servers ignore the new one.
        own = host_of(self.url).endswith(("api.openai.com", ".openai.azure.com"))
        settings = given(
            model=self.model,
            temperature=self.temperature,
            reasoning_effort=self.reasoning_effort,
            tools=self.tools,
            **{"max_completion_tokens" if own else "max_tokens": self.max_tokens},
        )
        if self.stream:  # A stream has no usage unless it is asked for.
            settings |= {"stream": True, "stream_options": {"include_usage": True}}
        settings |= self.extra_body
        return lambda messages: {**settings, "messages": messages}

    def outcome(self, reply: Json) -> Outcome:
        choice = reply["choices"][0]
        message = choice["message"]
        finish = text_or_none(choice.get("finish_reason"))
        if finish == "error" or reply.get("error") or choice.get("error"):
            raise ValueError("an error in place of an answer")
        text = message.get("content") or message.get("refusal") or ""
        if not isinstance(text, str):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        calls = [
            ToolCall(str(call["function"]["name"]), arguments_of(call["function"].get("arguments")))
            for call in message.get("tool_calls") or ()
        ]
        if not (text or calls or finish):
            raise ValueError("an empty message that never finished")
        usage, cost = read_usage(reply.get("usage"))
        reasoning = message.get("reasoning_content") or message.get("reasoning")
        return Outcome(
            text,
            tool_calls=calls,
            terminal_reason=finish,
            usage=usage,
            cost_usd=cost,
            model=text_or_none(reply.get("model")),
            details={"reasoning": reasoning} if reasoning else {},
        )


def read_usage(usage: Json) -> tuple[Usage | None, float | None]:
    """The tokens, and the cost in dollars that some gateways add."""
    if not isinstance(usage, dict):
        return None, None
    cost = usage.get("cost")
    tokens = usage_of(usage.get("prompt_tokens"), usage.get("completion_tokens"))
    return tokens, float(cost) if type(cost) in (int, float) and 0 <= cost <= 1e12 else None  # type: ignore[arg-type,operator]
