"""A model's settings, as promptfoo sends them to each API.

It adds defaults, and drops what it knows a model to refuse. Each function here takes the settings
that it carries out of `config`, so that what is left there was not carried over.
"""

import re

from truegate.core.jsontext import Json
from truegate.importers.promptfoo.source import Unsupported, listed, mapping

Settings = dict[str, Json]

DEFAULT_LIMIT = 1024
_REASONS = re.compile(r"(^|/|ft:)(o[134]|gpt-[56]|gpt-daybreak|gpt-rosalind-research|codex-mini)")
_REASONS_ON_AZURE = re.compile(
    r"(^|-)(o[134]|gpt-[56])|^gpt-chat-latest|deepseek[-_]r1|(phi-4|grok|mai).*-reasoning|"
    r"mai-(thinking|ds-r1)",
    re.I,
)
_GPT_6 = re.compile(r"(^|[/:-])gpt-6([.-]|$)")
_CLAUDE_5 = re.compile(r"claude-([a-z][a-z0-9]*-)+([5-9]|[1-9]\d)(?![a-z0-9])|claude-mythos")
_CLAUDE_UNSAMPLED = re.compile(rf"{_CLAUDE_5.pattern}|claude-opus-4[-.][78](?!\d)")
_GEMINI_UNSAMPLED = re.compile(r"gemini-(4|3\.[5-8]-flash|2\.5-(pro|flash)$|flash-(lite-)?latest)")
_GROK_EFFORT = re.compile(r"grok-(3-mini|4\.[3567](?!\d)|latest|build-latest)")
_PENALTIES = ("presence_penalty", "frequency_penalty")
_SAMPLING = ("temperature", "top_p", "top_k")
_OF_ANY_CHAT = ("top_p", "stop", *_PENALTIES, "tool_choice", "response_format")
_OF_OPENAI = ("user", "metadata", "store", "service_tier", "prompt_cache_key", "safety_identifier")
_OF_A_VENDOR = {
    "groq": ("reasoning_format", "include_reasoning"),
    "openrouter": ("transforms", "models", "route", "provider"),
    "xai": ("search_parameters",),
}


def taken(config: Settings, *names: str) -> Settings:
    found = {name: config.pop(name, None) for name in names}
    return {name: value for name, value in found.items() if value is not None}


def chat(vendor: str, model: str, config: Settings) -> Settings:
    """For Chat Completions, at OpenAI and at those who copy it."""
    given = taken(config, "temperature", "max_tokens", "max_completion_tokens", "reasoning_effort")
    body = taken(config, *_OF_ANY_CHAT, "seed", "functions", "function_call", *_OF_OPENAI)
    body |= taken(config, *_OF_A_VENDOR.get(vendor, ()))
    body |= taken(config, "verbosity") if re.search("gpt-[56]", model) else {}
    defaults = {} if config.pop("omitDefaults", 0) else {"temperature": 0, "limit": DEFAULT_LIMIT}
    temperature = given.get("temperature", defaults.get("temperature"))
    limit = given.get("max_tokens", None if vendor == "deepseek" else defaults.get("limit"))
    effort = given.get("reasoning_effort")
    if vendor == "azure":
        flagged = any(taken(config, "isReasoningModel", "o1").values())
        if flagged or _REASONS_ON_AZURE.search(model):
            if _GPT_6.search(model):
                limit = given.get("max_tokens")
            elif defaults:
                effort = effort or "medium"
            temperature, limit = None, given.get("max_completion_tokens", limit)
        else:
            effort = None
    elif _REASONS.search(model):
        limit = given.get("max_tokens") if _GPT_6.search(model) else None
        keeps = _GPT_6.search(model) and effort == "none"
        temperature, limit = (
            temperature if keeps else None,
            given.get("max_completion_tokens", limit),
        )
    elif (vendor == "groq" and re.search("gpt-oss|qwen", model)) or (
        vendor == "xai" and re.match(r"grok-(4\.7|build-0|code-fast)", model)
    ):
        limit = given.get("max_completion_tokens", given.get("max_tokens"))
    elif vendor == "xai" and re.match(r"grok-(3-mini|4|latest|build)(?!.*non-reasoning)", model):
        limit = given.get("max_completion_tokens")
    elif vendor not in ("deepseek", "together") and "gpt-oss" not in model:
        effort = None
    if vendor == "xai":
        effort = effort if _GROK_EFFORT.match(model) else None
        taken(body, *(*_PENALTIES, "stop") if model.startswith("grok-4") else ())
    if _CLAUDE_UNSAMPLED.search(model) or (_GPT_6.search(model) and effort != "none"):
        temperature = None
        taken(body, "top_p")
    settings = {"temperature": temperature, "max_tokens": limit, "reasoning_effort": effort}
    settings |= taken(config, "tools", "stream")
    if vendor == "together":  # It is sent every other setting as it stands.
        body |= taken(config, *(it for it in config if it != "passthrough"))
    return _with_body(settings, body, config)


def mistral(config: Settings) -> Settings:
    settings = {"max_tokens": DEFAULT_LIMIT}
    settings |= taken(config, "temperature", "max_tokens", "reasoning_effort", "tools")
    own = taken(config, *_OF_ANY_CHAT, "safe_prompt", "random_seed", "parallel_tool_calls")
    return settings | {"extra_body": {"top_p": 1} | own}


def ollama(config: Settings) -> Settings:
    limit = config.pop("num_predict", None)
    return taken(config, "temperature", "tools") | {
        "max_tokens": None if limit == -1 else limit,
        "extra_body": taken(config, "top_p", "seed", "stop", *_PENALTIES),
    }


