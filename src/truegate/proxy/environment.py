"""The environment of the code under test: the proxy's address, and no model's real key."""

import os

from truegate.core.secrets import REFERENCE
from truegate.providers.directory import PROVIDERS
from truegate.proxy.settings import Proxy

STAND_IN_KEY = "truegate-stand-in-key"

# Each variable in which a client looks for its address, and what the client expects at its end.
_ADDRESSES = {
    "OPENAI_BASE_URL": "/v1",
    "OPENAI_API_BASE": "/v1",
    "ANTHROPIC_BASE_URL": "",
    "ANTHROPIC_API_URL": "",
    "GOOGLE_GEMINI_BASE_URL": "",
}
_ALWAYS_SET = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
_OTHER_KEYS = ("ANTHROPIC_AUTH_TOKEN", "GOOGLE_GENERATIVE_AI_API_KEY")
_SHORTEST_KEY = 8


def without_keys(proxy: Proxy) -> dict[str, str]:
    """This process's variables, with the stand-in wherever a key was, under whatever name."""
    models = proxy.models().values()
    named = [model.api_key_env for model in models if model.api_key_env]
    names = {*named, *_OTHER_KEYS, *(key for row in PROVIDERS.values() for key in row.keys)}
    for model in models:
        after_the_host = (model.base_url or "").partition("?")[2]
        names.update(REFERENCE.findall(" ".join([after_the_host, *model.headers.values()])))
    keys = [key for name in names if len(key := os.environ.get(name, "").strip()) >= _SHORTEST_KEY]
    own = {
        name: STAND_IN_KEY if name in names or any(key in value for key in keys) else value
        for name, value in os.environ.items()
    }
    direct = ",".join(filter(None, [own.get("no_proxy") or own.get("NO_PROXY"), "127.0.0.1"]))
    return {
        # It would send every case to OpenAI, past the proxy, only to be refused for its key.
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        **own,
        **dict.fromkeys((*_ALWAYS_SET, *named), STAND_IN_KEY),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), "*" if direct.startswith("*,") else direct),
    }


def addresses(url: str) -> dict[str, str]:
    return {name: url + ending for name, ending in _ADDRESSES.items()}
