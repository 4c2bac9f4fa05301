"""The providers that `provider: NAME` knows. To add one, add a row."""

from collections.abc import Sequence

from msgspec import Struct


class Provider(Struct, frozen=True):
    """Where a provider is, where its key is, and how it departs from its wire format.

    Its `url` gives way to the variable `url_env`. `path` completes an address that has none. It
    is also known by its `hosts`, without being named.
    """

    url: str | None = None
    keys: Sequence[str] = ()
    url_env: str | None = None
    type: str = "openai"
    hosts: Sequence[str] = ()
    path: str = ""
    needs_key: bool = True
    key_header: str | None = None
    # Reasoning models reject the old name for the output limit. Many servers ignore the new one.
    limit_field: str = "max_tokens"
    limit_bounds_reasoning: bool = True
    takes_stream_options: bool = True
    takes_json_schema: bool = True


_NEW_LIMIT = "max_completion_tokens"

PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1",
        ["OPENAI_API_KEY"],
        "OPENAI_BASE_URL",
        hosts=["api.openai.com"],
        limit_field=_NEW_LIMIT,
    ),
    "anthropic": Provider(
        "https://api.anthropic.com", ["ANTHROPIC_API_KEY"], "ANTHROPIC_BASE_URL", "anthropic"
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com",
        ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        "GOOGLE_GEMINI_BASE_URL",
        "gemini",
    ),
    "typesafe": Provider(
        "https://api.typesafe.ai", ["TYPESAFE_API_KEY"], "TYPESAFE_BASE_URL", "typesafe"
    ),
    "azure": Provider(
        None,
        ["AZURE_OPENAI_API_KEY"],
        "AZURE_OPENAI_ENDPOINT",
        hosts=[
            *("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
            *("api.cognitive.microsoft.com", "azure-api.net", "azure.us", "azure.cn"),
        ],
        path="/openai/v1",
        key_header="api-key",
        limit_field=_NEW_LIMIT,
    ),
    "openrouter": Provider("https://openrouter.ai/api/v1", ["OPENROUTER_API_KEY"]),
    "groq": Provider(
        "https://api.groq.com/openai/v1", ["GROQ_API_KEY"], "GROQ_BASE_URL", path="/openai/v1"
    ),
    "mistral": Provider(
        "https://api.mistral.ai/v1",
        ["MISTRAL_API_KEY"],
        hosts=["api.mistral.ai"],
        takes_stream_options=False,
    ),
    "deepseek": Provider(
        "https://api.deepseek.com",
        ["DEEPSEEK_API_KEY"],
        hosts=["api.deepseek.com"],
        takes_json_schema=False,
    ),
    "xai": Provider(
        "https://api.x.ai/v1", ["XAI_API_KEY"], hosts=["api.x.ai"], limit_bounds_reasoning=False
    ),
    "together": Provider("https://api.together.xyz/v1", ["TOGETHER_API_KEY"]),
    "fireworks": Provider("https://api.fireworks.ai/inference/v1", ["FIREWORKS_API_KEY"]),
    "ollama": Provider(
        "http://localhost:11434/v1", ["OLLAMA_API_KEY"], path="/v1", needs_key=False
    ),
    "vllm": Provider("http://localhost:8000/v1", ["VLLM_API_KEY"], path="/v1", needs_key=False),
    "llama.cpp": Provider(
        "http://localhost:8080/v1", ["LLAMA_API_KEY"], path="/v1", needs_key=False
    ),
}

_UNKNOWN = Provider()


def provider_named(name: str) -> Provider | None:
    """Case and punctuation do not matter: `xAI`, `llamacpp` and `llama-cpp` are all known."""
    return next((it for known, it in PROVIDERS.items() if _letters(known) == _letters(name)), None)


def provider_at(host: str) -> Provider:
    found = (it for it in PROVIDERS.values() for known in it.hosts if is_under(host, known))
    return next(found, _UNKNOWN)


def is_under(host: str, domain: str) -> bool:
    return f".{host}".endswith(f".{domain}")


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
