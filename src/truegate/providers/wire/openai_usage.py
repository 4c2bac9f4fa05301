"""The usage record of OpenAI's APIs, with what other providers add to it."""

from truegate.core.jsontext import Json
from truegate.core.records import Usage
from truegate.providers.fields import count, itemized, tier_of, usage_of

CHAT = ("prompt_tokens", "completion_tokens")
RESPONSES = ("input_tokens", "output_tokens")

_TICKS_A_DOLLAR = 10**10


def read_usage(
    usage: Json, names: tuple[str, str], tier: Json = None, tools: dict[str, int] | None = None
) -> Usage | None:
    """`tools` counts the uses of those that the server ran. Tokens that the total shows and the
    parts do not explain are output: that is where xAI and Gemini put reasoning."""
    if type(usage) is not dict:
        return None
    read, written, total = usage.get(names[0]), usage.get(names[1]), usage.get("total_tokens")
    if type(read) is not int or type(written) is not int:
        return None
    if len(usage) == 3 and total == read + written and not (tier or tools):
        return usage_of(read, written)
    inputs, outputs = (_block(usage, f"{name}_details") for name in names)
    reasoning = count(outputs.get("reasoning_tokens"))
    beside = count(usage.get("reasoning_tokens")) or reasoning * (reasoning > written)
    written = max(written, count(total) - read) if count(total) else written + beside
    searches = _block(usage, "server_tool_use").get("web_search_requests")
    parts = {
        "cache_read_tokens": count(
            inputs.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        ),
        "cache_write_tokens": count(
            inputs.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
        ),
        "cache_write_1h_tokens": count(
            _block(inputs, "cache_write_tokens_details").get("ttl_12h_tokens")
        ),
        "input_audio_tokens": count(inputs.get("audio_tokens")),
        "output_audio_tokens": count(outputs.get("audio_tokens")),
        "web_searches": count(searches or usage.get("num_search_queries")),
        "other_tools": count(usage.get("num_sources_used")),
    }
    return itemized(usage_of(read, written), parts | (tools or {}), tier_of(tier))


def read_cost(usage: Json) -> float | None:
    """The dollars that some providers state. With the user's own key, OpenRouter's `cost` is only
    its fee, and the model's provider bills the rest."""
    if type(usage) is not dict or not ("cost" in usage or "cost_in_usd_ticks" in usage):
        return None
    if type(ticks := usage.get("cost_in_usd_ticks")) is int and ticks > 0:
        return _dollars(ticks / _TICKS_A_DOLLAR)
    cost = _dollars(_block(usage, "cost").get("total_cost", usage.get("cost")))
    if cost is None or not usage.get("is_byok"):
        return cost
    upstream = _dollars(_block(usage, "cost_details").get("upstream_inference_cost"))
    return round(cost + upstream, 12) if upstream else None


def _block(record: dict[str, Json], key: str) -> dict[str, Json]:
    block = record.get(key)
    return block if type(block) is dict else {}


def _dollars(value: Json) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value <= 1e12 else None
