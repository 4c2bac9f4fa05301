"""What an agent asks of the proxy: which model call it is, if it is one that can be metered."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import structs

from truegate.core import jsontext
from truegate.core.paths import lookup
from truegate.providers.embedding_model import EmbeddingModel
from truegate.providers.model import Model, ModelType
from truegate.providers.wire.format import Body
from truegate.proxy.settings import Proxy

_ROUTES: dict[str, ModelType] = {
    "chat/completions": "openai",
    "responses": "openai",
    "embeddings": "openai",
    "messages": "anthropic",
    "generateContent": "gemini",
    "streamGenerateContent": "gemini",
    "batchEmbedContents": "gemini",
}
_PATH = re.compile(
    r"(?:/(?P<version>v1\w*))?/(?:models/(?P<model>[\w.-]+):(?P<method>\w+)|(?P<route>[a-z/]+))"
)
# Those that change a reply, or say whose account it is on. No other is passed on.
_HEADERS = (
    *("anthropic-version", "anthropic-beta"),
    *("openai-beta", "openai-organization", "openai-project"),
)


class Unmetered(Exception):
    """A request that the proxy does not forward."""


class Asked(NamedTuple):
    """A request as it is forwarded. The proxy may have added an output limit, and have asked for
    a stream's usage, which the agent is then not shown."""

    model: Model
    body: Body
    headers: dict[str, str]
    added_limit: bool
    added_usage: bool


class Requests:
    def __init__(self, proxy: Proxy) -> None:
        self._upstreams = proxy.models()
        self._max_tokens = proxy.max_tokens

    def read(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        headers: Mapping[str, str],
        data: bytes,
    ) -> Asked:
        """Raises Unmetered."""
        found = _PATH.fullmatch(path)
        route = found and (found["method"] or found["route"])
        kind = _ROUTES.get(route or "")
        if (
            not (found and route and kind)
            or method != "POST"
            or (kind == "gemini") != bool(found["model"])
        ):
            raise Unmetered(
                f"{method} {path[:200]} is no call that the proxy can meter. It forwards only "
                f"these: {', '.join(_ROUTES)}"
            )
        if not (upstream := self._upstreams.get(kind)):
            raise Unmetered(f"the agent called {kind}'s API. Give `proxy` the block `{kind}`")
        body = _body(data)
        if not isinstance(name := found["model"] or body.get("model"), str) or not name:
            raise Unmetered("the request names no `model`")
        if body.get("background"):
            raise Unmetered("a `background` response cannot be metered. Turn that off")
        streams = route == "streamGenerateContent" or body.get("stream") is True
        if route == "streamGenerateContent" and query.get("alt") != "sse":
            raise Unmetered("Gemini's streams are read only as events. Add ?alt=sse")
        model = _model(
            upstream, route, name, streams, found["version"], query.get("beta") == "true"
        )
        passed = {name: headers[name] for name in _HEADERS if name in headers}
        added_limit = bool(self._max_tokens) and _add_limit(model, body, self._max_tokens)
        added_usage = route == "chat/completions" and streams and _ask_for_usage(model, body)
        return Asked(model, body, passed, added_limit, added_usage)


def _body(data: bytes) -> Body:
    try:
        if isinstance(body := jsontext.decode(data), dict):
            return body
    except ValueError:
        pass
    raise Unmetered("the request's body is not a JSON object")


def _model(
    upstream: Model, route: str, name: str, streams: bool, version: str | None, beta: bool
) -> Model:
    model = structs.replace(upstream, model=name)
    if model.type == "gemini" and version and not re.search(r"/v1\w*/?(\?|$)", model.base):
        start, mark, query = model.base.partition("?")
        model = structs.replace(model, base_url=f"{start.rstrip('/')}/{version}{mark}{query}")
    if model.type == "anthropic" and beta:
        joiner = "&" if "?" in model.base else "?"
        model = structs.replace(model, base_url=f"{model.base}{joiner}beta=true")
    if "embed" in route.lower():
        return EmbeddingModel(**structs.asdict(model))
    return structs.replace(
        model, stream=streams, api="responses" if route == "responses" else "chat"
    )


def _add_limit(model: Model, body: Body, most: int | None) -> bool:
    paths = model.wire.limit_paths
    if not paths or model.wire.demands(body).output is not None:
        return False
    if any(lookup(body, path, None) is not None for path in paths):
        return False  # It is the provider's to refuse.
    if model.type == "gemini":
        key = "generation_config" if "generation_config" in body else "generationConfig"
        body[key] = _mapping(body.get(key)) | {"maxOutputTokens": most}
    else:
        body[paths[0] if len(paths) == 1 else model.quirks.limit_field] = most
    return True


def _ask_for_usage(model: Model, body: Body) -> bool:
    options = _mapping(body.get("stream_options"))
    if options.get("include_usage") or not model.quirks.takes_stream_options:
        return False
    body["stream_options"] = options | {"include_usage": True}
    return True


def _mapping(value: object) -> Body:
    return value if isinstance(value, dict) else {}
