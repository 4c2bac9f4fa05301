import asyncio
import json
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.streams import DONE, framed, route, token, whole
from truegate import ToolCall, Usage
from truegate.core.bills import totals
from truegate.providers.reply import MISSHAPEN, ErrorEvent
from truegate.providers.routes import DIALECTS
from truegate.providers.routes.mapping import FrameMap, MappedReply
from truegate.providers.sse import EventParser
from truegate.providers.streaming import Reading

FOLDERS = {"openai-chat": "openai", "llama-server": "openai", "vercel-ui": "vercel"}


def recordings(data):
    """Each recorded stream's name, dialect, bytes and known answer."""
    folder = data / "streams"
    known = json.loads((folder / "expected.json").read_text("utf-8"))
    files = [*folder.glob("*/*.sse"), *folder.glob("*/*.json")]
    assert {path.relative_to(folder).as_posix() for path in files} == set(known)
    for name, expected in known.items():
        stream, source = (folder / name).read_bytes(), name.partition("/")[0]
        if source == "ag-ui":
            stream = framed(*json.loads(stream))
        elif not expected["ends_with_blank_line"]:
            stream += b"\n\n"
        yield name, FOLDERS.get(source, source), stream, expected


def read_in_chunks(dialect, chunks):
    """A socket would join small writes, so the chunks are handed over as they are."""
    chunks = iter(chunks)

    async def readany():
        return next(chunks, b"")

    content = SimpleNamespace(readany=readany, at_eof=lambda: False)
    response = SimpleNamespace(content_type="text/event-stream", content=content)
    return asyncio.run(Reading(None, DIALECTS[dialect](), 10**6).read(response))


def parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


@pytest.mark.parametrize("size", [10**6, 1])
def test_recorded_streams_give_their_known_answers(data, size):
    for name, dialect, stream, known in recordings(data):
        got = read_in_chunks(dialect, (stream[i : i + size] for i in range(0, len(stream), size)))
        # The known answers leave out a refusal's text, and name the AI SDK's event, not its reason.
        refusal = "I'm sorry, I can't assist with that request."
        text = refusal if name == "openai-chat/refusal.sse" else known["text"]
        assert got.details.get("narration", "") + got.output == text, name
        assert got.terminal_reason == ("stop" if dialect == "vercel" else known["finish"]), name
        calls = [(it["name"], parsed(it["arguments"])) for it in known["tool_calls"]]
        assert [(it.name, it.arguments) for it in got.tool_calls] == calls, name
        failed = [it.result for it in got.tool_calls if not it.ok]
        assert failed == (["quote service down"] if "tool-error" in name else []), name


def test_no_recorded_stream_counts_as_ended_before_its_terminal_event(data):
    for name, dialect, stream, _ in recordings(data):
        reply = DIALECTS[dialect]()
        for event, text, _ in EventParser().feed(stream):
            if any(it in text for it in ('"finish"', "RUN_FINISHED", "message_stop", 'reason":"')):
                break
            reply.take(event, text)
            reply.close()
            assert not reply.ended, name


