"""Each provider with each of its prompts, as a target."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from truegate.core.jsontext import Json
from truegate.core.paths import lookup
from truegate.importers.promptfoo import nunjucks
from truegate.importers.promptfoo.models import api_of, model_of
from truegate.importers.promptfoo.prompts import Prompt, messages_in, read_prompts, said_to
from truegate.importers.promptfoo.providers import Provider, read_providers
from truegate.importers.promptfoo.routes import route_of
from truegate.importers.promptfoo.scaffold import promptfoo_adapter
from truegate.importers.promptfoo.source import FILE, Source, Unsupported
from truegate.importers.promptfoo.templates import Fitter, always_text, has_tags, strings
from truegate.providers.templates import Render, compile_template, messages_of

ADAPTER = "promptfoo_adapter"
# What promptfoo hands to an assertion: text, JSON text that it has parsed, whatever the provider
# returned, or text unless the model calls a tool.
Answer = Literal["text", "parsed", "data", "calls"]


class Variant(NamedTuple):
    """A column of promptfoo's grid."""

    provider: Provider
    prompt: Prompt
    target: dict[str, Json]

    @property
    def answer(self) -> Answer:
        target = self.target
        if target.get("type") in ("http", "python"):
            is_echo = target.get("function") == f"{ADAPTER}:echo"
            return "text" if is_echo else "data"
        if target.get("tools") or "functions" in target.get("extra_body", {}):
            return "calls"
        paths = ("response_format", "extra_body.response_format", "extra_body.output_config.format")
        has_schema = any(lookup(target, f"{it}.type") == "json_schema" for it in paths)
        return "parsed" if has_schema else "text"


def read_variants(source: Source, fitter: Fitter) -> Iterator[Variant]:
    prompts = [it for it in read_prompts(source) if _renders(source, fitter, it)]
    providers = list(read_providers(source))
    shared = all(it.transform == providers[0].transform for it in providers)
    for provider in providers:
        names = provider.prompts
        chosen = [it for it in prompts if names is None or any(map(it.is_named, names))]
        if prompts and not chosen:
            source.lose(provider.place, f"the provider {provider.shown}, which has no prompt left")
        for prompt in chosen:
            try:
                if provider.transform and not shared:
                    raise Unsupported(
                        f"the provider {provider.shown}, for a `transform` of its own"
                    )
                yield Variant(provider, prompt, _target(source, fitter, provider, prompt))
            except Unsupported as problem:
                source.lose(provider.place, problem)


def _renders(source: Source, fitter: Fitter, prompt: Prompt) -> bool:
    try:
        for test in fitter.tests:
            prompt.text_for(test)
    except Unsupported as problem:
        source.lose(prompt.place, problem)
        return False
    return True


def _target(source: Source, fitter: Fitter, provider: Provider, prompt: Prompt) -> dict[str, Json]:
    if re.match(r"https?(://|$)", provider.id):
        return route_of(source, fitter, provider, prompt)
    if provider.id == "echo":
        options = {"prompt": _for_the_adapter(fitter, prompt)}
        return {"type": "python", "function": f"{ADAPTER}:echo", "options": options, "paid": False}
    if provider.id.startswith(("python:", FILE)):
        return _script(source, fitter, provider, prompt)
    if api_of(provider) == "embedding":
        raise Unsupported(f"the provider {provider.shown}")
    model = model_of(source, provider._replace(config=provider.config | prompt.config))
    if system := model.get("system"):
        wanted = [nunjucks.render(system, test.variables) for test in fitter.tests]
        place = f"the `systemInstruction` of {provider.place}"
        model["system"] = fitter.fitted(place, [always_text(fitter.translated(system))], wanted)
    return model | {"accept_cut": True, "prompt": _for_a_model(fitter, provider, prompt, model)}


def _for_a_model(
    fitter: Fitter, provider: Provider, prompt: Prompt, model: dict[str, Json]
) -> Json:
    said = [prompt.text_for(test) for test in fitter.tests]
    if not re.match("ollama:(?!chat:)", provider.id):  # That one takes only text.
        said = [said_to(model, text) for text in said]
    candidates = [fitter.translated(prompt.template)]
    if isinstance(messages := messages_in(prompt.template, takes_yaml=True), list):
        candidates.insert(0, strings(fitter.translated(messages), always_text))
    return fitter.fitted(prompt.place, candidates, list(map(messages_of, said)), _as_messages)


def _as_messages(template: Json) -> Render:
    render = compile_template(template)
    return lambda variables: messages_of(render(variables))


def _for_the_adapter(fitter: Fitter, prompt: Prompt) -> Json:
    def compiled(template: Json) -> Render:
        return lambda variables: promptfoo_adapter.render(template, variables["input"])

    wanted = [prompt.text_for(test) for test in fitter.tests]
    return fitter.fitted(prompt.place, [fitter.translated(prompt.shape)], wanted, compiled)


def _script(source: Source, fitter: Fitter, provider: Provider, prompt: Prompt) -> dict[str, Json]:
    config = dict(provider.config)
    if has_tags(config):
        raise Unsupported(f"the provider {provider.shown}, whose settings hold a template")
    script = source.script(provider.id.removeprefix("python:"), "call_api")
    if config.get("pythonExecutable"):
        source.lose(provider.place, "the setting `pythonExecutable`")
    if prompt.config:
        source.lose(prompt.place, "a prompt's `config`, for a Python provider")
    source.note(
        "A Python provider runs in Truegate's own process, one call at a time, so install what "
        "it imports there. If it spends money, add `paid: true` to its target."
    )
    options = {"prompt": _for_the_adapter(fitter, prompt)} | script
    options |= {"config": source.loaded(config)} if config else {}
    return {
        "type": "python",
        "function": f"{ADAPTER}:provider",
        "options": options,
        "accept_cut": True,
    }
