"""OpenAI's Chat Completions API, and every server that speaks it."""

from truegate.core.jsontext import MISSING, Json
from truegate.core.records import Outcome, ToolCall
from truegate.providers.addresses import joined
from truegate.providers.fields import arguments_of, text_or_none, tier_of
from truegate.providers.reply import Call, ErrorEvent, Reply, checked_text
from truegate.providers.wire.format import (
    Asking,
    Body,
    Demands,
    Requests,
    Wire,
    given,
    is_fetched,
    mappings_in,
    most_output,
    parts_in,
)
from truegate.providers.wire.openai_usage import CHAT, read_cost, read_usage

# Each has the server search, or bill for more than text.
_OPEN_ENDED = frozenset({"web_search_options", "search_parameters", "plugins", "audio", "models"})


class ChatCompletionsReply(Reply):
    """Chunks of choice 0. Usage comes after the finish reason."""

    terminal_event = "a `finish_reason` or `[DONE]`"

    def __init__(self) -> None:
        super().__init__()
        self.client_runs_tools = True
        self._tier: Json = None
        self._by_id: dict[Json, Call] = {}

    def read(self, frame: dict[str, Json], event: str) -> None:
        if error := frame.get("error"):
            raise ErrorEvent(error)
        if not self.model:
            self.model, self._tier = frame.get("model"), frame.get("service_tier")
        if usage := frame.get("usage") or ("x_groq" in frame and frame["x_groq"].get("usage")):
            self.usage = read_usage(usage, CHAT, frame.get("service_tier") or self._tier)
            self.cost_usd = read_cost(usage)
        for choice in frame.get("choices") or ():
            if choice.get("index"):
                continue
            if delta := choice.get("delta") or (not self.parts and choice.get("message")):
                self._read_delta(delta)
            if (reason := choice.get("finish_reason")) == "error" or choice.get("error"):
                raise ErrorEvent(choice.get("error") or "the terminal reason is `error`")
            if reason:
                self.note_reason(reason)

    def _read_delta(self, delta: dict[str, Json]) -> None:
        text, thought = _texts(delta)
        if thought:
            self.think(thought)
        if text:
            self.say(text)
        for piece in (pieces := _calls(delta)):
            self._read_call(piece)
        if self.reason and (thought or text or pieces):
            self.note_reason(None)  # An agent goes on after `tool_calls`, and must finish again.

    def _read_call(self, piece: dict[str, Json]) -> None:
        index, call_id = piece.get("index"), piece.get("id")
        function = piece.get("function") or piece.get("custom") or {}
        name = checked_text(function.get("name") or "")
        arguments = function.get("arguments", function.get("input"))
        call, known = self.calls_by_key.get(index), self._by_id.get((index, call_id))
        if known or not (call and call_id and name and call.name):
            call = known or call
            if not call or _is_another(call, name, arguments):
                call = self.begin_call(index, name or (call.name if call else ""))
        else:
            call = self.begin_call(index, name)
        if call_id:
            self._by_id[index, call_id] = call
        self.calls_by_key[index], call.name = call, call.name or name
        call.is_text |= "custom" in piece and not piece.get("function")
        if isinstance(arguments, str):
            call.pieces += [arguments] * bool(arguments)
        elif arguments is not None:
            call.give(arguments)

    def read_done_marker(self) -> None:
        if self.reason or self.parts:
            self.finish(self.reason or "done")

    def close(self) -> None:
        if self.reason:
            self.finish(self.reason)


def _is_another(call: Call, name: str, arguments: Json) -> bool:
    """Some servers number every call 0, and give no ids or the same one. A new call then shows by
    another name, or by arguments that begin after the last ones are whole."""
    if name and call.name and name != call.name:
        return True
    if not (isinstance(arguments, dict) or str(arguments).lstrip().startswith("{")):
        return False
    if call.arguments is not MISSING:
        return True
    closed = bool(call.pieces) and call.pieces[-1].rstrip()[-1:] in ("}", "")
    return closed and not call.is_text and isinstance(arguments_of("".join(call.pieces)), dict)


def _texts(message: dict[str, Json]) -> tuple[Json, Json]:
    """What a message or a delta says, and its reasoning. Mistral has both in a list of parts."""
    text: Json = message.get("content") or message.get("refusal") or ""
    thought = message.get("reasoning_content") or message.get("reasoning")
    if type(text) is str:
        return text, thought
    thinking = [it for part in text if part["type"] == "thinking" for it in part["thinking"]]
    said = (part[part["type"]] for part in text if part["type"] in ("text", "refusal"))
    return "".join(said), thought or "".join(it["text"] for it in mappings_in(thinking))


def _calls(message: dict[str, Json]) -> Json:
    if calls := message.get("tool_calls"):
        return calls
    return [{"function": older}] if (older := message.get("function_call")) else ()


def _whole_call(call: dict[str, Json]) -> ToolCall:
    if function := call.get("function"):
        return ToolCall(checked_text(function["name"]), arguments_of(function.get("arguments")))
    return ToolCall(checked_text(call["custom"]["name"]), call["custom"].get("input") or "")


class ChatCompletions(Wire):
    api_mode = "chat_completions"
    stream_reader = ChatCompletionsReply
    own_keys = ("model", "messages", "stream")
    limit_paths = ("max_completion_tokens", "max_tokens")
    format_paths = ("response_format",)

    def url(self, base: str, asking: Asking) -> str:
        return joined(base, "/chat/completions")

    def requests(self, asking: Asking) -> Requests:
        settings = given(
            model=asking.model,
            temperature=asking.temperature,
            reasoning_effort=asking.reasoning_effort,
            tools=list(asking.tools),
            response_format=asking.response_format,
            **{asking.limit_field: asking.max_tokens},
        )
        if asking.stream:
            settings["stream"] = True
            if asking.takes_stream_options:  # Most streams have no usage unless it is asked for.
                settings["stream_options"] = {"include_usage": True}
        settings |= asking.extra_body
        return lambda messages: {**settings, "messages": messages}

    def read(self, reply: Json) -> Outcome:
        if reply.get("error"):
            raise ErrorEvent(reply["error"])
        choice = reply["choices"][0]
        finish = text_or_none(choice.get("finish_reason"))
        if finish == "error" or choice.get("error"):
            raise ErrorEvent(choice.get("error") or "the terminal reason is `error`")
        message, usage = choice["message"], reply.get("usage")
        text, reasoning = _texts(message)
        calls = _calls(message)
        if not (text or calls or finish):
            raise ValueError("an empty message that never finished")
        return Outcome(
            text,
            calls and list(map(_whole_call, calls)),
            finish,
            read_usage(usage, CHAT, reply.get("service_tier")),
            read_cost(usage),
            model=text_or_none(reply.get("model")),
            details={"reasoning": reasoning} if reasoning else {},
        )

    def demands(self, body: Body) -> Demands:
        parts = parts_in(body.get("messages"))
        hosted = any(
            tool.get("type", "function") not in ("function", "custom")
            for tool in mappings_in(body.get("tools"))
        )
        return Demands(
            most_output(body.get("max_completion_tokens") or body.get("max_tokens"), body.get("n")),
            tier_of(body.get("service_tier")),
            hosted
            or not _OPEN_ENDED.isdisjoint(body)
            or str(body.get("model")).endswith(":online")
            or any(map(_is_named_only, parts)),
            "prompt_cache_options" in body or any("cache_control" in it for it in (body, *parts)),
        )


def _is_named_only(part: Body) -> bool:
    inner = part.get(str(part.get("type")))
    return type(inner) is dict and ("file_id" in inner or is_fetched(inner.get("url")))
