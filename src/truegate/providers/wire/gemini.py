"""Google's Gemini API: generateContent."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from truegate.core.jsontext import Json, as_text
from truegate.core.records import Outcome, Usage
from truegate.providers.addresses import joined
from truegate.providers.fields import arguments_of, count, itemized, tier_of, usage_of
from truegate.providers.reply import ErrorEvent, Reply, checked_text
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

_VERSIONED = re.compile(r"/v1\w*(/|$)")
_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.S)
_CLIENT_TOOLS = {"functionDeclarations", "computerUse"}
_CODE = "code_execution"


class GeminiReply(Reply):
    """Responses of candidate 0, each with the next parts. Usage may follow the finish reason."""

    terminal_event = "a `finishReason`"

    def __init__(self) -> None:
        super().__init__()
        self.client_runs_tools = True
        self._counts: dict[str, Json] = {}
        self._searches: set[str] = set()
        self._other_tools = 0

    def read(self, frame: dict[str, Json], event: str) -> None:
        if error := frame.get("error"):
            raise ErrorEvent(error)
        self.model = frame.get("modelVersion") or self.model
        if blocked := (frame.get("promptFeedback") or {}).get("blockReason"):
            self.reason = checked_text(blocked)
        for candidate in frame.get("candidates") or ():
            grounding = candidate.get("groundingMetadata") or {}
            self._searches.update(grounding.get("webSearchQueries") or ())
            self._other_tools |= any("maps" in it for it in grounding.get("groundingChunks") or ())
            if not candidate.get("index"):
                for part in (candidate.get("content") or {}).get("parts") or ():
                    self._read_part(part)
                if reason := candidate.get("finishReason"):
                    self.note_reason(reason)
        self._counts |= frame.get("usageMetadata") or {}
        tools = {"web_searches": len(self._searches), "other_tools": self._other_tools}
        self.usage = read_usage(self._counts, tools)

    def _read_part(self, part: dict[str, Json]) -> None:
        if text := part.get("text"):
            (self.think if part.get("thought") else self.say)(text)
            self.note_reason(None)  # It must finish again.
        elif call := part.get("functionCall"):
            self.begin_call(call.get("id"), call["name"]).give(call.get("args"))
        elif call := part.get("toolCall"):
            name = call.get("toolName") or call["toolType"].lower()
            self.begin_call(call.get("id"), name).give(call.get("args"))
        elif (result := part.get("toolResponse")) and result.get("id") in self.calls_by_key:
            self.end_call(result.get("id"), result.get("response"), ok=True)
        elif code := part.get("executableCode"):
            self.begin_call(_CODE, _CODE).give(code)
        elif result := part.get("codeExecutionResult"):
            ran = result.get("outcome") == "OUTCOME_OK"
            self.end_call(_CODE, result.get("output"), ok=ran, name=_CODE)

    def close(self) -> None:
        if self.reason:
            self.finish(self.reason)


def read_usage(usage: dict[str, Json], tools: dict[str, int]) -> Usage | None:
    """A count of 0 is left out. Thoughts, and whatever else the total shows, are output."""
    if type(usage.get("promptTokenCount")) is not int:
        return None
    read = count(usage["promptTokenCount"]) + count(usage.get("toolUsePromptTokenCount"))
    written = count(usage.get("candidatesTokenCount")) + count(usage.get("thoughtsTokenCount"))
    written = max(written, count(usage.get("totalTokenCount")) - read)
    parts = {
        "cache_read_tokens": count(usage.get("cachedContentTokenCount")),
        "input_audio_tokens": _of_kind(usage.get("promptTokensDetails"), "AUDIO"),
        "output_audio_tokens": _of_kind(usage.get("candidatesTokensDetails"), "AUDIO"),
        "output_image_tokens": _of_kind(usage.get("candidatesTokensDetails"), "IMAGE"),
    }
    return itemized(usage_of(read, written), parts | tools, tier_of(usage.get("serviceTier")))


def _of_kind(details: Json, kind: str) -> int:
    return sum(count(it.get("tokenCount")) for it in mappings_in(details) if it["modality"] == kind)


def model_url(base: str, model: str, method: str) -> str:
    version = "" if _VERSIONED.search(base.partition("?")[0]) else "/v1"
    return joined(
        base, f"{version}/models/{quote(model.removeprefix('models/'), safe='')}:{method}"
    )


class Gemini(Wire):
    api_mode = "generate_content"
    stream_reader = GeminiReply
    own_keys = ("model", "contents", "stream", "generation_config")
    limit_paths = ("generationConfig.maxOutputTokens",)
    format_paths = tuple(
        f"generationConfig.response{it}" for it in ("JsonSchema", "Schema", "MimeType", "Format")
    )

    def url(self, base: str, asking: Asking) -> str:
        if not asking.stream:
            return model_url(base, asking.model, "generateContent")
        url = model_url(base, asking.model, "streamGenerateContent")
        return f"{url}{'&' if '?' in url else '?'}alt=sse"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def requests(self, asking: Asking) -> Requests:
        effort, is_json = asking.reasoning_effort, (asking.response_format or {}).get("type")
        config = given(
            maxOutputTokens=asking.max_tokens,
            temperature=asking.temperature,
            thinkingConfig=effort and {"thinkingLevel": effort.upper()},
            responseMimeType="application/json" if is_json not in (None, "text") else None,
            responseJsonSchema=schema_of(asking.response_format),
        )
        tools = [tool for tool in asking.tools if not function_of(tool)]
        if functions := [_declared(it) for tool in asking.tools if (it := function_of(tool))]:
            tools.append({"functionDeclarations": functions})
        settings = merged(given(generationConfig=config, tools=tools), asking.extra_body)

        def request(messages: list[Json]) -> Body:
            told = [it for it in messages if it["role"] in ("system", "developer")]
            system = given(parts=[part for it in told for part in _parts(it.get("content"))])
            contents = _contents([it for it in messages if it not in told])
            return {**given(systemInstruction=system), **settings, "contents": contents}

        return request

    def read(self, reply: Json) -> Outcome:
        whole = GeminiReply()
        whole.read(reply, "message")
        whole.close()
        if not whole.ended:
            raise ValueError("a response that never finished")
        return whole.outcome()

    def demands(self, body: Body) -> Demands:
        body = _camel_case(body)
        config = _camel_case(body.get("generationConfig"))
        return Demands(
            most_output(config.get("maxOutputTokens"), config.get("candidateCount")),
            tier_of(body.get("serviceTier")),
            "cachedContent" in body
            or config.get("responseModalities") not in (None, ["TEXT"])
            or any(
                _camel_case(tool).keys() - _CLIENT_TOOLS for tool in mappings_in(body.get("tools"))
            )
            or any(
                "fileData" in _camel_case(part) for part in parts_in(body.get("contents"), "parts")
            ),
        )


def _camel_case(block: Json) -> Body:
    """The API takes each key in snake case too."""
    items = block.items() if isinstance(block, dict) else ()
    return {re.sub("_(.)", lambda it: it[1].upper(), key): value for key, value in items}


def _declared(function: Body) -> Body:
    return given(
        name=function.get("name"),
        description=function.get("description"),
        parametersJsonSchema=function.get("parameters"),
    )


def _contents(messages: list[Json]) -> list[Body]:
    """The API wants the results of calls that were made together in one turn."""
    contents, names = list[Body](), dict[Json, Json]()
    for message in messages:
        role = "model" if message["role"] in ("assistant", "model") else "user"
        if message["role"] == "tool":
            name = message.get("name") or names.get(message.get("tool_call_id"))
            answer = {"name": name, "response": {"output": message.get("content")}}
            if contents and any("functionResponse" in it for it in contents[-1]["parts"]):
                contents[-1]["parts"].append({"functionResponse": answer})
            else:
                contents.append({"role": role, "parts": [{"functionResponse": answer}]})
            continue
        parts = list(_parts(message.get("content")))
        for call in mappings_in(message.get("tool_calls")):
            function = function_of(call) or {}
            name = names[call.get("id")] = function.get("name")
            asked = {"name": name, "args": arguments_of(function.get("arguments"))}
            parts.append({"functionCall": asked})
        contents.append({"role": role, "parts": parts})
    return contents


def _parts(content: Json) -> Iterator[Json]:
    for part in content if isinstance(content, list) else [content] * (content is not None):
        match part:
            case {"type": "text", "text": text}:
                yield {"text": text}
            case {"type": "image_url", "image_url": {"url": str(url)}}:
                if inline := _DATA_URL.fullmatch(url):
                    yield {"inlineData": {"mimeType": inline[1], "data": inline[2]}}
                else:
                    yield {"fileData": {"fileUri": url}}
            case dict() if isinstance(content, list):
                yield part
            case _:
                yield {"text": as_text(part)}
