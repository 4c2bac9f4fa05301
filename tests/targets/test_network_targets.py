import asyncio
import socket

import anthropic
import openai
import pytest
from aiohttp import web

from tests.server import completion

TRICKY = "css {#main} and {{ 2*3 }} and {% x ${HOME}"
ONE = [{"input": TRICKY, "expected": "ok", "topic": {"items": [1, None]}}]
MESSAGE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "mock-1",
    "content": [
        {"type": "thinking", "thinking": "hmm", "signature": "s"},
        {"type": "text", "text": "ok"},
        {"type": "tool_use", "id": "t1", "name": "search", "input": {"q": 1}},
    ],
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 3, "output_tokens": 4, "cache_read_input_tokens": 10},
}


def test_openai_sends_what_the_vendors_sdk_sends_and_reads_what_it_reads(
    project, server, monkeypatch
):
    call = {"id": "1", "type": "function", "function": {"name": "search", "arguments": '{"q": 1}'}}
    server.reply = lambda seen: completion("ok", finish="tool_calls", tool_calls=[call])
    monkeypatch.setenv("OPENAI_API_KEY", "fake-key")
    settings = {"max_tokens": 9, "temperature": 0, "reasoning_effort": "low"}
    project.suite(server.model(system="Be brief.", extra_body={"seed": 1}, **settings), ONE)
    [row] = project.run(code=0)["rows"]
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": TRICKY}]
    with openai.OpenAI(base_url=f"{server.url}/v1") as client:
        reply = client.chat.completions.create(
            model="mock-1", messages=messages, seed=1, **settings
        )
    ours, theirs = server.requests
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert ours.headers["authorization"] == theirs.headers["authorization"]
    assert (row["output"], row["terminal_reason"]) == (
        reply.choices[0].message.content,
        "tool_calls",
    )
    assert row["usage"]["input_tokens"] == reply.usage.prompt_tokens
    assert row["tool_calls"] == [
        {"name": "search", "arguments": {"q": 1}, "result": None, "ok": True}
    ]


@pytest.mark.parametrize("ending", ["", "/v1/"])
def test_anthropic_sends_what_the_vendors_sdk_sends(project, server, monkeypatch, ending):
    server.reply = lambda seen: MESSAGE
    monkeypatch.setenv("ANTHROPIC_API_KEY", "fake-key")
    turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    turns.append({"role": "user", "content": "c"})
    cases = [{"input": [{"role": "system", "content": "Be brief."}, *turns], "expected": "ok"}]
    target = {"type": "anthropic", "model": "mock-1", "base_url": server.url + ending}
    project.suite(target | {"reasoning_effort": "low"}, cases)
    [row] = project.run(code=0)["rows"]
    with anthropic.Anthropic(base_url=server.url) as client:
        settings = {"system": "Be brief.", "max_tokens": 1024, "output_config": {"effort": "low"}}
        client.messages.create(model="mock-1", messages=turns, **settings)
    ours, theirs = server.requests
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert ours.headers["x-api-key"] == "fake-key"
    assert row["usage"] == {"input_tokens": 13, "output_tokens": 4}
    assert (row["tool_calls"][0]["arguments"], row["details"]["reasoning"]) == ({"q": 1}, "hmm")


def test_anthropic_asks_for_the_version_that_takes_a_temperature_unless_told(project, server):
    server.reply = lambda seen: MESSAGE
    for headers in ({}, {"Anthropic-Version": "2026-10-21"}):
        project.suite(server.model(type="anthropic", headers=headers), 1)
        project.run()
    sent = [seen.raw.headers.getall("anthropic-version") for seen in server.requests]
    assert sent == [["2023-06-01"], ["2026-10-21"]]


