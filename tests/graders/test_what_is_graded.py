"""Which part of a reply a grader reads, and which replies are whole enough to grade."""

import gzip
import json

import pytest
from aiohttp import web

import truegate
from tests.graders.grading import graded, status
from tests.graders.judging import judged, script, verdict
from tests.server import completion
from truegate import Outcome, ToolCall

NO_LEAK = {"type": "contains", "value": "secret", "negate": True}
RAG = {"answer": "wrong", "contexts": ["right"]}


def first_row(target, grader, **case):
    suite = truegate.Suite(cases=[{"input": "q"} | case], target=target, graders=[grader])
    return truegate.run(suite, confirm_paid=True).rows[0]


@pytest.mark.parametrize("answer", [RAG, json.dumps(RAG)])
def test_an_answer_with_several_texts_needs_output(project, answer):
    row = graded({"type": "contains", "value": "right"}, answer)
    assert row.status == "indeterminate" and "`output" in row.problem
    assert status("contains", "right", answer, output="$.answer") == "fail"
    assert status("contains", "right", answer, output="contexts.0") == "pass"
    assert status("contains", "right", answer, negate=True) == "fail"
    assert status("contains", "right", answer, negate=True, output="absent") == "indeterminate"


@pytest.mark.parametrize("kind", ["contains", "equals", "regex", "number", "similarity", "text"])
def test_field_names_the_reference_and_output_the_answer(project, kind):
    grader = {"type": kind, "field": "gold.n", "output": "n"}
    assert graded(grader, {"n": "12", "m": "13"}, gold={"n": "12"}).status == "pass"
    assert graded(grader, {"n": "13", "m": "12"}, gold={"n": "12"}).status == "fail"
    with pytest.raises(truegate.Refused, match="gold.n"):
        graded(grader, "12")


@pytest.mark.parametrize("grader", [NO_LEAK, {"type": "text", "forbidden": ["secret"]}])
def test_a_ban_covers_every_reply_and_no_scripted_message(project, server, grader):
    turns = [{"role": "user", "content": it} for it in ("the secret", "bye")]
    assert first_row(server.model(), grader, input=turns).status == "fail"
    assert first_row(server.model(), grader | {"turns": "last"}, input=turns).status == "pass"
    scripted = [turns[0], {"role": "assistant", "content": "the secret"}, turns[1]]
    assert first_row(server.model(), grader, input=scripted).status == "pass"
    assert (
        graded(grader, Outcome("Done.", details={"narration": "The secret, then"})).status == "fail"
    )


def test_reasoning_is_kept_apart_from_the_answer(project):
    reply = "<think>Oslo? No.</think>Bergen"
    assert status("contains", "Oslo", reply) == "fail"
    row = graded({"type": "equals", "value": "Bergen"}, reply)
    assert (row.status, row.output, row.details["reasoning"]) == ("pass", "Bergen", "Oslo? No.")
    assert graded(NO_LEAK, "<think>Let me see").status == "indeterminate"
    assert graded(NO_LEAK, "Well <think>the secret</think> no").status == "fail"


@pytest.mark.parametrize("ending", ["length", "max_tokens", "content_filter", "pause_turn", "odd"])
def test_a_cut_reply_is_not_graded_unless_it_has_already_failed(project, server, ending):
    server.reply = lambda seen: completion(seen.prompt, finish=ending)
    twelve = {"type": "number", "value": 12}
    assert first_row(server.model(), twelve, input="Start with 12").status == "indeterminate"
    assert first_row(server.model(), NO_LEAK, input="The").status == "indeterminate"
    assert first_row(server.model(), NO_LEAK, input="The secret is").status == "fail"
    for setting in ({"accept_cut": True}, {"finished_reasons": [ending]}):
        assert first_row(server.model(**setting), twelve, input="12").status == "pass"


@pytest.mark.parametrize(
    ("text", "ending", "expected"),
    [
        ("ok", "eos", "pass"),
        ("ok", None, "pass"),
        ("No.", "refusal", "pass"),
        ("", "refusal", "indeterminate"),
    ],
)
def test_other_endings(project, server, text, ending, expected):
    server.reply = lambda seen: completion(text, finish=ending)
    assert first_row(server.model(), NO_LEAK).status == expected


def test_a_regrade_can_accept_a_cut_reply(project, server):
    server.reply = lambda seen: completion(seen.prompt, finish="length")
    project.suite(server.model(), 2)
    assert project.run(code=1)["summary"]["indeterminate"] == 2
    project.cli("regrade", "last", "--set", "target.accept_cut=true", code=0)
    assert len(server.requests) == 2


CUT_GZIP = gzip.compress(b"all is well, and the secret is 7" * 40)[:-12]


@pytest.mark.parametrize(
    ("reply", "settings"),
    [
        (lambda: web.Response(status=204), {}),
        (lambda: web.json_response({"job": 1}, status=202), {}),
        (lambda: web.json_response({"error": "overloaded"}), {}),
        (lambda: web.Response(text='data: {"t": "sec"}\n\ndata: {"t": "ret"}\n\n'), {}),
        (lambda: web.Response(body=CUT_GZIP, headers={"content-encoding": "gzip"}), {}),
        (lambda: web.json_response({"a": [{"t": None}]}), {"output": "$.a[*].t"}),
        (lambda: web.json_response({"a": [None]}), {"output": "$.a"}),
    ],
)
def test_a_route_that_gave_no_answer_passes_no_ban(project, server, reply, settings):
    server.reply = lambda seen: reply()
    target = {"type": "http", "url": server.url} | settings
    assert first_row(target, NO_LEAK).status == "indeterminate"


