"""A span read by the OpenInference conventions."""

from truegate.core.jsontext import Json, as_text, unpacked
from truegate.importers.otel.attributes import Attributes, indexed
from truegate.importers.otel.messages import Message, messages_in
from truegate.importers.otel.spans import Span
from truegate.importers.otel.steps import Kind, Step, document, whole_number
from truegate.providers.fields import text_or_none, usage_of

_KINDS: dict[str, Kind] = {
    "LLM": "model",
    "CHAIN": "app",
    "AGENT": "app",
    "TOOL": "tool",
    "RETRIEVER": "retrieval",
    "RERANKER": "reranking",
    "GUARDRAIL": "check",
    "EVALUATOR": "check",
    "EMBEDDING": "other",
    "PROMPT": "other",
}


def named_kind(span: Span) -> Kind | None:
    return _KINDS.get(as_text(span.attributes.get("openinference.span.kind")).upper())


def read_step(span: Span) -> Step:
    given = span.attributes
    asked, said = _messages(given, "input", "user"), _messages(given, "output", "assistant")
    unnamed: Kind = "model" if asked else "app" if "input.value" in given else "other"
    kind = named_kind(span) or unnamed
    listed = "reranker.output_documents" if kind == "reranking" else "retrieval.documents"
    documents = [
        document(it.get("document.content"), it.get("document.id"), it.get("document.score"))
        for it in indexed(given, listed)
    ]
    tokens = (whole_number(given.get(f"llm.token_count.{it}")) for it in ("prompt", "completion"))
    return Step(
        kind=kind,
        asked=asked or _completions(given, "llm.prompts", "prompt.text", "user"),
        said=said or _completions(given, "llm.choices", "completion.text", "assistant"),
        input=_value(given, "input"),
        output=_value(given, "output"),
        documents=[it for it in documents if it is not None] or None,
        usage=usage_of(*tokens),
        model=text_or_none(given.get("llm.response.model_name") or given.get("llm.model_name")),
        tool=as_text(given.get("tool.name", "")),
        call_id=as_text(given.get("tool.id", given.get("tool_call.id", ""))),
    )


def _value(given: Attributes, side: str) -> Json:
    value = given.get(f"{side}.value")
    media_type = given.get(f"{side}.mime_type")
    if media_type == "text/plain" or not isinstance(value, str):
        return value
    # Cut short by a limit on attributes, it is neither the question nor the answer.
    is_cut = (parsed := unpacked(value)) is value and value.lstrip().startswith(("[", "{"))
    return None if is_cut and media_type == "application/json" else parsed


def _messages(given: Attributes, side: str, role: str) -> list[Message]:
    items = [_message(item) for item in indexed(given, f"llm.{side}_messages")]
    return messages_in(items, role) or []


def _message(item: Attributes) -> dict[str, Json]:
    parts = [
        {"type": it.get("message_content.type", "text"), "text": it.get("message_content.text")}
        for it in indexed(item, "message.contents")
    ]
    calls = [
        {
            "id": it.get("tool_call.id"),
            "name": it.get("tool_call.function.name"),
            "arguments": it.get("tool_call.function.arguments"),
        }
        for it in indexed(item, "message.tool_calls")
    ]
    if name := item.get("message.function_call_name"):
        calls.append({"name": name, "arguments": item.get("message.function_call_arguments_json")})
    return {
        "role": item.get("message.role"),
        "content": item.get("message.content") or parts or None,
        "tool_calls": calls,
        "tool_call_id": item.get("message.tool_call_id"),
    }


def _completions(given: Attributes, name: str, key: str, role: str) -> list[Message]:
    """The first prompt or choice of a model that takes text and no messages."""
    texts = [it.get(key) for it in indexed(given, name)] or given.get(name)
    return [Message(role, as_text(texts[0]))] if isinstance(texts, list) and any(texts[:1]) else []
