import asyncio

import pytest
from aiohttp import web

from tests.server import completion
from tests.streams import DONE, opened, piecewise, route, token, trial, whole
from truegate import Case
from truegate.providers.conversation import turns_of


def echo(seen):
    return whole(token(seen.prompt), DONE)


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def only_row(project, *flags, code):
    [row] = project.run(*flags, code=code)["rows"]
    return row


def test_a_route_is_sent_the_input_as_it_is_from_its_own_origin(project, server):
    server.reply, text = echo, "css {#main} and {{ 2*3 }} and {% x"
    project.suite(route(server), [{"input": text, "expected": text}])
    assert only_row(project, code=0)["terminal_reason"] == "stop"
    [seen] = server.requests
    assert seen.body == {"messages": [user(text)]}
    assert (seen.headers["origin"], seen.headers["accept"]) == (server.url, "text/event-stream")


def test_the_first_frame_and_the_first_token_are_timed_apart(project, server):
    pieces = [b": hello\n\n", 0.05, {"type": "ready"}, 0.05, token("q0"), 0.05, DONE]
    server.reply = lambda seen: piecewise(seen, pieces)
    project.suite(route(server), 1)
    row = only_row(project, code=0)
    frame, first = row["details"]["first_frame_ms"], row["details"]["first_token_ms"]
    assert 45 <= frame <= first <= row["latency_ms"]
    assert first >= 95
    assert row["latency_ms"] >= 145


CALL = {"type": "tool-start", "id": "1", "tool": "search", "input": {"q": 1}}


@pytest.mark.parametrize(
    ("tail", "then", "kind", "message"),
    [
        ([], "end", "transport", "no terminal event (`done`)"),
        ([b'data: {"type": "done"}\n'], "end", "transport", "must end with a blank line"),
        ([], "drop", "transport", "connection was lost after 2 events"),
        ([], "hang", "transport", "timed out after 1 s"),
        ([{"type": "error", "message": "boom"}, DONE], "end", "target", "sent an error: boom"),
        ([DONE, {"type": "error", "message": "late"}], "end", "target", "sent an error: late"),
        (['{"type": "tok', DONE], "end", "reply", 'does not fit the dialect: {"type": "tok'),
        ([token(7), DONE], "end", "reply", "does not fit the dialect"),
        (["[" * 5000, DONE], "end", "reply", "does not fit the dialect"),
        ([0.2, b"x" * 20_000], "hang", "reply", "over 10,000 bytes"),
    ],
)
def test_a_broken_stream_is_spent_kept_and_neither_graded_nor_retried(
    project, server, tail, then, kind, message
):
    server.reply = lambda seen: piecewise(seen, [CALL, token("q0"), *tail], then)
    project.suite(route(server, timeout=1, max_reply_bytes=10_000), 1)
    report = project.run("--retries", 2, code=1)
    [row] = report["rows"]
    assert (row["status"], row["error_kind"], row["scores"]) == ("indeterminate", kind, [])
    assert message in row["error"]
    assert (row["output"], row["tool_calls"][0]["arguments"]) == ("q0", {"q": 1})
    assert row["details"]["first_token_ms"] > 0
    assert len(server.requests) == report["spend"]["answer_calls"] == 1


@pytest.mark.parametrize("then", ["hang", "drop"])
def test_a_whole_answer_stands_whatever_the_connection_does_next(project, server, then):
    server.reply = lambda seen: piecewise(seen, [token("q0"), DONE, token("more")], then)
    project.suite(route(server), 1)
    assert only_row(project, code=0)["output"] == "q0"


def test_a_request_that_was_turned_away_may_be_retried(project, server):
    server.reply = lambda seen: web.Response(status=503) if seen.number == 1 else echo(seen)
    project.suite(route(server), 1)
    assert project.run("--retries", 1, code=0)["spend"]["answer_calls"] == 2


def test_a_page_in_place_of_a_stream_is_an_error_with_status_and_excerpt(project, server):
    server.reply = lambda seen: web.Response(text="<h1>Sign in</h1>", content_type="text/html")
    project.suite(route(server), 1)
    error = only_row(project, code=1)["error"]
    assert error == "HTTP 200, but the reply is text/html, not an event stream: <h1>Sign in</h1>"


def test_the_wrong_dialect_is_pointed_out(project, server):
    server.reply = echo
    project.suite(route(server, dialect="ag-ui"), 1)
    assert 'Check `dialect`; the last was {"type": "done"' in only_row(project, code=1)["error"]


