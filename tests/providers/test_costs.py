"""A cost is what the provider bills, or null. Prices here are $3 and $15 for a million tokens."""

from datetime import UTC, datetime

import genai_prices
import pytest

from tests.apis import generated, message, model_of, response, served
from tests.server import completion
from truegate import Usage
from truegate.providers.model import Model

PRICE = {"input": 3, "output": 15}
SEARCH = {
    "type": "web_search_call",
    "id": "ws",
    "status": "completed",
    "action": {"type": "search"},
}
HOUR = {
    "cache_creation_input_tokens": 1000,
    "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 1000},
}
STEPS = [
    {"type": "compaction", "input_tokens": 60_000, "output_tokens": 385},
    {"type": "message", "input_tokens": 600, "output_tokens": 12},
]


def chat(**usage):
    return completion("q") | {"usage": {"prompt_tokens": 10, "completion_tokens": 5} | usage}


def cost(read, written, more=0):
    return pytest.approx((read * 3 + written * 15) / 1e6 + more)


BILLS = {
    "xAI's reasoning": ("chat", chat(prompt_tokens=12, completion_tokens=1, total_tokens=2013, completion_tokens_details={"reasoning_tokens": 2000}), {}, cost(12, 2001)),
    "reasoning beside no total": ("chat", chat(reasoning_tokens=2000), {}, cost(10, 2005)),
    "OpenAI's reasoning": ("chat", chat(completion_tokens=50, total_tokens=60, completion_tokens_details={"reasoning_tokens": 45}), {}, cost(10, 50)),
    "Gemini's compatible route": ("chat", chat(prompt_tokens=20, completion_tokens=424, total_tokens=1016), {}, cost(20, 996)),
    "xAI's ticks": ("chat", chat(cost_in_usd_ticks=37_756_000), {}, 0.0037756),
    "OpenRouter": ("chat", chat(cost=0.015, cost_details={"upstream_inference_cost": 0.015}), {}, 0.015),
    "OpenRouter with one's own key": ("chat", chat(cost=0, is_byok=True, cost_details={"upstream_inference_cost": 0.015}), {}, 0.015),
    "the same with no figure": ("chat", chat(cost=0, is_byok=True), {}, cost(10, 5)),
    "a read of the cache": ("chat", chat(prompt_tokens_details={"cached_tokens": 8}), {"cache_read": 0.3}, cost(2.8, 5)),
    "the same with no price": ("chat", chat(prompt_tokens_details={"cached_tokens": 8}), {}, cost(10, 5)),
    "priority": ("chat", chat() | {"service_tier": "priority"}, {}, None),
    "priority at its price": ("chat", chat() | {"service_tier": "priority"}, {"tier": "priority"}, cost(10, 5)),
    "audio": ("chat", chat(completion_tokens_details={"audio_tokens": 4}), {}, None),
    "the cache for an hour": ("messages", message("q", **HOUR), {}, cost(2010, 5)),
    "the cache for five minutes": ("messages", message("q", cache_creation_input_tokens=1000), {}, cost(1260, 5)),
    "searches": ("messages", message("q", server_tool_use={"web_search_requests": 3}), {}, None),
    "searches at their price": ("messages", message("q", server_tool_use={"web_search_requests": 3}), {"web_search": 0.01}, cost(10, 5, 0.03)),
    "iterations": ("messages", message("q", input_tokens=600, output_tokens=12, iterations=STEPS), {}, cost(60_600, 397)),
    "an advisor": ("messages", message("q", iterations=[STEPS[0] | {"type": "advisor_message", "model": "dear"}]), {}, None),
    "fast": ("messages", message("q", speed="fast"), {}, None),
    "a search of Responses": ("responses", response(SEARCH, "q"), {"web_search": 0.01}, cost(10, 5, 0.01)),
    "an image": ("responses", response({"type": "image_generation_call", "id": "i", "status": "completed"}, "q"), {}, None),
    "Gemini's thoughts and tools": ("gemini", generated("q", thoughtsTokenCount=100, toolUsePromptTokenCount=30, totalTokenCount=145), {}, cost(40, 105)),
}  # fmt: skip


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("name", BILLS)
def test_a_call_costs_what_is_billed_or_is_unknown(project, server, name, stream):
    api, reply, more, billed = BILLS[name]
    server.reply = lambda seen: served(seen, reply)
    project.suite(
        model_of(server, api, price=PRICE | more, stream=stream), [{"input": "q", "expected": "q"}]
    )
    report = project.run(code=0)
    assert report["spend"]["cost_usd"] == report["rows"][0]["cost_usd"] == billed
    assert report["rows"][0]["usage"].keys() == {"input_tokens", "output_tokens"}


@pytest.mark.parametrize(
    "name, each, cap, settings",
    [
        ("xAI's reasoning", 0.030051, 0.05, {}),
        ("Gemini's compatible route", 0.015, 0.25, {}),
        ("OpenRouter with one's own key", 0.015, 0.05, {}),
        ("the cache for an hour", 0.006105, 0.10, {}),
        ("searches", 0.030105, 0.20, {"max_call_cost": 0.04}),
    ],
)
def test_the_cap_holds_against_what_is_billed(project, server, name, each, cap, settings):
    api, reply, *_ = BILLS[name]
    server.reply = lambda seen: reply
    cases = [{"input": f"q{n}", "expected": "q"} for n in range(40)]
    project.suite(model_of(server, api, price=PRICE, max_tokens=10, **settings), cases)
    assert project.run("--max-cost", cap, code=1)["status"] == "stopped"
    assert cap / 2 < len(server.requests) * each <= cap


