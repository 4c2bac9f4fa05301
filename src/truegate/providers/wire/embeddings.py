"""Embeddings, from OpenAI's API and from Gemini's. The output is one vector for each text."""

import math

from truegate.core.jsontext import Json
from truegate.core.records import Outcome
from truegate.providers.addresses import joined
from truegate.providers.fields import text_or_none, usage_of
from truegate.providers.reply import ErrorEvent
from truegate.providers.wire.format import Asking, Body, Demands, Requests, Wire
from truegate.providers.wire.gemini import Gemini, model_url
from truegate.providers.wire.openai_usage import read_cost


class Embeddings(Wire):
    """Its requests are made of texts, not of messages."""

    api_mode = "embeddings"
    own_keys = ("model", "input", "content", "encoding_format")

    def url(self, base: str, asking: Asking) -> str:
        return joined(base, "/embeddings")

    def requests(self, asking: Asking) -> Requests:
        settings = {"model": asking.model, "encoding_format": "float", **asking.extra_body}
        return lambda texts: {**settings, "input": texts}

    def read(self, reply: Json) -> Outcome:
        if error := reply.get("error"):
            raise ErrorEvent(error)
        data, usage = reply["data"], reply.get("usage") or {}
        in_order = sorted(data, key=lambda it: it.get("index") or 0)
        return Outcome(
            [_vector(it["embedding"]) for it in in_order],
            usage=usage_of(usage.get("total_tokens") or usage.get("prompt_tokens"), 0),
            cost_usd=read_cost(usage),
            model=text_or_none(reply.get("model")),
        )

    def demands(self, body: Body) -> Demands:
        return Demands(0)


class GeminiEmbeddings(Embeddings):
    def url(self, base: str, asking: Asking) -> str:
        return model_url(base, asking.model, "batchEmbedContents")

    def headers(self, key: str | None) -> dict[str, str]:
        return Gemini().headers(key)

    def requests(self, asking: Asking) -> Requests:
        each = {"model": f"models/{asking.model.removeprefix('models/')}", **asking.extra_body}
        return lambda texts: {
            "requests": [{**each, "content": {"parts": [{"text": text}]}} for text in texts]
        }

    def read(self, reply: Json) -> Outcome:
        if error := reply.get("error"):
            raise ErrorEvent(error)
        usage = usage_of((reply.get("usageMetadata") or {}).get("promptTokenCount"), 0)
        return Outcome([_vector(it["values"]) for it in reply["embeddings"]], usage=usage)


def _vector(numbers: Json) -> Json:
    if not (isinstance(numbers, list) and numbers and all(map(math.isfinite, numbers))):
        raise ValueError("not a vector")
    return numbers