def test_case_text_is_data_in_a_prompt(project, server):
    project.suite(server.model(prompt="Q: {{ input }} {{ topic.items }}"), ONE)
    project.run()
    assert server.requests[0].prompt == f"Q: {TRICKY} [1, null]"


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        (
            "{{ topik }}",
            "suite.jsonl:1: for the target, in the template, 'topik' is undefined. Did you mean 'topic'",
        ),
        ("a {{ topic.nothing }}", "has no attribute 'nothing'"),
        ("{% if %}", "not valid Jinja"),
        ("{{ input.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_a_broken_prompt_is_refused_before_any_call(project, server, prompt, message):
    project.suite(server.model(prompt=prompt), ONE)
    assert message in project.refusal("run", "suite.yaml", "--confirm-paid")
    assert not server.requests


def test_http_fills_in_body_url_and_headers(project, server, monkeypatch):
    server.reply = lambda seen: {"data": [{"text": "ok"}]}
    monkeypatch.setenv("APP", server.url)
    monkeypatch.setenv("TENANT", "a&b")
    target = {
        "type": "http",
        "url": "${APP}/ask?tenant=${TENANT}",
        "headers": {"X-Tenant": "is ${TENANT}"},
        "body": {"q": "{{ input }}", "about": ["{{ topic }}", "#{{ id }}"], "n": 1},
        "output": "$.data[0].text",
    }
    project.suite(target, ONE)
    project.run(code=0)
    [seen] = server.requests
    assert seen.body == {"q": TRICKY, "about": [{"items": [1, None]}, "#1"], "n": 1}
    assert (seen.path, seen.headers["x-tenant"]) == ("/ask?tenant=a%26b", "is a&b")


async def never(seen):
    await asyncio.sleep(999)


async def cut(seen):
    response = web.StreamResponse(headers={"content-length": "999"})
    await response.prepare(seen.raw)
    await response.write(b'{"choices"')
    seen.raw.transport.close()
    return response


FAULTS = {
    "HTTP 500: boom": lambda seen: web.Response(status=500, text="boom"),
    "HTTP 307: a redirect to /elsewhere": lambda seen: web.Response(
        status=307, headers={"location": "/elsewhere"}
    ),
    "HTTP 200, but the reply is not JSON: <html>": lambda seen: web.Response(
        text="<html>", content_type="text/html"
    ),
    '"overloaded"}': lambda seen: {"error": "overloaded"},
    "over 10,000 bytes": lambda seen: completion("x" * 20_000),
    "timed out after 0.5 s": never,
    "connection failed": cut,
}


@pytest.mark.parametrize("error", FAULTS)
@pytest.mark.parametrize("kind", ["openai", "anthropic", "http"])
def test_a_bad_reply_is_indeterminate_and_counted_once(project, server, kind, error):
    server.reply = FAULTS[error]
    target = server.model(type=kind)
    if kind == "http":
        target = {"type": "http", "url": server.url, "output": "answer"}
    limits = {"max_reply_bytes": 10_000, "timeout": 0.5 if "timed" in error else 60}
    project.suite(target | limits, 1, graders=[{"type": "contains", "value": "z", "negate": True}])
    report = project.run(code=1)
    assert error in report["rows"][0]["error"]
    assert (
        report["summary"]["indeterminate"]
        == report["spend"]["answer_calls"]
        == len(server.requests)
        == 1
    )


def test_http_takes_plain_text_but_not_a_web_page(project, server):
    server.reply = lambda seen: web.Response(
        text="q0", content_type=f"text/{['plain', 'html'][seen.number - 1]}"
    )
    project.suite({"type": "http", "url": server.url}, 1)
    project.run(code=0)
    assert "is an HTML page" in project.run(code=1)["rows"][0]["error"]


def test_a_refused_connection_is_a_transport_failure(project):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        project.suite({"type": "http", "url": f"http://127.0.0.1:{unheard.getsockname()[1]}"}, 1)
        assert project.run(code=1)["rows"][0]["error_kind"] == "transport"


def test_proxy_variables_are_honoured(project, server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    project.suite(server.model(base_url=f"{server.url}/v1"), 1)
    project.run(code=0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    project.run(code=0)
    route = "/v1/chat/completions"
    assert [seen.path for seen in server.requests] == [server.url + route, route]


def test_more_than_a_hundred_calls_can_be_in_flight(project, server):
    async def together(seen):
        while len(server.requests) < 150:
            await asyncio.sleep(0.01)
        return completion(seen.prompt)

    server.reply = together
    project.suite(server.model(), 150, concurrency=150, timeout=30)
    project.run(code=0)


def test_a_missing_key_is_refused_before_anything_is_stored(project, server):
    project.suite(server.model(api_key_env="MY_KEY"))
    assert "MY_KEY" in project.refusal("run", "suite.yaml", "--confirm-paid")
    assert not (project.folder / ".truegate").exists()
