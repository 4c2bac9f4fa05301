"""A small agent under real OpenTelemetry instrumentation, run as a process of its own.

It takes the instrumentation's name and a model's address, and writes what it exports twice:
`console.json` as the SDK prints it, and `otlp.jsonl` as the Collector's file exporter would.
"""

import json
import sys
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from openai import OpenAI
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

instrumentation, url = sys.argv[1:]
spans, logs = InMemorySpanExporter(), InMemoryLogRecordExporter()
tracing, logging = TracerProvider(), LoggerProvider()
tracing.add_span_processor(SimpleSpanProcessor(spans))
logging.add_log_record_processor(SimpleLogRecordProcessor(logs))
if instrumentation == "openinference":
    from openinference.instrumentation.openai import OpenAIInstrumentor
else:
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
OpenAIInstrumentor().instrument(tracer_provider=tracing, logger_provider=logging)

client = OpenAI(base_url=url, api_key="none")
with tracing.get_tracer("app").start_as_current_span("POST /chat"):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Is it cold in Oslo?"},
    ]
    reply = client.chat.completions.create(model="mock", messages=messages).choices[0].message
    result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "-3 C"}
    messages += [reply.model_dump(exclude_none=True), result]
    client.chat.completions.create(model="mock", messages=messages)
client.chat.completions.create(
    model="mock",
    messages=[
        {"role": "user", "content": "I am Åse."},
        {"role": "assistant", "content": "Hello."},
        {"role": "user", "content": "Who am I?"},
    ],
)

ended, emitted = spans.get_finished_spans(), logs.get_finished_logs()
Path("console.json").write_text("".join(it.to_json() + "\n" for it in (*emitted, *ended)), "utf-8")
requests = [encode_spans(ended), *([encode_logs(emitted)] if emitted else [])]
Path("otlp.jsonl").write_text(
    "".join(json.dumps(MessageToDict(it)) + "\n" for it in requests), "utf-8"
)
