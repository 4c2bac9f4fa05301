"""Each wire format, whole and streamed, with its vendor's SDK as a second reader and writer."""

import asyncio
import json

import anthropic
import openai
import pytest
from aiohttp import web
from google import genai
from google.genai import types

import truegate
from tests.apis import (
    APIS,
    chunk,
    generated,
    message,
    message_events,
    model_of,
    named_events,
    response,
    response_events,
    said,
    saying,
    served,
)
from tests.server import completion
from tests.streams import piecewise, route, whole
from truegate.providers.wire.embeddings import Embeddings, GeminiEmbeddings
from truegate.providers.wire.format import Asking

ONE = [{"input": "q", "expected": "Paris"}]
ASKED = {"model": "mock-1", "max_tokens": 9, "messages": [{"role": "user", "content": "q"}]}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOL = {
    "type": "function",
    "function": {"name": "find", "description": "Finds.", "parameters": SCHEMA},
}


def row_of(project, target, **keys):
    project.suite(target, ONE, **keys)
    return project.run()["rows"][0]


def calls_of(row):
    return [(it["name"], it["arguments"]) for it in row["tool_calls"]]


def the_same_both_ways(project, server, api, reply):
    server.reply = lambda seen: served(seen, reply)
    one, other = (row_of(project, model_of(server, api, stream=it)) for it in (False, True))
    for row in (one, other):
        row["details"] = {key: it for key, it in row["details"].items() if not key.endswith("_ms")}
        del row["latency_ms"]
    assert one == other
    return one


def gemini_client(server):
    return genai.Client(
        api_key="none", vertexai=False, http_options=types.HttpOptions(base_url=server.url)
    )


def test_responses_reads_as_its_sdk_does(project, server):
    reply = response(
        {"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {
            "type": "web_search_call",
            "id": "ws",
            "status": "failed",
            "action": {"type": "search", "query": "x"},
        },
        {
            "type": "function_call",
            "id": "fc",
            "call_id": "c1",
            "name": "find",
            "arguments": '{"city": "?"}',
        },
        {
            "type": "custom_tool_call",
            "id": "ct",
            "call_id": "c2",
            "name": "sql",
            "input": "SELECT 1",
        },
        "Paris",
    )
    row = the_same_both_ways(project, server, "responses", reply)
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client:
        with client.responses.stream(model="mock-1", input="q") as stream:
            streamed = stream.get_final_response()
        for theirs in (streamed, client.responses.create(model="mock-1", input="q")):
            assert (row["output"], row["model"]) == (theirs.output_text, theirs.model)
            assert [*row["usage"].values()] == [
                theirs.usage.input_tokens,
                theirs.usage.output_tokens,
            ]
            thought, _, function, custom, _ = theirs.output
            assert calls_of(row)[1:] == [
                (function.name, json.loads(function.arguments)),
                (custom.name, custom.input),
            ]
            assert row["details"] == {"reasoning": thought.summary[0].text}
    assert (row["status"], [it["ok"] for it in row["tool_calls"]]) == ("pass", [False, True, True])
    assert server.requests[0].path == server.requests[-1].path == "/v1/responses"
    assert server.requests[0].body["store"] is False


@pytest.mark.parametrize(
    "reply, status, output",
    [
        (response(said("Let me see.", phase="commentary"), "Paris"), "pass", "Paris"),
        (response(said("", content=[{"type": "refusal", "refusal": "No."}])), "fail", "No."),
        (
            response(
                "Paris", status="incomplete", incomplete_details={"reason": "max_output_tokens"}
            ),
            "indeterminate",
            "Paris",
        ),
        (response(said("Paris", status="incomplete")), "indeterminate", "Paris"),
    ],
)
def test_a_response_is_graded_only_on_its_whole_final_answer(
    project, server, reply, status, output
):
    row = the_same_both_ways(project, server, "responses", reply)
    assert (row["status"], row["output"]) == (status, output)


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_that_failed_or_is_queued_is_no_answer(project, server, stream):
    failed = response("Paris", status="failed", error={"code": "server_error", "message": "Broke."})
    for reply in (failed, response(status="queued")):
        server.reply = lambda seen, reply=reply: served(seen, reply)
        assert (
            row_of(project, model_of(server, "responses", stream=stream))["status"]
            == "indeterminate"
        )


def test_a_streamed_response_whose_last_event_lacks_its_output_is_made_of_its_items(
    project, server
):
    *events, last = response_events(response("Paris"))
    server.reply = lambda seen: named_events(
        *events, last | {"response": last["response"] | {"output": None}}
    )
    assert row_of(project, model_of(server, "responses", stream=True))["status"] == "pass"


