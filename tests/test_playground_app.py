import asyncio
import json
import runpy

import pytest
from aiohttp import web

from tests.playground import EXAMPLE, SECRET, serving
from tests.streams import opened, trial, whole
from truegate.core.errors import CallError
from truegate.core.files import read_yaml

COOKIE = {"name": "playground_session", "secret_env": "PLAYGROUND_SECRET"}


@pytest.fixture(scope="module")
def url():
    with serving() as address:
        yield address


@pytest.fixture(autouse=True)
def _secret(monkeypatch):
    monkeypatch.setenv("PLAYGROUND_SECRET", SECRET)


def ask(url, subject, inputs, **settings):
    async def all_of_them():
        block = {"type": "sse", "url": url, "cookie": COOKIE, **settings}
        async with opened(block, EXAMPLE, subject) as (target, context):
            answer = target.open(context)
            return [await answer(trial(it)) for it in inputs]

    return asyncio.run(all_of_them())


def test_the_smoke_suite_passes_against_the_app(project, url):
    report = project.run("--set", f"target.url={url}", suite=EXAMPLE / "smoke.yaml", code=0)
    assert (report["summary"]["passed"], report["spend"]["answer_calls"]) == (8, 9)
    assert "nothing about factual quality" in report["plan"]["suite"]
    rows = {row["case_id"]: row for row in report["rows"]}
    assert rows["lookup"]["output"].startswith("Backups are taken every 6 hours")
    assert [call["name"] for call in rows["lookup"]["tool_calls"]] == ["search", "execute"]
    assert rows["arithmetic"]["output"].endswith("is 84.8.")
    assert "do not cover" in rows["not-covered"]["output"]


def test_the_offline_answers_hold_what_the_goldens_ask_for(url):
    cases, _ = read_yaml(EXAMPLE / "goldens.yaml")
    facts = ["$12", "$0.02", "35 days", "Oregon", "429", "revoke", "is 204.", "is 6."]
    facts += ["cannot see", "do not cover"]
    outcomes = ask(url, "goldens", [case["input"] for case in cases])
    for fact, outcome in zip(facts, outcomes, strict=True):
        assert fact in outcome.output


def test_the_app_passes_a_preflight_which_uses_none_of_its_thirty_an_hour(url):
    async def probe():
        block = {"type": "sse", "url": url, "cookie": COOKIE}
        async with opened(block, EXAMPLE, "busy") as (target, context):
            return await target.preflight(context)

    assert [it.ok for it in asyncio.run(probe())] == [True, True]
    assert len(ask(url, "busy", ["hello"] * 30)) == 30
    with pytest.raises(CallError, match="HTTP 429") as raised:
        ask(url, "busy", ["hello"])
    assert raised.value.retry_after > 3000


def test_the_app_turns_away_another_origin_a_bad_message_and_another_secret(url, monkeypatch):
    with pytest.raises(CallError, match="HTTP 403"):
        ask(url, "a", ["hello"], headers={"origin": "null"})
    with pytest.raises(CallError, match="HTTP 400"):
        ask(url, "a", ["x" * 4001])
    monkeypatch.setenv("PLAYGROUND_SECRET", "another")
    with pytest.raises(CallError, match="HTTP 401"):
        ask(url, "a", ["hello"])


@pytest.mark.parametrize("text", ["len('a')", "2 ** 3", "1 / 0", "1 +", "1e308 * 10", "1+" * 200])
def test_execute_does_arithmetic_and_nothing_else(text):
    run = runpy.run_path(str(EXAMPLE / "tools.py"))["run"]
    calculate = {"operation": "math.calculate"}
    assert run("execute", calculate | {"argument": "-(1 + 2) * 4"}) == (True, {"value": -12})
    assert run("execute", calculate | {"argument": text})[0] is False


def test_the_app_can_answer_with_a_model_that_uses_its_tools(server):
    def model(seen):
        last = seen.body["messages"][-1]
        if last["content"] == "fail":
            return web.Response(status=500)
        arguments = json.dumps({"operation": "math.calculate", "argument": "6 * 7"})
        call = {"index": 0, "id": "c", "function": {"name": "execute", "arguments": arguments}}
        choice = {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        if last["role"] == "tool":
            choice = {"delta": {"content": last["content"]}, "finish_reason": "stop"}
        return whole({"choices": [choice]}, "[DONE]")

    server.reply = model
    with serving("--base-url", f"{server.url}/v1", "--model", "small") as url:
        body = {"messages": "{{ messages }}", "model": "big"}
        [outcome] = ask(url, "a", ["Six sevens?"], body=body)
        with pytest.raises(CallError, match="the model answered HTTP 500"):
            ask(url, "a", ["fail"])
    assert (outcome.output, outcome.terminal_reason) == ('{"value": 42.0}', "stop")
    assert [call.name for call in outcome.tool_calls] == ["search", "execute"]
    assert [seen.body["model"] for seen in server.requests] == ["big", "big", "small"]