@pytest.mark.parametrize(
    "api, settings",
    [
        ("chat", {"provider": "xai"}),
        ("chat", {"extra_body": {"service_tier": "priority"}}),
        ("chat", {"extra_body": {"web_search_options": {}}}),
        (
            "chat",
            {
                "prompt": [
                    {
                        "role": "user",
                        "content": [
                            {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
                        ],
                    }
                ]
            },
        ),
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ("responses", {"tools": [{"type": "web_search"}]}),
        ("responses", {"extra_body": {"previous_response_id": "resp_0"}}),
        ("gemini", {"tools": [{"googleSearch": {}}]}),
        ("gemini", {"extra_body": {"cached_content": "cachedContents/1"}}),
    ],
)
def test_a_worst_case_that_cannot_be_known_refuses_the_cap(project, server, api, settings):
    project.suite(model_of(server, api, price=PRICE, max_tokens=10))
    dry = ["run", "suite.yaml", "--dry-run", "--max-cost", 1]
    project.cli(*dry, code=0)
    project.suite(model_of(server, api, price=PRICE, max_tokens=10, **settings))
    assert "max_call_cost" in project.refusal(*dry)
    project.cli(*dry, "--set", "target.max_call_cost=0.1", code=0)


def charge_of(**settings):
    model = Model(max_tokens=100, **settings)
    return model.charger()(model.requests()([]), 1000)


@pytest.mark.parametrize(
    "url",
    ["https://models.example/v1", "https://api.openai.com.example/v1", "http://localhost:1/v1"],
)
def test_a_list_price_holds_only_at_its_providers_address(url):
    assert charge_of(type="openai", model="gpt-4.1-mini").worst
    assert charge_of(type="openai", model="gpt-4.1-mini", base_url=url).price is None


@pytest.mark.parametrize(
    "settings, reply, catalogue, context",
    [
        (
            {"type": "openai", "model": "gpt-4.1-mini"},
            chat(prompt_tokens_details={"cached_tokens": 8}),
            ("openai", "chat"),
            None,
        ),
        (
            {"type": "openai", "model": "gpt-4.1-mini"},
            chat() | {"service_tier": "priority"},
            ("openai", "chat"),
            {"service_tier": "priority"},
        ),
        (
            {"type": "openai", "api": "responses", "model": "gpt-4.1-mini"},
            response("q"),
            ("openai", "responses"),
            None,
        ),
        (
            {"type": "anthropic", "model": "claude-sonnet-4-5"},
            message(
                "q",
                cache_read_input_tokens=300_000,
                server_tool_use={"web_search_requests": 3},
                **HOUR,
            ),
            ("anthropic", "default"),
            None,
        ),
        (
            {"type": "gemini", "model": "gemini-2.5-pro"},
            generated("q", thoughtsTokenCount=100, cachedContentTokenCount=4, totalTokenCount=115),
            ("google", "default"),
            None,
        ),
        (
            {"provider": "xai", "model": "grok-4"},
            chat(total_tokens=2015, completion_tokens_details={"reasoning_tokens": 2000}),
            ("x-ai", "chat"),
            None,
        ),
        ({"provider": "deepseek", "model": "deepseek-chat"}, chat(), ("deepseek", "chat"), None),
    ],
)
def test_list_prices_agree_with_the_catalogues_own_reading(settings, reply, catalogue, context):
    reply = reply | dict.fromkeys(("model", "modelVersion"), settings["model"])
    theirs = genai_prices.extract_usage(reply, provider_id=catalogue[0], api_flavor=catalogue[1])
    outcome = Model(**settings).wire.read(reply)
    assert (outcome.usage.input_tokens, outcome.usage.output_tokens) == (
        theirs.usage.input_tokens,
        theirs.usage.output_tokens,
    )
    ours = charge_of(**settings).price(outcome.usage, outcome.model)
    assert (
        ours.whole and ours.amount == theirs.calc_price(price_context=context).total_price * 10**12
    )


def test_the_worst_case_of_a_price_that_varies_by_the_hour_is_its_dearest():
    used = genai_prices.Usage(input_tokens=2000, output_tokens=100)
    hours = (datetime.now(UTC).replace(hour=hour) for hour in range(24))
    prices = {
        genai_prices.calc_price(
            used, "deepseek-r1", provider_id="deepseek", genai_request_timestamp=it
        ).total_price
        for it in hours
    }
    assert len(prices) > 1
    assert charge_of(provider="deepseek", model="deepseek-r1").worst == max(prices) * 10**12


def test_a_call_is_priced_as_the_model_that_served_it():
    price = charge_of(type="openai", model="gpt-4.1-mini").price
    assert (
        price(Usage(10, 5), "gpt-4.1").amount == 5 * price(Usage(10, 5), "an unknown alias").amount
    )
