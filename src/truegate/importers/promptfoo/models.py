"""Providers that are models, as Truegate's model block: whose it is, where, and with which key."""

import re
from typing import Literal

from truegate.core.jsontext import Json, as_text
from truegate.importers.promptfoo import requests
from truegate.importers.promptfoo.providers import Provider, headers_of
from truegate.importers.promptfoo.requests import Settings, taken
from truegate.importers.promptfoo.source import Source, Unsupported, mapping
from truegate.importers.promptfoo.templates import environment_name, has_tags, with_environment
from truegate.providers.directory import PROVIDERS

Api = Literal["chat", "responses", "embedding"]

# The start of promptfoo's id, and Truegate's name for the provider.
_VENDORS = {"google": "gemini", "togetherai": "together", "azureopenai": "azure"} | {
    name: name
    for name in (
        *("openai", "anthropic", "azure", "openrouter", "groq", "mistral", "deepseek", "xai"),
        *("fireworks", "ollama"),
    )
}
_APIS: dict[str, Api] = {
    "chat": "chat",
    "messages": "chat",
    "responses": "responses",
    "embedding": "embedding",
    "embeddings": "embedding",
}
# These have a colon or no kind in their models' names, so the other kinds must be known by name.
_OTHER_KINDS = re.compile(r"(completion|image|video|voice|live|responses|assistant)(:|$)")
_NO_CHAT = re.compile(
    r"^(agents?|assistant|codex(?!-mini)|decisions|moderation|speech|transcription|claude-agent-sdk|"
    r"claude-code|dall-e|sora|imagen|veo|whisper|gpt-live|davinci|babbage)\b|"
    r"\b(tts|image|audio|realtime|transcribe|moderation|turbo-instruct)\b"
)
# From 5.6 on, `openai:MODEL` means the Responses API.
_RESPONDS = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9](\.\d+)?)(-|$)|gpt-daybreak|gpt-rosalind")
_ADDRESS = ("apiKey", "apiKeyEnvar", "apiKeyRequired", "apiBaseUrl", "apiHost", "apiVersion")
_NOTES = {
    "azure": "Azure is asked at its /openai/v1 route, with the key in AZURE_OPENAI_API_KEY unless "
    "`apiKeyEnvar` names another.",
    "ollama": "Ollama is asked at its /v1 chat route, whose defaults for sampling may not be those "
    "of the model. Set `base_url` if it is not on localhost.",
    "anthropic": "A prompt for Anthropic keeps the blank lines and indents that promptfoo removes.",
}


def api_of(provider: Provider) -> Api:
    return _parts(provider)[1]


def _parts(provider: Provider) -> tuple[str, Api, str]:
    """The vendor, the API and the model of its id."""
    start, _, rest = provider.id.partition(":")
    vendor, (kind, _, name) = _VENDORS.get(start), rest.partition(":")
    api, model = (_APIS[kind], name) if kind in _APIS else ("chat", rest)
    if kind not in _APIS:
        if vendor == "ollama":
            model = rest.removeprefix("completion:")
        elif _OTHER_KINDS.match(rest) or (name and kind != "ft" and "/" not in kind):
            vendor = None
        elif "embed" in model:
            api = "embedding"
        elif vendor == "openai" and _RESPONDS.match(model):
            api = "responses"
    is_other = vendor in ("openai", "gemini", "anthropic") and _NO_CHAT.search(model)
    if not (vendor and model) or is_other or (api == "responses" and vendor != "openai"):
        raise Unsupported(f"the provider {provider.shown}")
    if has_tags(model):
        raise Unsupported(f"the provider {provider.shown}, whose model is a template")
    return vendor, api, model


def model_of(source: Source, provider: Provider) -> Settings:
    vendor, api, model = _parts(provider)
    config = dict(provider.config)
    address = _address(source, vendor, taken(config, *_ADDRESS, "organization", "headers"))
    for key, value in config.items():
        try:
            config[key] = source.loaded(value)
        except Unsupported as problem:
            source.lose(provider.place, f"the setting `{key}`, for {problem}")
            config[key] = None
    config = {key: value for key, value in config.items() if value is not None}
    if config.pop("showThinking", True) and ("thinking" in config or vendor == "deepseek"):
        source.note("No check sees a model's reasoning, which promptfoo puts before the answer.")
    try:
        settings = _settings(vendor, api, model, config)
    except TypeError:
        raise Unsupported(
            f"the provider {provider.shown}, for a setting of the wrong type"
        ) from None
    source.lose_others(provider.place, config, ())
    if "temperature" in provider.config and settings.get("temperature") is None:
        source.note(f"{model} is sent no `temperature`, since promptfoo sent it none either.")
    if has_tags([it for key, it in settings.items() if key != "system"]):
        raise Unsupported(f"the provider {provider.shown}, whose settings hold a template")
    if vendor in _NOTES:
        source.note(_NOTES[vendor])
    own = {"type": vendor} if PROVIDERS[vendor].type == vendor else {"provider": vendor}
    block = own | {"model": model} | address | settings
    return {key: value for key, value in block.items() if value not in (None, {}, [])}


def _settings(vendor: str, api: Api, model: str, config: Settings) -> Settings:
    if api == "embedding":
        return {"extra_body": mapping(config.pop("passthrough", None), "a `passthrough`")}
    if api == "responses":
        return requests.responses(model, config)
    match vendor:
        case "anthropic":
            return requests.anthropic(model, config)
        case "gemini":
            return requests.gemini(model, config)
        case "mistral":
            return requests.mistral(config)
        case "ollama":
            return requests.ollama(config)
    return requests.chat(vendor, model, config)


def _address(source: Source, vendor: str, given: Settings) -> Settings:
    url: Json = given.get("apiBaseUrl")
    if host := as_text(given.get("apiHost") or ""):
        path = "" if vendor in ("azure", "gemini") else "/v1"
        url = (host if "://" in host else f"https://{host}") + path
    key_name = given.get("apiKeyEnvar") or environment_name(given.get("apiKey"))
    usual = PROVIDERS[vendor].keys[0]
    if url and not key_name and PROVIDERS[vendor].type == vendor:
        source.note(
            f"{usual} is sent only to its vendor and to loopback. If another address needs a key, "
            "name its variable with `api_key_env`."
        )
    if given.get("apiKey") and not key_name:
        source.note(f"An `apiKey` is not copied. Set {usual}.")
    if vendor == "gemini":
        origin = as_text(url or PROVIDERS[vendor].url).rstrip("/")
        url = f"{origin}/{given.get('apiVersion', 'v1beta')}"
    headers = mapping(given.get("headers"), "`headers`")
    return {
        "base_url": with_environment(url),
        "api_key_env": key_name,
        "headers": headers_of({"OpenAI-Organization": given.get("organization")} | headers),
    }