def responses(model: str, config: Settings) -> Settings:
    settings: Settings = (
        {} if config.pop("omitDefaults", 0) else {"temperature": 0, "max_tokens": DEFAULT_LIMIT}
    )
    reasons = bool(_REASONS.search(model))
    reasoning = dict(mapping(config.pop("reasoning", None), "a `reasoning`"))
    effort = reasoning.pop("effort", config.pop("reasoning_effort", None)) if reasons else None
    body = taken(config, "instructions", "top_p", "max_tool_calls", "include", "truncation")
    body |= taken(config, "tool_choice", "parallel_tool_calls", *_OF_OPENAI)
    settings |= taken(config, "temperature", "tools", "stream")
    settings["tools"] = list(map(_flat, listed(settings.get("tools"))))
    if reasons:
        settings["max_tokens"] = None
        if not (_GPT_6.search(model) and effort == "none"):
            settings["temperature"] = None
        if effort != "none" and (effort or _GPT_6.search(model)):
            taken(body, "top_p")
        body |= {"reasoning": reasoning} if reasoning else {}
    if re.search("gpt-[56]", model) and "verbosity" in config:
        body["text"] = taken(config, "verbosity")
    if "tool_choice" in body:
        body["tool_choice"] = _flat(body["tool_choice"])
    settings["max_tokens"] = config.pop("max_output_tokens", settings.get("max_tokens"))
    taken(config, "max_tokens", "reasoning_effort")  # promptfoo does not send them here.
    shape = mapping(config.pop("response_format", None), "a `response_format`")
    if shape.get("type") == "json_schema":
        named = shape | mapping(shape.get("json_schema"), "a `json_schema`")
        schema = {"name": named.get("name", "response_schema"), "schema": named.get("schema")}
        shape = {"type": "json_schema", "json_schema": schema | {"strict": True}}
    settings |= {"api": "responses", "reasoning_effort": effort, "response_format": shape}
    return _with_body(settings, body, config)


def _flat(tool: Json) -> Json:
    """A function in the words of Responses. Truegate's own translation would turn `strict` off."""
    function = tool.get("function") if isinstance(tool, dict) else None
    return {"type": "function", **function} if isinstance(function, dict) else tool


def anthropic(model: str, config: Settings) -> Settings:
    thinking = mapping(config.pop("thinking", None), "a `thinking`")
    sampling, mode = taken(config, *_SAMPLING), thinking.get("type")
    if _CLAUDE_5.search(model) and mode not in (None, "enabled", "adaptive"):
        raise Unsupported(f"{model} with `thinking` turned off, which promptfoo rewrites")
    thinks = mode in ("enabled", "adaptive")
    if _CLAUDE_UNSAMPLED.search(model):
        sampling = {}
        if mode == "enabled":
            thinking = {"type": "adaptive"} | taken(thinking, "display")
    elif thinks:
        sampling = {"top_p": min(max(sampling["top_p"], 0.95), 1)} if "top_p" in sampling else {}
    elif "top_p" in sampling:
        taken(sampling, "temperature")
    else:
        sampling.setdefault("temperature", 0)
    limit = config.pop(
        "max_tokens", DEFAULT_LIMIT * (2 if thinks or _CLAUDE_5.search(model) else 1)
    )
    if limit <= (budget := thinking.get("budget_tokens", 0)):
        limit = budget + DEFAULT_LIMIT
    settings = taken(sampling, "temperature") | taken(config, "tools", "stream")
    body = sampling | taken(config, "stop_sequences", "cache_control", "service_tier", "metadata")
    body |= {"thinking": thinking} if thinking else {}
    if (choice := config.pop("tool_choice", None)) is not None:
        body["tool_choice"] = _anthropic_choice(choice)
    if shape := config.pop("output_format", None):
        body["output_config"] = {"format": shape}
    settings |= {"max_tokens": limit, "reasoning_effort": config.pop("effort", None)}
    return _with_body(settings, body, config, "extra_body")


def _anthropic_choice(choice: Json) -> Json:
    if isinstance(choice, str):
        return {"type": "any" if choice == "required" else choice}
    function = mapping(mapping(choice, "a `tool_choice`").get("function"), "a `function`")
    return {"type": "tool", "name": function.get("name")} if function else choice


def gemini(model: str, config: Settings) -> Settings:
    generation = taken(config, "temperature", "topP", "topK", "stopSequences", "maxOutputTokens")
    generation |= mapping(config.pop("generationConfig", None), "a `generationConfig`")
    if _GEMINI_UNSAMPLED.match(model):
        taken(generation, *_SAMPLING, "topP", "topK", "candidateCount", *_PENALTIES)
        taken(generation, "candidate_count", "presencePenalty", "frequencyPenalty")
    settings = taken(generation, "temperature")
    settings |= {"max_tokens": generation.pop("maxOutputTokens", None)}
    settings |= {"tools": listed(config.pop("tools", None))}
    body = taken(config, "safetySettings", "toolConfig", "tool_config")
    body |= {"generationConfig": generation} if generation else {}
    if isinstance(config.get("systemInstruction"), str):
        settings["system"] = config.pop("systemInstruction")
    return _with_body(settings, body, config)


def _with_body(
    settings: Settings, body: Settings, config: Settings, key: str = "passthrough"
) -> Settings:
    return settings | {"extra_body": body | mapping(config.pop(key, None), f"a `{key}`")}
