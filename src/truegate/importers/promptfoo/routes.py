"""An HTTP provider as an `http` target."""

import re
from collections.abc import Iterator
from urllib.parse import urlencode

from truegate.core.jsontext import MISSING, Json, as_text
from truegate.importers.promptfoo import javascript, nunjucks
from truegate.importers.promptfoo.prompts import Prompt, json_in
from truegate.importers.promptfoo.providers import Provider, headers_of
from truegate.importers.promptfoo.source import Source, Unsupported, mapping
from truegate.importers.promptfoo.templates import Fitter, always_text, strings, with_environment

_KEYS = ("url", "method", "headers", "body", "queryParams", "transformResponse", "responseParser")
_PROMPT = re.compile(r"\{\{\s*prompt\s*(\|\s*to_json\s*)?\}\}")


def route_of(source: Source, fitter: Fitter, provider: Provider, prompt: Prompt) -> dict[str, Json]:
    config = provider.config
    source.lose_others(provider.place, config, _KEYS)
    headers = headers_of(mapping(config.get("headers"), "`headers`"))
    kinds = [it for name, it in headers.items() if name.lower() == "content-type"]
    is_post = as_text(config.get("method", "POST")).upper() == "POST"
    if not is_post or not all("json" in it for it in kinds) or config.get("body") is None:
        raise Unsupported("an HTTP provider that does not POST a JSON `body`")
    if config.get("transformRequest"):
        raise Unsupported("an HTTP provider whose requests a `transformRequest` changes")
    url = with_environment(as_text(config.get("url") or provider.id))
    if query := mapping(config.get("queryParams"), "`queryParams`"):
        query = with_environment({name: javascript.text(it) for name, it in query.items()})
        url += "?&"["?" in url] + urlencode(query, safe="${}")
    output = _output(config.get("transformResponse") or config.get("responseParser"))
    if (config.get("transformResponse") or config.get("responseParser")) == "text":
        source.note("A reply that is JSON is graded as data, even with `transformResponse: text`.")
    body = _body(fitter, provider, prompt, source.loaded(config["body"]))
    target = {"type": "http", "url": url, "headers": headers, "body": body, "output": output}
    return {key: value for key, value in target.items() if value or key == "body"}


def _body(fitter: Fitter, provider: Provider, prompt: Prompt, body: Json) -> Json:
    scopes = [test.variables | {"prompt": prompt.text_for(test)} for test in fitter.tests]
    place, template = f"the body of {provider.place}", fitter.translated(prompt.shape)

    def field(text: str) -> Json:
        wanted = [_as_sent(nunjucks.render(text, scope)) for scope in scopes]
        return fitter.fitted(
            place, _candidates(fitter.translated(text, "prompt"), template), wanted
        )

    if not isinstance(body := _as_sent(body) if isinstance(body, str) else body, str):
        return strings(body, field)
    wanted = [json_in(nunjucks.render(body, scope)) for scope in scopes]
    if any(it is MISSING for it in wanted):
        raise Unsupported("an HTTP provider that does not POST a JSON `body`")
    return fitter.fitted(place, [], wanted)


def _as_sent(text: str) -> Json:
    """A field whose text spells a list or a mapping is sent as that."""
    return text if (data := json_in(text)) is MISSING else data


def _candidates(field: str, prompt: Json) -> Iterator[Json]:
    if (found := _PROMPT.fullmatch(field)) and not found[1]:
        yield strings(prompt, always_text)
        return
    if isinstance(prompt, str) and re.search(r"\{[{%][^}]*(?<![\w.])prompt\b", field):
        field = f"{{% set prompt %}}{prompt}{{% endset %}}{field}"
    yield always_text(field)
    yield re.sub(r"\s*\|\s*to_json(?=\s*\}\}$)", "", field)
    yield re.sub(r"\s*\}\}$", " | from_json }}", field)
    yield _as_sent(field)


def _output(expression: Json) -> str | None:
    if expression is None:
        return None
    try:
        return "$" + javascript.path_in(as_text(expression).strip(), "json|data|text(?![.[?])")[1]
    except Unsupported as problem:
        raise Unsupported(f"an HTTP provider whose `transformResponse` {problem}") from None