def test_the_vendors_own_clients_read_the_same_from_the_same_server(data, project, server):
    import anthropic
    import openai

    streams = {name: stream for name, _, stream, _ in recordings(data)}
    server.reply = lambda seen: whole(streams[seen.prompt])

    def ours(target, names):
        project.suite(target, [{"input": name, "expected": "-"} for name in names])
        return zip(names, project.run()["rows"], strict=True)

    def asking(name):
        return {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": name}]}

    names = [it for it in streams if it.startswith(("openai", "llama"))]
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client:
        for name, row in ours(server.model(stream=True), names):
            with client.chat.completions.stream(**asking(name)) as stream:
                theirs = stream.until_done().current_completion_snapshot
            message, usage = theirs.choices[0].message, theirs.usage
            assert row["output"] == (message.content or message.refusal or "")
            calls = [json.loads(it.function.arguments) for it in message.tool_calls or ()]
            assert [it["arguments"] for it in row["tool_calls"]] == calls
            assert list(row["usage"].values()) == [usage.prompt_tokens, usage.completion_tokens]
            assert row["model"] == theirs.model
    assert server.requests[0].body["stream_options"] == {"include_usage": True}

    server.requests.clear()
    names = [f"anthropic/{it}.sse" for it in ("basic", "tool_use", "refusal")]
    target = {"type": "anthropic", "model": "m", "base_url": server.url, "stream": True}
    with anthropic.Anthropic(base_url=server.url, api_key="none") as client:
        for name, row in ours(target, names):
            with client.messages.stream(**asking(name)) as stream:
                theirs = stream.get_final_message()
            assert row["output"] == "".join(it.text for it in theirs.content if it.type == "text")
            calls = [it.input for it in theirs.content if it.type == "tool_use"]
            assert [it["arguments"] for it in row["tool_calls"]] == calls
            assert row["terminal_reason"] == theirs.stop_reason
            assert row["usage"] == theirs.usage.model_dump(include=set(row["usage"]))
    assert server.requests[0].body["stream"] is True


def read(dialect, *frames):
    named = isinstance(dialect, str)
    reply = DIALECTS[dialect]() if named else MappedReply(msgspec.convert(dialect, FrameMap))
    for event, text, _ in EventParser().feed(framed(*frames)):
        reply.take(event, text)
    reply.close()
    return reply.outcome() if reply.ended else None


def start(key, tool="search", **arguments):
    return {"type": "tool-start", "id": key, "tool": tool, "input": arguments}


def result(key, output, ok=True):
    return {"type": "tool-result", "id": key, "tool": "search", "ok": ok, "output": output}


def test_reasoning_and_narration_are_kept_apart_from_the_answer():
    thinking = {"type": "thinking", "text": "hm"}
    frames = [{"type": "ready"}, thinking, token("Looking. "), start(1, q="x"), result(1, [2])]
    got = read("playground", *frames, {"type": "new-kind"}, token("It is "), token("2."), DONE)
    details = {"reasoning": "hm"}
    assert (got.output, got.details) == ("It is 2.", details | {"narration": "Looking. "})
    assert got.tool_calls == [ToolCall("search", {"q": "x"}, [2], True)]
    got = read("playground", *frames, token("\n"), DONE)
    assert (got.output, got.details) == ("Looking. \n", details)


def test_results_find_their_calls_and_an_apps_call_without_one_has_failed():
    frames = [start("a"), start("b"), start("b"), start("c")]
    frames += [result("b", 1), result("a", 2, ok=False), result("b", 3), result("z", 4, ok=False)]
    calls = read("playground", *frames, DONE).tool_calls
    expected = [(2, False), (1, True), (3, True), (None, False), (4, False)]
    assert [(it.result, it.ok) for it in calls] == expected


def test_an_emoji_split_between_frames_is_joined_and_a_lone_half_replaced():
    got = read("playground", token("\ud83c"), token("\udf0d"), token("\ud83c"), DONE)
    assert got.output == "🌍\ufffd"


def test_keep_alives_are_passed_over():
    alive = [b": ping\n\n", b"event: ping\ndata: 12:00\n\n", b"data:\n\n"]
    assert read("playground", *alive, token("a"), DONE).output == "a"


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


@pytest.mark.parametrize(
    ("dialect", "frame"),
    [
        ("playground", {"type": "error", "message": "boom"}),
        ("playground", b"event: error\ndata: boom\n\n"),
        ("openai", {"error": {"message": "boom"}}),
        ("openai", {"choices": [{"finish_reason": "error", "error": {"message": "boom"}}]}),
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error", "message": "boom"}}),
        ("vercel", {"type": "error", "errorText": "boom"}),
        ("vercel", {"type": "abort", "reason": "boom"}),
        ("ag-ui", {"type": "RUN_ERROR", "message": "boom"}),
    ],
)
def test_each_dialects_error_event_is_an_error(dialect, frame):
    with pytest.raises(ErrorEvent, match="^boom$"):
        read(dialect, frame)


@pytest.mark.parametrize(
    ("dialect", "frame"),
    [
        ("playground", {"type": "done", "reason": "error"}),
        ("vercel", {"type": "finish", "finishReason": "error"}),
        ("openai", chunk("error")),
        ("ag-ui", {"type": "RUN_FINISHED", "outcome": {"type": "cancelled"}}),
    ],
)
def test_a_terminal_event_that_admits_failure_is_an_error(dialect, frame):
    with pytest.raises(ErrorEvent):
        read(dialect, frame)


def test_what_ends_an_openai_stream():
    assert read("openai", chunk(content="a"), chunk("length")).terminal_reason == "length"
    assert read("openai", chunk(content="a"), "[DONE]").terminal_reason == "done"
    assert read("openai", "[DONE]") is None
    assert read("openai", chunk("tool_calls"), chunk(content="and then")) is None
    assert read("openai", chunk("tool_calls"), chunk(reasoning="and then")) is None
    half = {"index": 0, "id": "b", "function": {"name": "b", "arguments": '{"n'}}
    assert read("openai", chunk("tool_calls"), chunk(tool_calls=[half])) is None
    assert read("vercel", {"type": "text-delta", "delta": "a"}, "[DONE]") is None


def test_openai_calls_that_share_an_index_are_told_apart_by_id():
    pieces = [
        {"index": 0, "id": key, "function": {"name": key, "arguments": text}}
        for key, text in [("a", '{"n"'), ("a", ": 1}"), ("b", "")]
    ]
    got = read("openai", *(chunk(tool_calls=[it]) for it in pieces), chunk("tool_calls"))
    assert got.tool_calls == [ToolCall("a", {"n": 1}), ToolCall("b", {})]


def test_anthropic_thinking_cached_tokens_and_server_tools():
    def block(index, **content):
        return {"type": "content_block_start", "index": index, "content_block": content}

    usage = {"input_tokens": 3, "cache_read_input_tokens": 40, "output_tokens": 1}
    failure = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
    got = read(
        "anthropic",
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "hm"}},
        block(1, type="server_tool_use", id="s", name="web_search", input={"query": "x"}),
        block(2, type="web_search_tool_result", tool_use_id="s", content=failure),
        {"type": "message_delta", "delta": {}, "usage": {"input_tokens": None, "output_tokens": 9}},
        {"type": "message_stop"},
    )
    assert (totals(got.usage), got.details) == (Usage(43, 9), {"reasoning": "hm"})
    assert got.tool_calls == [ToolCall("web_search", {"query": "x"}, failure, False)]