def test_gemini_reads_as_its_sdk_does(project, server):
    call = {"functionCall": {"name": "find", "args": {"city": "?"}}}
    reply = generated(
        {"text": "Hm.", "thought": True},
        call,
        "Par",
        "is",
        thoughtsTokenCount=7,
        totalTokenCount=22,
    )
    row = the_same_both_ways(project, server, "gemini", reply)
    with gemini_client(server) as client:
        theirs = client.models.generate_content(model="mock-1", contents="q")
        pieces = list(client.models.generate_content_stream(model="mock-1", contents="q"))
    assert row["output"] == theirs.text == "".join(it.text or "" for it in pieces) == "Paris"
    assert calls_of(row) == [(it.name, it.args) for it in theirs.function_calls]
    assert sum(row["usage"].values()) == theirs.usage_metadata.total_token_count
    assert (row["status"], row["details"], row["model"]) == (
        "pass",
        {"reasoning": "Hm."},
        theirs.model_version,
    )
    paths = [it.path for it in server.requests]
    assert paths[:2] == paths[2:]


@pytest.mark.parametrize(
    "reply",
    [
        generated("Paris", finish="MAX_TOKENS"),
        generated("Paris", finish="RECITATION"),
        generated("Paris", finish=None),
        {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 3}},
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_gemini_is_graded_only_where_it_stopped_by_itself(project, server, reply, stream):
    server.reply = lambda seen: whole(reply) if stream else reply
    graders = [{"type": "contains", "value": "Rome", "negate": True}]
    assert (
        row_of(project, model_of(server, "gemini", stream=stream), graders=graders)["status"]
        == "indeterminate"
    )


def test_a_request_to_gemini_is_the_one_that_its_sdk_writes(project, server):
    server.reply = lambda seen: generated("Paris")
    called = {
        "id": "1",
        "type": "function",
        "function": {"name": "find", "arguments": '{"city": "?"}'},
    }
    said = [
        {"role": "user", "content": "q"},
        {"role": "assistant", "content": None, "tool_calls": [called]},
        {"role": "tool", "tool_call_id": "1", "content": "Paris"},
    ]
    shape = {"type": "json_schema", "json_schema": {"schema": SCHEMA}}
    target = model_of(
        server,
        "gemini",
        system="Be brief.",
        max_tokens=9,
        temperature=0,
        tools=[TOOL],
        response_format=shape,
    )
    project.suite(target, [{"input": said, "expected": "Paris"}])
    project.run(code=0)
    declared = types.FunctionDeclaration(
        name="find", description="Finds.", parameters_json_schema=SCHEMA
    )
    config = types.GenerateContentConfig(
        system_instruction="Be brief.",
        max_output_tokens=9,
        temperature=0,
        tools=[types.Tool(function_declarations=[declared])],
        response_mime_type="application/json",
        response_json_schema=SCHEMA,
    )
    contents = [
        types.UserContent("q"),
        types.ModelContent(types.Part.from_function_call(name="find", args={"city": "?"})),
        types.UserContent(
            types.Part.from_function_response(name="find", response={"output": "Paris"})
        ),
    ]
    with gemini_client(server) as client:
        client.models.generate_content(model="mock-1", contents=contents, config=config)
    ours, theirs = (
        json.loads(it.data.replace(b"parameters_json_schema", b"parametersJsonSchema"))
        for it in server.requests
    )
    del theirs["systemInstruction"]["role"]
    assert ours == theirs


@pytest.mark.parametrize(
    "api, expected",
    [
        (
            "chat",
            {
                "tools": [TOOL],
                "max_tokens": 9,
                "reasoning_effort": "low",
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "answer", "schema": SCHEMA},
                },
            },
        ),
        (
            "responses",
            {
                "tools": [{"type": "function", "strict": False, **TOOL["function"]}],
                "max_output_tokens": 9,
                "reasoning": {"effort": "low"},
                "text": {"format": {"type": "json_schema", "name": "answer", "schema": SCHEMA}},
            },
        ),
        (
            "messages",
            {
                "tools": [{"name": "find", "description": "Finds.", "input_schema": SCHEMA}],
                "max_tokens": 9,
                "output_config": {
                    "effort": "low",
                    "format": {"type": "json_schema", "schema": SCHEMA},
                },
            },
        ),
    ],
)
def test_the_same_settings_are_written_in_each_formats_words(project, server, api, expected):
    server.reply = lambda seen: saying(seen, "Paris")
    shape = {"type": "json_schema", "json_schema": {"schema": SCHEMA}}
    settings = {
        "max_tokens": 9,
        "reasoning_effort": "low",
        "tools": [TOOL],
        "response_format": shape,
    }
    assert row_of(project, model_of(server, api, **settings))["status"] == "pass"
    assert {key: server.requests[0].body[key] for key in expected} == expected


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_every_format_serves_a_judge(project, server, api, stream):
    verdict = {"rationale": "It is.", "missing_facts": [], "wrong_claims": [], "verdict": "correct"}
    server.reply = lambda seen: saying(seen, json.dumps(verdict))
    graders = [{"type": "judge", "model": model_of(server, api, stream=stream)}]
    assert (
        row_of(project, {"type": "recorded", "field": "expected"}, graders=graders)["status"]
        == "pass"
    )
    assert b"wrong_claims" in server.requests[0].data


