"""What a span did, in terms that are the same for every convention."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from truegate.core.jsontext import Json
from truegate.core.records import Usage
from truegate.importers.otel.messages import Message

# An `app` step is a chain, an agent or a workflow. A `check` is a guardrail or an evaluator.
Kind = Literal["app", "model", "tool", "retrieval", "reranking", "check", "other"]


class Step(Struct, frozen=True, kw_only=True):
    """A span's content. `asked` and `said` are its messages in and out.

    `input` and `output` are its own values: an app's, a tool's arguments and result, or a query.
    """

    kind: Kind
    asked: Sequence[Message] = ()
    said: Sequence[Message] = ()
    input: Json = None
    output: Json = None
    documents: list[Json] | None = None
    usage: Usage | None = None
    model: str | None = None
    tool: str = ""
    call_id: str = ""


def document(text: Json, name: Json = None, score: Json = None) -> Json:
    """An item of a case's `context`: its text, or a mapping where it has an id or a score."""
    if name is None and score is None:
        return text
    given = {"id": name, "text": text, "score": score}
    return {key: value for key, value in given.items() if value is not None}


def whole_number(value: Json) -> Json:
    """A count that a table made a float, or that Jaeger made text."""
    is_whole = (
        value.is_integer()
        if isinstance(value, float)
        else isinstance(value, str) and value.isdecimal()
    )
    return int(value) if is_whole else value