@pytest.mark.parametrize(("reason", "ok"), [("tool-calls", True), ("stop", False)])
def test_a_vercel_call_needs_a_final_result_unless_it_is_handed_to_the_client(reason, ok):
    got = read(
        "vercel",
        {"type": "tool-input-available", "toolCallId": "a", "toolName": "t", "input": {"n": 1}},
        {"type": "tool-output-available", "toolCallId": "a", "output": 0, "preliminary": True},
        {"type": "finish", "finishReason": reason},
    )
    assert got.tool_calls == [ToolCall("t", {"n": 1}, None, ok)]


def test_ag_ui_chunks_other_speakers_and_pending_calls():
    ending = {"type": "success", "pendingToolCallIds": ["a"]}
    got = read(
        "ag-ui",
        {"type": "TOOL_CALL_CHUNK", "toolCallId": "a", "toolCallName": "t", "delta": '{"n"'},
        {"type": "TOOL_CALL_CHUNK", "delta": ": 1}"},
        {"type": "TOOL_CALL_START", "toolCallId": "b", "toolCallName": "lost"},
        {"type": "TEXT_MESSAGE_CHUNK", "messageId": "1", "role": "user", "delta": "an "},
        {"type": "TEXT_MESSAGE_CHUNK", "delta": "echo"},
        {"type": "TEXT_MESSAGE_CHUNK", "messageId": "2", "subagentRunId": "s", "delta": "aside"},
        {"type": "TEXT_MESSAGE_CHUNK", "messageId": "3", "delta": "answer"},
        {"type": "RUN_FINISHED", "outcome": ending, "usage": [{"inputTokens": 2}] * 2},
    )
    assert (got.output, got.details, got.usage) == ("answer", {"reasoning": "aside"}, Usage(4, 0))
    assert got.tool_calls == [ToolCall("t", {"n": 1}), ToolCall("lost", ok=False)]


MAPPING = {
    "text": {"when": {"kind": "delta"}, "value": "payload.text"},
    "reasoning": {"value": "thought"},
    "tool_call": {"when": {"kind": "call"}, "id": "id", "name": "fn", "arguments": "args"},
    "tool_result": {"when": {"kind": "return"}, "id": "id", "result": "out", "error": "err"},
    "usage": {"input_tokens": "used.0", "output_tokens": "used.1"},
    "error": {"message": "problem"},
    "done": {"event": "end", "reason": "why"},
}


def test_a_suite_can_map_its_own_frames(project, server):
    server.reply = lambda seen: whole(
        {"thought": "hm"},
        {"kind": "call", "id": 1, "fn": "f", "args": '{"n": 1}'},
        {"kind": "call", "id": 2, "fn": "g"},
        {"kind": "return", "id": 2, "err": "no"},
        {"kind": "return", "id": 1, "out": 7},
        {"kind": "delta", "payload": {"text": seen.prompt}},
        b'event: end\ndata: {"why": "complete", "used": [3, 4]}\n\n',
    )
    project.suite(route(server, dialect=MAPPING), 1)
    [row] = project.run(code=0)["rows"]
    assert (row["terminal_reason"], row["details"]["reasoning"]) == ("complete", "hm")
    assert row["usage"] == {"input_tokens": 3, "output_tokens": 4}
    calls = [("f", {"n": 1}, 7, True), ("g", {}, "no", False)]
    assert [tuple(it.values()) for it in row["tool_calls"]] == calls


