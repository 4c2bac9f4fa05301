"""Providers as targets: OpenAI's chat API, Anthropic's, and HTTP routes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlencode

from truegate.core import jsontext
from truegate.core.jsontext import Json, as_text
from truegate.importers.promptfoo.source import FILE, Source, Unsupported, listed, mapping
from truegate.importers.promptfoo.templates import (
    environment_name,
    strings,
    translated,
    with_environment,
)

_MODEL = re.compile(
    r"(openai|anthropic):(?:chat:|messages:)?(?!\w+:)(.+)|(openai):(?:chat:)?(ft:.+)"
)
_REASONS_FIRST = re.compile(r"(^|/|ft:)(o\d|gpt-5)")
_SETTINGS = ("temperature", "max_tokens", "reasoning_effort", "tools", "stream")
_IN_BODY = (
    *("top_p", "top_k", "seed", "stop", "stop_sequences", "presence_penalty", "frequency_penalty"),
    *("response_format", "tool_choice", "parallel_tool_calls", "thinking", "service_tier"),
)
_OF_A_MODEL = (
    *("apiKey", "apiKeyEnvar", "apiKeyRequired", "apiBaseUrl", "apiHost", "organization"),
    *("headers", "passthrough", "max_completion_tokens", "showThinking", *_SETTINGS, *_IN_BODY),
)
_OF_A_ROUTE = ("url", "method", "headers", "body", "queryParams", "transformResponse")
_PROMPT = re.compile(r"\{\{\s*prompt\s*\}\}")
_PATH = re.compile(
    r"""(?:json|data)((?:\??\.[A-Za-z_]\w*|\[\d+\]|\['[^'\\]*'\]|\["[^"\\]*"\])*);?"""
)


class Provider(NamedTuple):
    place: str
    id: str
    label: str
    config: dict[str, Json]


def read_providers(source: Source) -> Iterator[Provider]:
    key = "providers" if "providers" in source.config else "targets"
    for index, entry in enumerate(listed(source.config[key])):
        place = f"{key}.{index}"
        try:
            from_file = isinstance(entry, str) and entry.startswith(FILE)
            for given in listed(source.loaded(entry) if from_file else entry):
                yield read_provider(source, given, place)
        except Unsupported as problem:
            source.lose(place, problem)


def read_provider(source: Source, given: Json, place: str) -> Provider:
    entry = {"id": given} if isinstance(given, str) else mapping(given, "a provider")
    if "id" not in entry and len(entry) == 1:
        [(name, rest)] = entry.items()
        entry = mapping(rest, "a provider") | {"id": name}
    name = as_text(entry.get("id"))
    if entry.get("transform"):
        raise Unsupported(f"the provider {_shown(name)}, whose answers a `transform` changes")
    source.lose_others(place, entry, ("id", "label", "config"))
    return Provider(
        place, name, as_text(entry.get("label") or ""), mapping(entry.get("config"), "a `config`")
    )


def _shown(name: str) -> str:
    return name.partition("?")[0].rpartition("@")[2]


def target_of(source: Source, provider: Provider, prompt: Json, used: set[str]) -> dict[str, Json]:
    """Adds the variables of a route's body to `used`."""
    if re.match(r"https?(://|$)", provider.id):
        return _route(source, provider, prompt, used)
    target = model_of(source, provider)
    if not _REASONS_FIRST.search(target["model"]):  # promptfoo sends these unless it is told.
        sampled = target["type"] == "anthropic" and {"top_p", "thinking"} & provider.config.keys()
        target |= {"max_tokens": target.get("max_tokens", 1024)}
        target |= {} if sampled else {"temperature": target.get("temperature", 0)}
    if target.get("tools"):
        source.has_tools = True
        source.note("Checks of the text do not see tool calls. The `tools` grader does.")
    return target | {"accept_cut": True, "prompt": prompt}


def model_of(source: Source, provider: Provider) -> dict[str, Json]:
    if not (found := _MODEL.fullmatch(provider.id)):
        raise Unsupported(f"the provider {_shown(provider.id)}")
    source.lose_others(provider.place, provider.config, _OF_A_MODEL)
    config = source.loaded({key: it for key, it in provider.config.items() if key in _OF_A_MODEL})
    kind, model = filter(None, found.groups())
    host, organization = config.get("apiHost"), config.get("organization")
    headers = mapping(config.get("headers"), "`headers`")
    key_name = config.get("apiKeyEnvar") or environment_name(config.get("apiKey"))
    if config.get("apiKey") and not key_name:
        source.note(f"The `apiKey` of {provider.id} is not copied. Set {kind.upper()}_API_KEY.")
    target = {
        "type": kind,
        "model": model,
        "base_url": with_environment(f"https://{host}/v1" if host else config.get("apiBaseUrl")),
        "api_key_env": key_name,
        "headers": _headers(headers | {"OpenAI-Organization": organization}),
        **{name: config.get(name) for name in _SETTINGS},
        "max_tokens": config.get("max_completion_tokens", config.get("max_tokens")),
        "extra_body": {name: config[name] for name in _IN_BODY if name in config}
        | mapping(config.get("passthrough"), "a `passthrough`"),
    }
    if "{{" in as_text([target["tools"], target["extra_body"]]):
        source.lose(provider.place, "variables in a model's settings, which are sent as they stand")
    return {key: value for key, value in target.items() if value not in (None, {})}


def _headers(given: dict[str, Json]) -> Json:
    return with_environment({name: as_text(it) for name, it in given.items() if it is not None})


def _route(source: Source, provider: Provider, prompt: Json, used: set[str]) -> dict[str, Json]:
    config = provider.config
    source.lose_others(provider.place, config, (*_OF_A_ROUTE, "responseParser"))
    body = source.loaded(config.get("body"))
    with suppress(ValueError):
        body = jsontext.decode(body, strict=True) if isinstance(body, str) else body
    if as_text(config.get("method", "POST")).upper() != "POST" or not isinstance(body, dict | list):
        raise Unsupported("an HTTP provider that does not POST a JSON `body`")
    if config.get("transformRequest"):
        raise Unsupported("an HTTP provider whose requests a `transformRequest` changes")
    url = with_environment(as_text(config.get("url") or provider.id))
    if query := with_environment(mapping(config.get("queryParams"), "`queryParams`")):
        url += "?&"["?" in url] + urlencode(query, safe="${}")
    target = {
        "type": "http",
        "url": url,
        "headers": _headers(mapping(config.get("headers"), "`headers`")),
        "body": strings(translated(body, used, keep="prompt"), lambda it: _with_prompt(it, prompt)),
        "output": _output(config.get("transformResponse") or config.get("responseParser")),
    }
    return {key: value for key, value in target.items() if value}


def _with_prompt(text: str, prompt: Json) -> Json:
    if _PROMPT.fullmatch(text):
        return prompt
    if not re.search(r"\{[{%][^}]*(?<![\w.])prompt\b", text):
        return text
    if not isinstance(prompt, str):
        raise Unsupported("a list of messages inside the text of an HTTP body")
    return f"{{% set prompt %}}{prompt}{{% endset %}}{text}"


def _output(expression: Json) -> str | None:
    if expression in (None, "text"):
        return None
    if not (found := _PATH.fullmatch(as_text(expression).strip())) or ".length" in found[1]:
        raise Unsupported("an HTTP provider whose `transformResponse` is more than a path")
    return "$" + found[1].replace("?.", ".")