@pytest.mark.parametrize("api", APIS)
def test_every_format_serves_a_policys_detector(server, api):
    server.reply = lambda seen: saying(seen, '{"rude": 0.99}')
    detector = {"id": "rude", "question": "Is it rude?"}
    policy = truegate.load_policy(
        {"id": "p", "provider": model_of(server, api), "detectors": [detector]}
    )
    decision = truegate.evaluate_policy(policy, "You fool.")
    assert (decision.action, decision.indeterminate, decision.usage) == (
        "block",
        False,
        truegate.Usage(10, 5),
    )


def test_embeddings_are_written_and_read_as_the_sdks_do(server):
    data = [{"object": "embedding", "index": at, "embedding": [at, 0.5]} for at in (1, 0)]
    reply = {
        "object": "list",
        "data": data,
        "model": "e",
        "usage": {"prompt_tokens": 4, "total_tokens": 4},
    }
    server.reply = lambda seen: reply
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client:
        theirs = client.embeddings.create(model="e", input=["a", "b"], encoding_format="float")
    ours, asking = Embeddings().read(reply), Asking(model="e")
    assert ours.output == [it.embedding for it in sorted(theirs.data, key=lambda it: it.index)]
    assert ours.usage == truegate.Usage(4, 0)
    assert Embeddings().requests(asking)(["a", "b"]) == server.requests[0].body

    reply = {"embeddings": [{"values": [0.25, 0.5]}]}
    with gemini_client(server) as client:
        theirs = client.models.embed_content(model="e", contents="a")
    assert GeminiEmbeddings().read(reply).output == [it.values for it in theirs.embeddings]
    assert GeminiEmbeddings().url("", asking) == server.requests[1].path
    del (sent := server.requests[1].body)["requests"][0]["content"]["role"]
    assert GeminiEmbeddings().requests(asking)(["a"]) == sent


def piece(name=None, arguments=None, **more):
    function = {
        key: it for key, it in {"name": name, "arguments": arguments}.items() if it is not None
    }
    return chunk({"tool_calls": [{"index": 0, "function": function, **more}]})


TWO = [("look", {"a": 1}), ("erase", {"b": 2})]
TWICE = [("look", {"a": 1}), ("look", {"b": 2})]


@pytest.mark.parametrize(
    "pieces, expected",
    [
        ([piece("look", '{"a": 1}'), piece("erase", '{"b": 2}')], TWO),
        (
            [
                piece("look", ""),
                piece(None, '{"a"'),
                piece(None, ": 1}"),
                piece("erase"),
                piece(None, '{"b": 2}'),
            ],
            TWO,
        ),
        ([piece("look", {"a": 1}), piece("look", {"b": 2})], TWICE),
        ([piece("look", '{"a": 1}', id="same"), piece("erase", '{"b": 2}', id="same")], TWO),
        (
            [piece("look", '{"a": 1}', id=""), piece("look", "", id=""), piece(None, '{"b": 2}')],
            TWICE,
        ),
        (
            [
                piece("look", '{"a"', id="1"),
                piece("erase", '{"b"', id="2"),
                piece(None, ": 1}", id="1"),
                piece(None, ": 2}", id="2"),
            ],
            TWO,
        ),
        (
            [
                piece("look", '{"a": '),
                piece("look", '{"c": {}'),
                piece("look", "}}"),
                piece("look", ""),
            ],
            [("look", {"a": {"c": {}}})],
        ),
        ([piece("look", '{"a"', id="1"), piece(None, ": 1}", id="2")], TWO[:1]),
        ([piece("look", '{"a": "}'), piece(None, '{"}')], [("look", {"a": "}{"})]),
    ],
)
def test_calls_that_share_an_index_are_told_apart(project, server, pieces, expected):
    server.reply = lambda seen: whole(*pieces, chunk({}, "tool_calls"), "[DONE]")
    assert calls_of(row_of(project, server.model(stream=True))) == expected


