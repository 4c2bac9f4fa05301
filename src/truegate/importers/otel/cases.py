"""The case that a trace makes."""

from collections.abc import Sequence

from truegate.core.jsontext import Json, as_text, leaves, unpacked
from truegate.importers.appending import Found
from truegate.importers.otel.exchange import answer_of, question_of
from truegate.importers.otel.messages import Message, as_input
from truegate.importers.otel.spool import Trace
from truegate.importers.otel.tool_calls import tool_calls
from truegate.importers.otel.tree import Node, innermost, nodes_of, outermost

_NOT_AI = "the trace has no GenAI or OpenInference span"
_NO_INPUT = (
    "the trace holds no question as text. Have its instrumentation record the content of messages"
)
_FAILED = "the trace ended in an error, so its case has no answer and can only be run live"
_NO_ANSWER = "the trace holds no answer, so its case can only be run live"
_SEVERAL = "the trace holds several questions, and its case has the last"
_MEDIA = "the input had an image, a sound or a file, and its case has only the text"
_PARTIAL = "a parent span is not in the export, so the trace may be incomplete"


def case_of(trace: Trace) -> Found:
    """Raises ValueError with the reason why the trace makes none."""
    nodes = nodes_of(trace.spans)
    steps = [node for node in nodes if node.step.kind != "other"]
    if not steps:
        raise ValueError(_NOT_AI)
    # A model that a tool or a retriever calls is not talking to the user.
    talking = [it for it in steps if all(map(_may_talk, [it, *it.ancestors()]))]
    models = [node for node in talking if node.step.kind == "model"]
    entries = _entries(talking, models)
    asked = question_of(entries[-1].step) if entries else _unknown_input(talking, steps)
    if not asked:
        raise ValueError(_NO_INPUT)
    last = (entries or outermost(talking, set(talking).__contains__) or steps)[-1]
    context = _context(steps)
    if last.step.kind == "model":
        asked = _without_documents(asked, steps, context or [])
    record = {"id": trace.id, "input": as_input(asked)}
    notes = {
        _SEVERAL: any(question_of(it.step)[-1] != question_of(last.step)[-1] for it in entries),
        _MEDIA: any(message.has_media for message in [*asked, *last.step.asked]),
        _PARTIAL: any(node.span.parent and not node.parent for node in nodes),
    }
    within = [node for node in models if node is last or last in node.ancestors()]
    holders = [last, *last.ancestors()]
    answer = _answer(holders, within)
    # Graded as if they were whole, half an answer or half its calls could pass.
    if any(node.span.failed for node in holders + within[-1:] * (answer is None)):
        notes[_FAILED] = True
    else:
        record |= {"output": answer, "tool_calls": (calls := tool_calls(steps))}
        notes[_NO_ANSWER] = answer is None and not calls
    record |= {
        "context": context,
        "usage": _usage(steps),
        "latency_ms": _latency(steps),
        "model": next((it.step.model for it in reversed([last, *within]) if it.step.model), None),
        "trace_id": trace.id,
    }
    known = {key: value for key, value in record.items() if value is not None}
    return Found(trace.place, known, [note for note, applies in notes.items() if applies])


def _may_talk(node: Node) -> bool:
    return node.step.kind in ("app", "model", "other")


def _entries(talking: Sequence[Node], models: Sequence[Node]) -> list[Node]:
    """The outermost steps that were asked something. One that calls no model is only a helper."""
    asked = {node for node in talking if question_of(node.step)}
    leading = {it for model in models for it in (model, *model.ancestors())}
    return outermost(talking, (asked & leading or asked).__contains__)


def _unknown_input(talking: Sequence[Node], steps: Sequence[Node]) -> list[Message]:
    """An app's input of a shape that is not known, or else what was retrieved for."""
    apps = [node for node in talking if node.step.kind == "app"]
    searches = [node for node in steps if node.step.kind == "retrieval" and not talking]
    inputs = (node.step.input for node in apps + searches if node.step.input)
    return [Message("user", as_text(it)) for it in inputs if as_text(it).strip()][:1]


def _answer(holders: Sequence[Node], models: Sequence[Node]) -> Json:
    """What the app gave back, which may differ from what its model said. Or else the latter."""
    # If the last call shows no reply, an earlier one's is not the answer.
    final = [it for last in models[-1:] for it in (last, *last.ancestors()) if it in models]
    replies = (answer_of(node.step) for node in final if not node.span.failed)
    reply = next((it for it in replies if it is not None), None)
    for node in reversed(holders):
        step = node.step
        # A reply in JSON that the app passed on is the answer, whatever keys it has.
        if step.kind == "app" and (reply is None or step.output != unpacked(reply)):
            if (answer := answer_of(step)) is not None:
                return answer
            # A framework's whole state holds the reply, or is a conversation that has none.
            is_state = isinstance(step.output, dict) and "messages" in step.output
            if step.output is not None and not is_state and reply not in leaves(step.output):
                return step.output
    return reply


def _context(steps: Sequence[Node]) -> list[Json] | None:
    """What was retrieved, in order. A reranker's documents replace those that it was given."""
    sources = outermost(steps, lambda node: node.step.documents is not None)
    kept: list[Json] = []
    unranked: list[Json] = []
    for node in sources:
        documents = node.step.documents or []
        if node.step.kind == "reranking":
            kept, unranked = kept + [it for it in documents if it not in kept], []
        else:
            unranked += [it for it in documents if it not in kept and it not in unranked]
    return kept + unranked if sources else None


def _without_documents(
    asked: list[Message], steps: Sequence[Node], context: Sequence[Json]
) -> list[Message]:
    """The search query, where the only message is a prompt made of it and of what it found."""
    prompt = "\n".join(as_text(message.content) for message in asked)
    texts = (it.get("text") if isinstance(it, dict) else it for it in context)
    is_filled = any(isinstance(text, str) and text and text in prompt for text in texts)
    if is_filled and not any(message.role == "assistant" for message in asked):
        for node in steps:
            query = node.step.input if node.step.kind == "retrieval" else None
            if isinstance(query, str) and query.strip() and query in asked[-1].content:
                return [Message("user", query)]
    return asked


def _usage(steps: Sequence[Node]) -> dict[str, int] | None:
    """The tokens of every model call, or None if one that succeeded has no count."""
    counted = innermost(steps, lambda node: node.step.kind in ("model", "app") and node.step.usage)
    known = set(counted)
    for node in innermost(steps, lambda node: node.step.kind == "model"):
        if not node.span.failed and known.isdisjoint([node, *node.ancestors()]):
            return None
    counts = [node.step.usage for node in counted if node.step.usage]
    total = {
        "input_tokens": sum(it.input_tokens for it in counts),
        "output_tokens": sum(it.output_tokens for it in counts),
    }
    return total if counts else None


def _latency(steps: Sequence[Node]) -> float | None:
    """From the first step to the last. A root span may be a whole process's."""
    spans = [node.span for node in steps]
    if not all(0 < span.start <= span.end for span in spans):
        return None
    return round((max(span.end for span in spans) - min(span.start for span in spans)) / 1e6, 3)