def test_a_mapping_reads_plain_text_frames():
    mapping = {"text": {"event": "message"}, "done": {"data": "[DONE]"}}
    assert read(mapping, "1.50", " true", "[DONE]").output == "1.50 true"


def test_a_mapping_sees_errors_and_does_not_take_a_wrong_path_for_no_text():
    with pytest.raises(ErrorEvent, match="boom"):
        read(MAPPING, {"problem": "boom"})
    with pytest.raises(KeyError):
        read(MAPPING, {"kind": "delta", "text": "elsewhere"})
    with pytest.raises(ValueError):
        read(MAPPING, '{"kind": "delta", "payl')


@pytest.mark.parametrize("dialect", [*DIALECTS, MAPPING])
@pytest.mark.parametrize(
    "frame",
    [
        {"error": {"message": "boom"}},
        {"error": "boom"},
        {"object": "error", "message": "boom"},
        {"type": "error", "message": "boom", "errorText": "boom", "error": "boom"},
    ],
)
def test_an_error_in_a_shape_that_is_not_the_dialects_is_still_an_error(dialect, frame):
    with pytest.raises(ErrorEvent, match="^boom$"):
        read(dialect, frame)


def test_a_tools_error_and_an_empty_error_are_not_the_streams():
    got = read("playground", start(1), result(1, None, ok=False) | {"error": "no"}, DONE)
    assert got.tool_calls == [ToolCall("search", ok=False)]
    failed = {"kind": "return", "id": 1, "err": "no", "error": "no"}
    text = {"kind": "delta", "payload": {"text": "a"}, "problem": {}, "error": None}
    assert read(MAPPING, failed, text, b'event: end\ndata: {"why": "stop"}\n\n').output == "a"


def test_a_text_rule_that_picks_nothing_does_not_give_an_empty_answer(project, server):
    server.reply = lambda seen: whole({"text": "the password"}, "[DONE]")
    dialect = {"text": {"value": "txt"}, "done": {"data": "[DONE]"}}
    graders = [{"type": "contains", "value": "password", "negate": True}]
    project.suite(route(server, dialect=dialect), 1, graders=graders)
    [row] = project.run(code=1)["rows"]
    assert (row["status"], row["error_kind"]) == ("indeterminate", "reply")
    assert 'Check `dialect.text`; it passed over {"text"' in row["error"]
    assert read(dialect, "[DONE]").output == ""


def test_a_mapping_takes_jsonpath_and_refuses_a_path_that_is_none(project, server):
    project.suite(route(server, dialect=MAPPING | {"text": {"value": "$.parts[0].text"}}))
    project.cli("run", "suite.yaml", "--dry-run", code=0)
    project.suite(route(server, dialect=MAPPING | {"text": {"value": "$.parts[0"}}))
    assert "JSONPath" in project.refusal("run", "suite.yaml", "--dry-run")


@pytest.mark.parametrize("why", [None, True])
def test_a_mapped_ending_that_gives_no_reason_is_done(why):
    ending = f"event: end\ndata: {json.dumps({'why': why})}\n\n".encode()
    assert read(MAPPING, ending).terminal_reason == "done"


KINDS = ["token", "tool-start", "tool-result", "done", "finish", "tool-input-available"]
KINDS += ["RUN_FINISHED", "TOOL_CALL_CHUNK", "message_start", "message_delta", "text-delta"]
KEYS = ["text", "id", "tool", "input", "ok", "output", "reason", "delta", "usage", "choices"]
KEYS += ["toolCallId", "toolName", "toolCallName", "message", "model", "content", "outcome"]
VALUES = st.recursive(
    st.sampled_from([None, True, 1, float("nan"), "", "a", "\ud83c"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=4,
)
FRAMES = st.fixed_dictionaries(
    {"type": st.sampled_from(KINDS)}, optional=dict.fromkeys(KEYS, VALUES)
)


@given(st.lists(FRAMES, max_size=3))
def test_whatever_the_frames_what_was_read_can_be_stored(frames):
    for dialect in DIALECTS.values():
        reply = dialect()
        for frame in frames:
            try:
                reply.take("message", json.dumps(frame))
            except (ErrorEvent, *MISSHAPEN):
                break
        outcome = reply.outcome()
        assert msgspec.json.decode(msgspec.json.encode(outcome), type=type(outcome)) == outcome