@pytest.mark.parametrize(
    "fields, expected",
    [
        (
            {
                "tool_calls": [
                    {"id": "1", "type": "custom", "custom": {"name": "sql", "input": "42"}}
                ]
            },
            ("sql", "42"),
        ),
        ({"function_call": {"name": "erase", "arguments": '{"b": 2}'}}, TWO[1]),
    ],
)
def test_custom_tools_and_the_older_function_call_are_tool_calls(project, server, fields, expected):
    reply = completion(None, finish="tool_calls", **fields)
    assert calls_of(the_same_both_ways(project, server, "chat", reply)) == [expected]


def test_mistrals_reasoning_is_no_part_of_its_answer(project, server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Rome?"}]}
    row = the_same_both_ways(
        project, server, "chat", completion([thinking, {"type": "text", "text": "Paris"}])
    )
    assert (row["output"], row["details"]) == ("Paris", {"reasoning": "Rome?"})


SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "x"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []}
FALLBACK = {
    "type": "fallback",
    "from": {"model": "mock-1"},
    "to": {"model": "other"},
    "trigger": {"type": "refusal"},
}


def test_anthropics_own_tools_read_the_same_whole_and_streamed(project, server):
    mcp = {
        "type": "mcp_tool_use",
        "id": "m1",
        "name": "erase",
        "server_name": "db",
        "input": {"b": 2},
    }
    failed = {"type": "mcp_tool_result", "tool_use_id": "m1", "is_error": True, "content": "No."}
    row = the_same_both_ways(
        project, server, "messages", message("Looking.", SEARCH, FOUND, mcp, failed, "Paris")
    )
    assert calls_of(row) == [("web_search", {"query": "x"}), TWO[1]]
    assert (row["status"], [it["ok"] for it in row["tool_calls"]]) == ("pass", [True, False])


def streams_of_anthropic():
    use = {"type": "tool_use", "id": "t1", "name": "erase", "input": {"b": 2}}
    yield [
        {"type": "message_start", "message": message(use, stop="tool_use")},
        {"type": "message_stop"},
    ]
    yield list(message_events(message(FOUND, "Paris")))
    yield list(message_events(message("Par", FALLBACK, "is")))
    start, *begun, stop = list(message_events(message(use)))[:4]
    yield [
        start,
        *begun,
        stop | {"incomplete": True},
        *list(message_events(message(FALLBACK, "Paris")))[1:],
    ]


@pytest.mark.parametrize("events", list(streams_of_anthropic()))
def test_anthropics_odd_streams_read_as_its_sdk_reads_them(project, server, events):
    server.reply = lambda seen: named_events(*events)
    row = row_of(project, model_of(server, "messages", stream=True))
    with (
        anthropic.Anthropic(base_url=server.url, api_key="none") as client,
        client.beta.messages.stream(**ASKED) as stream,
    ):
        theirs = stream.get_final_message()
    assert row["output"] == "".join(it.text for it in theirs.content if it.type == "text")
    assert calls_of(row) == [
        (it.name, it.input) for it in theirs.content if it.type.endswith("tool_use")
    ]
    assert (row["model"], row["terminal_reason"]) == (theirs.model, theirs.stop_reason)


@pytest.mark.parametrize("cut", [3, None])
def test_two_messages_in_one_stream_are_not_graded(project, server, cut):
    first, second = (list(message_events(message(it) | {"id": it})) for it in ("Paris", "Rome"))
    server.reply = lambda seen: named_events(*first[:cut], *second)
    row = row_of(project, model_of(server, "messages", stream=True), graders=["contains"])
    assert row["status"] == "indeterminate" and "a second message" in row["error"]


def text(kind, key, delta=None):
    return {"type": f"text-{kind}", "id": key} | ({"delta": delta} if delta else {})


def part(key, delta):
    return [text("start", key), text("delta", key, delta), text("end", key)]


STEP, RESET, STEPPED, FINISH = (
    {"type": it} for it in ("start-step", "reset-step", "finish-step", "finish")
)
DRAFT = {"type": "tool-input-start", "toolCallId": "1", "toolName": "erase"}


