"""Agents as their frameworks' own manuals write them, with nothing of Truegate's in them."""

import shutil
from pathlib import Path

import pytest
from aiohttp import web

from tests.proxy.forecaster import CALL_COST, CITIES, forecast, proxy

AGENTS = Path(__file__).parent / "agents"
KEY = "sk-the-real-key-0123456789"
KINDS = {"with_anthropic": "anthropic", "with_gemini": "gemini"}


@pytest.mark.parametrize(
    "name",
    [
        "with_openai_agents",
        "with_pydantic_ai",
        "with_langgraph",
        "with_anthropic",
        "with_gemini",
        "node",
    ],
)
def test_an_agent_is_metered_recorded_and_replayed(project, server, needs, monkeypatch, name):
    if name == "node":
        needs(shutil.which("node") and (AGENTS / "node_modules").is_dir(), "npm has not been run")
        target = {"type": "command", "argv": ["node", str(AGENTS / "vercel.mjs")]}
    else:
        shutil.copy(AGENTS / f"{name}.py", project.folder)
        target = {"type": "python", "function": f"{name}:answer"}
    settings = proxy(server, kind := KINDS.get(name, "openai"), max_tokens=50)
    settings[kind]["api_key_env"] = "MY_KEY"
    monkeypatch.setenv("MY_KEY", KEY)
    cases = [
        {
            "input": f"Weather in {city}?",
            "expected": f"It is sunny in {city}.",
            "calls": [{"name": "weather", "arguments": {"city": city}}],
        }
        for city in CITIES[:2]
    ]
    graders = ["equals", {"type": "tools", "field": "calls"}]
    project.suite(target | {"proxy": settings}, cases, graders=graders, concurrency=1)
    failure = {"error": {"code": 500, "message": "try again"}}
    server.reply = lambda seen: (
        web.json_response(failure, status=500, headers={"retry-after": "0.01"})
        if seen.number == 1
        else forecast(seen)
    )

    report = project.run("--record", "calls.json", "--max-cost", "100", code=0)
    assert report["spend"]["answer_calls"] == len(server.requests) == 5  # The client tried again.
    limit = b":100" if kind == "anthropic" else b":50"
    assert all(KEY in str(seen.headers) and limit in seen.data for seen in server.requests)
    assert not any(KEY.encode() in content for content in project.files().values())
    first, second = report["rows"]
    assert [bool(call["error"]) for call in first["model_calls"]] == [True, False, False]
    assert [call["tools"] for call in second["model_calls"]] == [["weather"], []]
    assert (second["usage"], second["cost_usd"]) == (
        {"input_tokens": 20, "output_tokens": 10},
        2 * CALL_COST,
    )
    assert "sunny in Lima" in str(second["tool_calls"][0]["result"])

    monkeypatch.delenv("MY_KEY")
    project.cli("run", "suite.yaml", "--replay", "calls.json", "--output", "again.json", code=0)
    again = project.read("again.json")
    assert len(server.requests) == 5 and again["spend"]["answer_calls"] == 0
    assert again["labels"] == ["replayed"]
    assert [row["tool_calls"] for row in again["rows"]] == [
        first["tool_calls"],
        second["tool_calls"],
    ]
