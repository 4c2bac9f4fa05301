"""Exports as real tools write them give the same cases, or a message with the cause."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.importers.exports import (
    SHAPES,
    chat,
    documents,
    imported,
    otlp,
    records,
    span,
    step,
    text,
)
from tests.server import completion
from truegate import Refused
from truegate.core.yamltext import parse_yaml
from truegate.importers.otel.traces import import_traces

IMPORT = ("import", "otel", "--into", "cases.jsonl")
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
LATEST = {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"}


def test_a_public_rag_trace_becomes_one_case_that_can_be_graded(project, data):
    export = data / "traces" / "rag_earnings_agent.json"
    printed = project.cli(*IMPORT, export, code=0).stdout
    [case] = records(project)
    context = case.pop("context")
    assert len(context) == 3 and all(it.startswith("Meta Platforms Inc. Q4") for it in context)
    assert case == {
        "id": "b47d761fe79be88aee41342cdd527268",
        "input": "what was meta's revenue in Q4 2023",
        "output": "Meta Platforms Inc.'s revenue in Q4 2023 was $40.1 billion.",
        "tool_calls": [],
        "usage": {"input_tokens": 629, "output_tokens": 19},
        "latency_ms": 1785.88,
        "model": "gpt-3.5-turbo",
        "trace_id": "b47d761fe79be88aee41342cdd527268",
    }
    target = parse_yaml(printed[printed.index("target:") :], "")[0]["target"]
    assert list(target) == ["type", "field", "tool_calls", "context", "usage", "latency_ms"]
    graders = [{"type": "contains", "value": "$40.1 billion"}]
    project.write("suite.yaml", {"dataset": "cases.jsonl", "target": target, "graders": graders})
    assert project.run(code=0)["rows"][0]["latency_ms"] == 1785.88


@pytest.mark.parametrize(
    ("instrumentation", "variables"),
    [
        ("openinference", {}),
        ("genai", LATEST | {CAPTURE: "span_only"}),
        ("genai", LATEST | {CAPTURE: "event_only"}),
        ("genai", {CAPTURE: "true"}),
    ],
    ids=["openinference", "attributes", "details_event", "older_events"],
)
def test_what_real_instrumentation_exports(project, server, instrumentation, variables):
    function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
    call = {"id": "c1", "type": "function", "function": function}
    replies = [
        completion(None, finish="tool_calls", tool_calls=[call]),
        completion("Yes."),
        completion("Åse."),
    ]
    server.reply = lambda seen: replies[seen.number - 1]
    app = Path(__file__).with_name("traced_app.py")
    own = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    subprocess.run(
        [sys.executable, app, instrumentation, f"{server.url}/v1"], env=own | variables, check=True
    )

    for export in ("otlp.jsonl", "console.json"):
        project.cli("import", "otel", export, "--into", f"{export}.jsonl", code=0)
        agent, conversation = records(project, f"{export}.jsonl")
        assert agent.pop("latency_ms") > 0 and agent.pop("id") == agent.pop("trace_id")
        assert agent == {
            "input": server.requests[0].body["messages"],
            "output": "Yes.",
            "tool_calls": [
                {"name": "weather", "arguments": {"city": "Oslo"}, "result": "-3 C", "ok": True}
            ],
            "usage": {"input_tokens": 20, "output_tokens": 10},
            "model": "mock-1",
        }
        assert conversation["input"] == server.requests[2].body["messages"]
        assert (conversation["output"], conversation["tool_calls"]) == ("Åse.", [])
    both = project.cli(
        "import", "otel", "otlp.jsonl", "console.json", "--into", "both.jsonl", code=0
    )
    assert "Added 2 cases" in both.stdout
    assert records(project, "both.jsonl")[0]["input"] == agent["input"]


def traced(trace, question, answer, found, is_ok):
    spans = [
        span(1, step("AGENT", question, answer), end=50),
        span(
            2,
            step("RETRIEVER")
            | documents(
                *({"id": f"d{n}", "content": it, "score": 0.5} for n, it in enumerate(found))
            ),
            1,
        ),
        span(
            3, step("TOOL", {"q": question}, "done", **{"tool.name": "look"}), 1, failed=not is_ok
        ),
        span(4, chat("A prompt.", "A draft."), 1),
    ]
    case = {
        "id": f"{trace:032x}",
        "input": question,
        "output": answer,
        "tool_calls": [
            {"name": "look", "arguments": {"q": question}, "result": "done", "ok": is_ok}
        ],
        "context": [{"id": f"d{n}", "text": it, "score": 0.5} for n, it in enumerate(found)],
        "usage": {"input_tokens": 10, "output_tokens": 5},
        "latency_ms": 49,
        "model": "m",
        "trace_id": f"{trace:032x}",
    }
    return [it._replace(trace=trace) for it in spans], case


TEXTS = st.text(min_size=1, max_size=12).filter(str.strip)
TRACE = st.tuples(TEXTS, TEXTS, st.lists(TEXTS, min_size=1, max_size=12), st.booleans())


@settings(max_examples=30)
@given(st.dictionaries(st.integers(1, 2**128 - 1), TRACE, min_size=1, max_size=3), st.randoms())
def test_spans_in_any_order_files_and_shapes_give_the_same_cases(traces, random):
    made = [traced(number, *parts) for number, parts in sorted(traces.items())]
    spans = [it for own, _ in made for it in own]
    spans += random.sample(spans, 2)  # Exports overlap.
    random.shuffle(spans)
    with tempfile.TemporaryDirectory() as folder:
        exports = [Path(folder, f"{number}.json") for number in range(3)]
        for number, export in enumerate(exports):
            encoding = random.choice(["utf-8", "utf-8-sig", "utf-16"])
            export.write_text(SHAPES[random.choice(list(SHAPES))](spans[number::3]), encoding)
        tally = import_traces(exports, into := Path(folder, "cases.jsonl"))
        assert [*map(json.loads, into.read_bytes().splitlines())] == [case for _, case in made]
        assert (len(tally.left_out), len(tally.notes)) == (0, 0)


JUNK = st.sampled_from(
    [
        None,
        True,
        -1,
        2**70,
        1.5,
        "",
        "x",
        "[",
        '"',
        [],
        {},
        [[]],
        [1],
        [{}],
        {"a": None},
        '[{"role": 1}]',
        '[{"role": "user", "parts": [{"type": []}]}]',
    ]
)


def _holders(value):
    for key in (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from _holders(value[key])


@settings(max_examples=100)
@given(
    st.sampled_from(["otlp", "jaeger", "phoenix", "phoenix_frame"]),
    st.lists(JUNK, min_size=1, max_size=5),
    st.randoms(use_true_random=False),
)
def test_a_damaged_export_is_counted_or_refused_and_never_crashes(shape, junk, random):
    events = [("gen_ai.user.message", {"content": "q"}), ("gen_ai.choice", {"message": "a"})]
    older = {
        "gen_ai.prompt.0.content": "q",
        "gen_ai.completion.0.tool_calls.0.name": "t",
        "llm.input_messages.0.message.content": "q",
    }
    export = json.loads(
        SHAPES[shape](
            [*traced(1, "q", "a", ["d"], True)[0], span(5, {}, 1, events=events), span(6, older, 1)]
        )
    )
    for value in junk:
        holder, key = random.choice([*_holders(export)])
        holder[key] = json.loads(json.dumps(value))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "traces.json")).write_text(json.dumps(export))
        try:
            tally = import_traces([path], into := Path(folder, "cases.jsonl"))
        except Refused as refusal:
            assert "traces.json" in refusal.problem and refusal.remedy
        else:
            assert tally.added or tally.left_out
            assert import_traces([path], into).known == tally.added


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_carries_events_parents_and_failures(project, shape):
    events = [("gen_ai.user.message", {"content": "q"}), ("gen_ai.choice", {"message": "a"})]
    failed = [span(1, {}, trace=2, failed=True), span(2, chat("q", "half"), 1, trace=2)]
    project.write("traces.json", SHAPES[shape]([span(1, {}, events=events), *failed]))
    project.cli(*IMPORT, "traces.json", code=0)
    assert [(it["input"], it.get("output")) for it in records(project)] == [("q", "a"), ("q", None)]


def test_a_message_that_is_logged_twice_by_a_coarse_clock_was_said_twice(project):
    turns = [("user", "Yes."), ("assistant", "Are you sure?"), ("user", "Yes.")]
    at = {"traceId": "1", "spanId": "1", "timeUnixNano": "1750000000001000000"}
    logs = [
        at | {"eventName": f"gen_ai.{role}.message", "body": {"content": said}}
        for role, said in turns
    ]
    for name in ("a.json", "b.json"):
        project.write(name, {"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]})
    project.cli(*IMPORT, "a.json", "b.json", code=0)
    assert [(it["role"], it["content"]) for it in records(project)[0]["input"]] == turns


GOOD = SHAPES["collector"]([span(1, chat("q", "a"), trace=2)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + GOOD[:-40], "bad.json:2: not valid JSON"),
        (GOOD + "INFO: started\n", "bad.json:2: this is not a JSON object or array."),
        (gzip.compress(GOOD.encode(), mtime=0), "unpack a compressed file"),
        ("", "bad.json: it holds no span"),
        ('{"input": "a case"}', "bad.json: it holds no span"),
        ("[" * 5000, "bad.json:1: nested more deeply"),
    ],
    ids=["cut", "log line", "gzip", "empty", "cases", "deep"],
)
def test_a_bad_export_is_refused_and_changes_nothing(project, content, message):
    imported(project, span(1, chat("q", "a")))
    project.write("good.json", GOOD)
    project.write("bad.json", content)
    before = project.files()
    assert message in project.refusal(*IMPORT, "good.json", "bad.json")
    assert project.files() == before


def test_what_cannot_be_read_is_counted_with_its_cause(project):
    image = {"role": "user", "parts": [{"type": "uri", "uri": "cat.png"}]}
    spans = [
        span(1, chat("q", "a")),
        span(1, {"http.route": "/health"}, trace=2),
        span(1, {"http.route": "/health"}, trace=3),
        span(1, {"gen_ai.operation.name": "chat"}, trace=4),
        span(1, step("CHAIN", "__REDACTED__", "__REDACTED__"), trace=5),
        span(
            1, chat([text("user", "Earlier."), text("assistant", "So."), image], "A cat."), trace=6
        ),
        span(1, chat("q", "a") | {"gen_ai.output.messages": '[{"role": "assis'}, trace=7),
        span(1, chat("q", "a"), 1, trace=8),
        span(1, chat("q", "a"), trace=9),
    ]
    broken = {"traceId": "9", "spanId": "2", "attributes": 7}
    project.write(
        "t.jsonl", SHAPES["collector"](spans) + json.dumps(broken) + '\n{"resourceMetrics": []}'
    )
    printed = project.cli(*IMPORT, "t.jsonl", code=0).stdout
    assert len(records(project)) == 1
    for line in (
        "2: the trace has no GenAI or OpenInference span (first at t.jsonl:2)",
        "3: the trace holds no question as text.",
        "1: its `gen_ai.output.messages` cannot be read.",
        "1: its spans are each other's parents (at t.jsonl:8)",
        "1: a span cannot be read: its attributes are not a list or a mapping (at t.jsonl:10)",
        "1: the record is no span or GenAI event with a trace id and a span id (at t.jsonl:11)",
    ):
        assert line in printed


def test_an_export_without_a_case_exits_1_and_makes_no_file(project):
    assert "Added 0 cases" in imported(project, span(1, {}), code=1)
    assert not (project.folder / "cases.jsonl").exists()


def test_one_large_document_is_not_held_in_memory(project):
    export = project.write(
        "traces.json", otlp(span(1, chat("q" * 100_000, "a"), trace=n + 1) for n in range(300))
    )
    tracemalloc.start()
    try:
        assert import_traces([export], project.folder / "cases.jsonl").added == 300
        assert tracemalloc.get_traced_memory()[1] < export.stat().st_size / 3
    finally:
        tracemalloc.stop()