@pytest.mark.parametrize(
    "frames",
    [
        [
            STEP,
            *part("a", "Par"),
            STEPPED,
            STEP,
            *part("a", "draft"),
            DRAFT,
            RESET,
            *part("a", "is"),
            STEPPED,
            FINISH,
        ],
        [
            text("start", "a"),
            text("start", "b"),
            text("delta", "b", "i"),
            text("delta", "a", "Pa"),
            text("delta", "b", "s"),
            text("delta", "a", "r"),
            FINISH,
        ],
        [
            {"type": "start"},
            *part("a", "Par"),
            FINISH,
            0.7,
            {"type": "start"},
            *part("a", "is"),
            FINISH,
        ],
    ],
)
def test_the_ai_sdks_steps_parts_and_merged_streams_make_one_message(project, server, frames):
    server.reply = lambda seen: piecewise(seen, [*frames, "[DONE]"])
    row = row_of(project, route(server, dialect="vercel"))
    assert (row["output"], row["tool_calls"], row["status"]) == ("Paris", [], "pass")


def test_a_merged_stream_that_breaks_off_or_was_cut_is_not_graded(project, server):
    for frames in (
        [*part("a", "Paris"), FINISH, STEP],
        [*part("a", "Paris"), FINISH | {"finishReason": "length"}, FINISH],
    ):
        server.reply = lambda seen, frames=frames: whole(*frames, "[DONE]")
        assert row_of(project, route(server, dialect="vercel"))["status"] == "indeterminate"


def snapshot(*contents):
    earlier = [
        {"id": "0", "role": "assistant", "content": "Hello."},
        {"id": "1", "role": "user", "content": "q"},
    ]
    later = [
        it if isinstance(it, dict) else {"id": it, "role": "assistant", "content": it}
        for it in contents
    ]
    return {"type": "MESSAGES_SNAPSHOT", "messages": earlier + later}


def streamed(words):
    return {"type": "TEXT_MESSAGE_CHUNK", "messageId": words, "delta": words}


ERASING = {
    "id": "2",
    "role": "assistant",
    "toolCalls": [
        {"id": "t", "type": "function", "function": {"name": "erase", "arguments": '{"b": 2}'}}
    ],
}


@pytest.mark.parametrize(
    "frames, calls",
    [
        ([snapshot("Paris")], []),
        ([snapshot(), streamed("Paris"), snapshot("Paris")], []),
        ([snapshot("Rome"), streamed("Paris")], []),
        ([streamed("Rome"), snapshot("Paris")], []),
        (
            [
                snapshot(
                    ERASING,
                    {"id": "3", "role": "tool", "toolCallId": "t", "content": "done"},
                    "Paris",
                )
            ],
            TWO[1:],
        ),
    ],
)
def test_an_ag_ui_snapshot_gives_the_answer(project, server, frames, calls):
    server.reply = lambda seen: whole(*frames, {"type": "RUN_FINISHED"})
    row = row_of(project, route(server, dialect="ag-ui"))
    assert (row["output"], calls_of(row)) == ("Paris", calls)
    assert all(it["ok"] for it in row["tool_calls"])


def test_a_long_header_loses_no_row(project, server):
    server.reply = lambda seen: web.json_response(
        completion("Paris"), headers={"set-cookie": "x" * 20_000}
    )
    assert row_of(project, server.model())["status"] == "pass"


def test_a_connection_that_a_server_may_be_closing_is_not_used_again(project, server):
    async def closing_when_idle(seen, last={}):  # noqa: B006
        now, connection = asyncio.get_running_loop().time(), seen.raw.transport
        if now - last.get(connection, now) > 0.95:
            connection.abort()
        last[connection] = now
        return completion(seen.prompt)

    server.reply = closing_when_idle
    project.suite(server.model(), 3, requests_per_minute=60)
    assert project.run(code=0)["summary"]["passed"] == 3


@pytest.mark.parametrize("after", [chunk({"content": " "}), chunk({}, "stop")])
def test_nothing_mends_a_stream_that_was_cut(project, server, after):
    server.reply = lambda seen: whole(chunk({"content": "Paris"}, "length"), after, "[DONE]")
    assert row_of(project, server.model(stream=True))["status"] == "indeterminate"


def test_a_whole_message_in_a_stream_is_read(project, server):
    server.reply = lambda seen: whole(completion("Paris"), "[DONE]")
    assert row_of(project, server.model(stream=True))["output"] == "Paris"
