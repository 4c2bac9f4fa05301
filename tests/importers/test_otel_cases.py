"""Which question, answer, calls and context a trace's spans give."""

import json

import pytest

from tests.importers.exports import chat, documents, imported, records, span, step, text

CALL = {"name": "weather", "arguments": {"city": "Oslo"}, "result": "cold", "ok": True}
CONVERSATION = [
    {"role": "user", "content": "Hi."},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": "q"},
]


def case_of(project, *spans, note=None):
    printed = imported(project, *spans)
    assert note in printed if note else "Good to know" not in printed
    [case] = records(project)
    assert "expected" not in case
    return case


def asks(name, call_id, **arguments):
    part = {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
    return {"role": "assistant", "parts": [part]}


def answers(call_id, result, role="tool"):
    return {
        "role": role,
        "parts": [{"type": "tool_call_response", "id": call_id, "response": result}],
    }


def test_a_genai_agent_with_tool_and_retrieval_spans(project):
    system = {"gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}])}
    history = [
        text("user", "Hi."),
        asks("clock", "c0"),
        answers("c0", "noon"),
        text("assistant", "Hello."),
        text("user", "q"),
    ]
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather"}
    found = [{"id": "a", "score": 0.9}, {"id": "b", "content": "Snow."}]
    first, second = asks("weather", "c1", city="Olso"), asks("weather", "c2", city="Oslo")
    case = case_of(
        project,
        span(
            1,
            {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.usage.input_tokens": 30,
                "gen_ai.usage.output_tokens": 15,
            },
            end=21,
        ),
        span(2, system | chat(history, [first]), 1),
        span(3, tool | {"gen_ai.tool.call.id": "c1"}, 1, failed=True),
        span(
            4, system | chat([*history, first, answers("c1", "No such city.", "user")], [second]), 1
        ),
        span(5, tool | {"gen_ai.tool.call.result": "cold"}, 1),
        span(
            6,
            {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": json.dumps(found)},
            5,
        ),
        span(7, system | chat([*history, second, answers("c2", "cold", "user")], "Cold."), 1),
    )
    assert [it["role"] for it in case["input"]] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert case["input"][2]["tool_calls"][0]["function"] == {"name": "clock", "arguments": "{}"}
    assert case["tool_calls"] == [
        {"name": "weather", "arguments": {"city": "Olso"}, "result": "No such city.", "ok": False},
        CALL,
    ]
    assert case["context"] == [{"id": "a", "score": 0.9}, {"id": "b", "text": "Snow."}]
    assert (case["output"], case["usage"], case["latency_ms"]) == (
        "Cold.",
        {"input_tokens": 30, "output_tokens": 15},
        20,
    )


def test_indexed_prompts_and_completions(project):
    asked = {"gen_ai.usage.prompt_tokens": 7, "gen_ai.usage.completion_tokens": 2}
    for index in reversed(range(11)):
        asked |= {
            f"gen_ai.prompt.{index}.role": ["user", "assistant"][index % 2],
            f"gen_ai.prompt.{index}.content": f"m{index}",
        }
    call = {"id": "c", "name": "weather", "arguments": '{"city": "Oslo"}'}
    result = json.dumps([{"type": "tool_result", "tool_use_id": "c", "content": "cold"}])
    case = case_of(
        project,
        span(
            1, asked | {f"gen_ai.completion.0.tool_calls.0.{key}": it for key, it in call.items()}
        ),
        span(
            2,
            asked
            | {
                "gen_ai.prompt.11.role": "user",
                "gen_ai.prompt.11.content": result,
                "gen_ai.completion.0.content": '[{"type": "city"}]',
            },
        ),
    )
    assert [it["content"] for it in case["input"]] == [f"m{index}" for index in range(11)]
    assert (case["output"], case["tool_calls"]) == ('[{"type": "city"}]', [CALL])
    assert case["usage"] == {"input_tokens": 14, "output_tokens": 4}


@pytest.mark.parametrize(
    "events",
    [
        [
            ("gen_ai.content.prompt", {"gen_ai.prompt": '[{"role": "user", "content": "q"}]'}),
            ("gen_ai.content.completion", {"gen_ai.completion": "a"}),
        ],
        [
            ("gen_ai.user.message", {"gen_ai.event.content": '{"content": "q"}'}),
            ("gen_ai.choice", {"gen_ai.event.content": '{"message": {"content": "a"}}'}),
        ],
        [
            ("gen_ai.user.message", {"content": '[{"text": "q"}]'}),
            ("gen_ai.choice", {"message": '[{"text": "a"}]'}),
        ],
    ],
)
def test_older_span_events(project, events):
    case = case_of(project, span(1, {"gen_ai.request.model": "m"}, events=events))
    assert (case["input"], case["output"], case["model"]) == ("q", "a", "m")


def langchain(kind, content):
    return {
        "lc": 1,
        "type": "constructor",
        "id": ["langchain", kind],
        "kwargs": {"content": content},
    }


@pytest.mark.parametrize(
    ("attributes", "asked", "answer"),
    [
        (step("CHAIN", {"question": "q", "k": 3}, {"question": "q", "answer": "a"}), "q", "a"),
        (
            step(
                "CHAIN", {"input": "q", "chat_history": [["human", "Hi."], ["ai", "Hello."]]}, "a"
            ),
            CONVERSATION,
            "a",
        ),
        (
            step(
                "AGENT",
                {"messages": [langchain("HumanMessage", "q")]},
                {"messages": [{"type": "ai", "data": {"content": "a"}}]},
            ),
            "q",
            "a",
        ),
        (step("CHAIN", {"topic": "q"}, {"label": "spam"}), "q", {"label": "spam"}),
        (
            step("CHAIN", {"a": 1, "b": 2}, {"state": {"final": '{"answer": "draft"}'}}),
            "A prompt.",
            '{"answer": "draft"}',
        ),
        (step("CHAIN", "q", {"answer": "draft"}), "q", '{"answer": "draft"}'),
        (step("CHAIN", "q", {}) | {"output.value": '{"answer": "dra'}, "q", '{"answer": "draft"}'),
        (
            {
                "traceloop.span.kind": "workflow",
                "traceloop.entity.input": '{"args": ["q"], "kwargs": {}}',
                "traceloop.entity.output": '"a"',
            },
            "q",
            "a",
        ),
    ],
)
def test_an_apps_own_question_and_answer_go_before_its_models(project, attributes, asked, answer):
    case = case_of(
        project, span(1, attributes, end=9), span(2, chat("A prompt.", '{"answer": "draft"}'), 1)
    )
    assert (case["input"], case["output"]) == (asked, answer)


def test_a_judge_a_guardrail_and_a_tools_own_model_do_not_answer(project):
    case = case_of(
        project,
        span(1, step("GUARDRAIL", "Is it safe?", "safe")),
        span(2, chat("q", "a")),
        span(3, step("TOOL", **{"tool.name": "log"})),
        span(4, chat("Summarise.", "A summary."), 3),
        span(5, step("EVALUATOR", "Grade it.", "good")),
        span(6, chat("Grade it.", "good"), 5),
    )
    assert (case["input"], case["output"], case["usage"]["input_tokens"]) == ("q", "a", 20)


def test_a_call_that_two_instrumentations_record_counts_once(project):
    call = chat("q", [asks("weather", "c1", city="Oslo")])
    tool = step("TOOL", {"city": "Oslo"}, "cold", **{"tool.name": "weather"})
    case = case_of(project, span(1, call), span(2, call, 1), span(3, tool), span(4, tool, 3))
    assert (case["tool_calls"], case["usage"]["input_tokens"]) == ([CALL], 10)
    assert "output" not in case


def test_the_context_is_what_the_reranker_kept_and_the_question_is_not_the_filled_prompt(project):
    case = case_of(
        project,
        span(1, step("RETRIEVER", "Why?") | documents("One.", "Two.", "Three.")),
        span(2, step("RERANKER") | documents("Three.", "One.", name="reranker.output_documents")),
        span(3, chat("Use: Three. One.\nQuestion: Why?", "So.")),
    )
    assert (case["input"], case["context"]) == ("Why?", ["Three.", "One."])


def test_what_is_unknown_is_left_out(project):
    case = case_of(project, span(1, step("CHAIN", "q", "a")), span(2, step("LLM"), 1))
    assert list(case) == ["id", "input", "output", "latency_ms", "trace_id"]


def test_usage_is_unknown_if_one_call_has_none(project):
    assert "usage" not in case_of(project, span(1, chat("q", "a")), span(2, chat("q", "a", ())))


def test_a_call_that_failed_and_was_tried_again_has_an_answer(project):
    case = case_of(project, span(1, chat("q", [], ()), failed=True), span(2, chat("q", "a")))
    assert (case["output"], case["usage"]["input_tokens"]) == ("a", 10)


def test_an_earlier_reply_is_not_the_answer_of_a_trace_that_failed(project):
    spans = [
        span(1, step("AGENT", "q")),
        span(2, chat("q", "Let me see."), 1),
        span(3, chat("q", []), 1, failed=True),
    ]
    assert not {"output", "tool_calls"} & set(case_of(project, *spans, note="ended in an error"))


def test_of_several_questions_the_last_goes_with_its_own_answer(project):
    case = case_of(
        project, span(1, chat("q1", "a1")), span(2, chat("q2", "a2")), note="several questions"
    )
    assert (case["input"], case["output"]) == ("q2", "a2")


def test_messages_that_were_sent_together_stay_one_turn_and_a_lost_image_is_said(project):
    image = {
        "role": "user",
        "parts": [{"type": "blob", "content": "AAAA"}, {"type": "text", "content": "This."}],
    }
    case = case_of(
        project, span(1, chat([image, text("user", "What is it?")], "a")), note="only the text"
    )
    assert case["input"] == "This.\n\nWhat is it?"


def test_a_trace_that_lacks_a_span_is_said_to(project):
    assert case_of(project, span(2, chat("q", "a"), 1), note="may be incomplete")["output"] == "a"