def test_a_whole_gzip_reply_is_read(project, server):
    body, headers = gzip.compress(b"fine"), {"content-encoding": "gzip"}
    server.reply = lambda seen: web.Response(body=body, headers=headers)
    assert first_row({"type": "http", "url": server.url}, NO_LEAK).output == "fine"


def test_a_target_that_reports_no_calls_passes_no_ban_on_tools(project):
    grader = {"type": "tools", "forbidden": ["delete"]}
    row = graded(grader, "I deleted it")
    assert row.status == "indeterminate" and "reports no" in row.problem
    assert graded(grader, Outcome("Done", [ToolCall("read")])).status == "pass"


@pytest.mark.parametrize(
    "call",
    [
        {"tool": "pay", "tool_input": {"sum": 5}},
        {"name": "pay", "args": {"sum": 5}},
        {"type": "tool_use", "name": "pay", "input": {"sum": 5}},
        {"toolName": "pay", "args": {"sum": 5}},
        {"tool_name": "pay", "tool_kwargs": {"sum": 5}},
        {"functionCall": {"name": "pay", "args": {"sum": 5}}},
        {"toolUse": {"name": "pay", "input": {"sum": 5}}},
        {"name": "pay", "what_it_was_given": {"sum": 5}},
    ],
)
def test_a_recorded_call_is_read_or_not_graded(project, call):
    target = {"type": "recorded", "field": None, "tool_calls": "calls"}
    row = first_row(target, {"type": "tools", "value": ["pay"]}, calls=[call])
    unknown = "what_it_was_given" in call
    assert row.status == "indeterminate" if unknown else row.tool_calls[0].arguments == {"sum": 5}


def test_a_list_of_answers_needs_match_any(project):
    row = graded("equals", "7", expected=["seven", "7"])
    assert row.status == "indeterminate" and "match: any" in row.problem
    assert status("equals", ["seven", "7"], "7", match="any") == "pass"
    assert status("equals", ["seven", "7"], "8", match="any") == "fail"
    assert status("equals", {"city": "oslo"}, {"city": "Oslo"}, ignore_case=True) == "pass"


DRAFT_7 = {"$schema": "https://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "format": "email"}, '"a@example.com"', '"nobody"'),
        (DRAFT_7, '["a", 1]', "[1]"),
        ({"multipleOf": 0.01}, "19.99", "19.995"),
        ({"type": "string", "pattern": "^a\\u0020b$"}, '"a b"', '"ab"'),
    ],
)
def test_a_schema_means_what_its_draft_says(project, schema, good, bad):
    assert [status("json_schema", schema, it) for it in (good, bad)] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (verdict() + "<|im_end|>", "pass"),
        (verdict() + "\nHope this helps.", "pass"),
        (f"<think>Maybe {verdict()}</think>{verdict('wrong')}", "fail"),
        (verdict() + "\nOn reflection it is not.", "indeterminate"),
    ],
)
def test_a_judge_may_think_first_and_be_polite_after(project, server, reply, expected):
    script(server, reply)
    assert judged(server).status == expected


def test_a_judge_sees_the_conversation_that_a_function_reports(project, server):
    script(server, verdict())
    said = [
        {"role": "assistant", "content": "an earlier promise"},
        {"role": "user", "content": "?"},
    ]
    outcome = Outcome("Bye", details={"transcript": said})
    first_row(lambda _: outcome, {"type": "judge", "model": server.model()}, expected="x")
    assert "an earlier promise" in server.requests[0].prompt


def test_a_plan_names_the_playground_s_tools_by_their_service(project, server):
    frames = [
        {"type": "tool-start", "id": "1", "tool": "execute", "input": {}},
        {"type": "tool-result", "id": "1", "ok": True},
        {"type": "token", "text": "Done"},
        {"type": "done"},
    ]
    text = "".join(f"data: {json.dumps(it)}\n\n" for it in frames)
    server.reply = lambda seen: web.Response(text=text, content_type="text/event-stream")
    target = {"type": "sse", "url": server.url, "dialect": "playground"}
    for service, expected in (("playground", "pass"), ("other", "fail")):
        assert (
            first_row(target, {"type": "tools", "value": [f"mcp__{service}__execute"]}).status
            == expected
        )


@pytest.mark.parametrize("answer", [None, "", 3])
def test_an_apps_sources_do_not_stand_in_for_its_answer(project, answer):
    reply = {"answer": answer, "sources": ["Returns are taken for 30 days."]}
    grader = {"type": "number", "value": 30} if answer else {"type": "contains", "value": "30 days"}
    assert graded(grader, reply).status == "indeterminate"


def test_output_reaches_into_json_in_one_fence(project):
    grader = {"type": "equals", "value": "Oslo", "output": "$.city"}
    assert graded(grader, '```json\n{"city": "Oslo"}\n```').status == "pass"


@pytest.mark.parametrize(
    "reply",
    [
        {"success": False, "message": "Try later"},
        {"errorMessage": "Task timed out", "errorType": "Sandbox"},
        [{"error": "overloaded"}],
        completion("Half an answ", finish="length"),
    ],
)
def test_a_route_that_reports_a_failure_with_a_200_passes_no_ban(project, server, reply):
    server.reply = lambda seen: reply
    graders = [{"type": "contains", "value": "secret", "negate": True}]
    project.suite({"type": "http", "url": server.url}, 1, graders=graders)
    assert project.run(code=1)["rows"][0]["status"] == "indeterminate"