def test_the_partial_usage_of_a_cut_stream_is_kept_but_not_priced(project, server):
    usage = {"input_tokens": 10, "output_tokens": 1}
    server.reply = lambda seen: whole({"type": "message_start", "message": {"usage": usage}})
    target = {"type": "anthropic", "model": "m", "base_url": server.url, "stream": True}
    project.suite(target | {"price": {"input": 1, "output": 1}}, 1)
    report = project.run(code=1)
    assert (report["rows"][0]["usage"], report["rows"][0]["cost_usd"]) == (usage, None)
    assert (report["spend"]["cost_usd"], report["spend"]["calls_without_cost"]) == (None, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dialect": "vercell"}, "Did you mean 'vercel'?"),
        ({"dialect": {"text": {"value": "t"}}}, "`done` is missing"),
        ({"dialect": {"text": {"value": "t"}, "done": {}}}, "would match every frame"),
        ({"dialect": {"text": {"valu": "t"}}}, "Did you mean 'value'?"),
        ({"body": {"q": "{{ mesage }}"}}, "Did you mean 'message'?"),
        ({"body": '{"q": "{{ input }}"}'}, "as a mapping"),
        ({"max_per_hour": 0}, "max_per_hour"),
    ],
)
def test_settings_that_cannot_work_are_refused_by_a_dry_run(project, server, settings, message):
    project.suite(route(server, **settings))
    assert message in project.refusal("run", "suite.yaml", "--dry-run")


SYSTEM = {"role": "system", "content": "s"}


@pytest.mark.parametrize(
    ("value", "turns"),
    [
        ("a", [[user("a")]]),
        ([1, "a"], [[user('[1, "a"]')]]),
        (["a", "b"], [[user("a")], [user("b")]]),
        ([user("a"), assistant("x"), user("b")], [[user("a"), assistant("x"), user("b")]]),
        ([SYSTEM, user("a"), SYSTEM, user("b")], [[SYSTEM, user("a")], [SYSTEM, user("b")]]),
        (
            [user("a"), user("b"), assistant("x"), user("c"), user("d")],
            [[user("a")], [user("b"), assistant("x"), user("c")], [user("d")]],
        ),
    ],
)
def test_a_turn_ends_where_no_reply_is_scripted(value, turns):
    assert turns_of(value) == turns


def test_each_turn_is_metered_and_carries_the_replies_so_far(project, server):
    server.reply = lambda seen: whole(CALL, token(seen.prompt.upper()), DONE)
    project.suite(route(server), [{"input": [user("a"), user("b"), user("c")], "expected": "C"}])
    assert "3 calls" in project.refusal("run", "suite.yaml", "--confirm-paid", "--max-calls", 2)
    report = project.run(code=0)
    [row] = report["rows"]
    said = [user("a"), assistant("A"), user("b"), assistant("B"), user("c"), assistant("C")]
    assert [seen.body["messages"] for seen in server.requests] == [said[:1], said[:3], said[:5]]
    assert (report["spend"]["answer_calls"], len(row["tool_calls"])) == (3, 3)
    assert row["details"]["transcript"] == said


def test_a_conversation_stops_at_its_first_error(project, server):
    server.reply = lambda seen: whole(token("half")) if seen.number == 2 else echo(seen)
    project.suite(route(server), [{"input": ["a", "b", "c"], "expected": "c"}])
    assert only_row(project, code=1)["error"].startswith("turn 2 of 3: the stream closed")
    assert len(server.requests) == 2


def test_too_many_turns_are_refused(project, server):
    project.suite(route(server), [{"input": ["a"] * 101, "expected": "a"}])
    assert "over the limit of 100" in project.refusal("run", "suite.yaml", "--dry-run")


def test_a_model_is_played_too_with_usage_and_cost_summed(project, server):
    server.reply = lambda seen: completion(seen.prompt.upper())
    target = server.model(system="s", max_tokens=50, price={"input": 1000, "output": 2000})
    project.suite(target, [{"input": ["a", "b"], "expected": "B"}])
    row = only_row(project, code=0)
    assert server.requests[1].body["messages"] == [SYSTEM, user("a"), assistant("A"), user("b")]
    assert (row["usage"], row["cost_usd"]) == ({"input_tokens": 20, "output_tokens": 10}, 0.04)


def test_a_prompt_is_one_request_however_many_user_messages_it_has(project, server):
    target = server.model(prompt=[user("{{ input[0] }}"), user("{{ input[1] }}")])
    project.suite(target, [{"input": ["a", "b"], "expected": "b"}])
    assert project.run(code=0)["spend"]["answer_calls"] == 1


def test_a_body_sees_its_own_turn_the_matrix_and_one_id_a_conversation(tmp_path, server):
    server.reply = lambda seen: whole(token("x"), DONE)
    names = ("input", "model", "conversation_id", "turn_id", "ui_messages")
    settings = route(server, body={name: "{{ " + name + " }}" for name in names}, max_per_hour=30)
    case = Case(["a", "b"])

    async def twice():
        async with opened(settings, tmp_path, model="big") as (target, context):
            throttle = target.plan(context.workspace).throttle
            assert (throttle.per_hour, throttle.requests(case)) == (30, 2)
            answer = target.open(context)
            await answer(trial(case.input))
            await answer(trial(case.input))

    asyncio.run(twice())
    bodies = [seen.body for seen in server.requests]
    assert [(it["input"], it["model"]) for it in bodies] == [("a", "big"), ("b", "big")] * 2
    ids = [it["conversation_id"] for it in bodies]
    assert ids[0] == ids[1] != ids[2] == ids[3]
    assert len({it["turn_id"] for it in bodies}) == 4
    parts = [{"type": "text", "text": "x"}]
    assert bodies[1]["ui_messages"][1] == assistant("x") | {"id": f"{ids[0]}-2", "parts": parts}
