"""The answer and the context in what a function returned, or a program printed."""

from msgspec import structs

from truegate.core.cells import documents
from truegate.core.errors import CallError
from truegate.core.jsontext import as_text, unpacked
from truegate.core.paths import lookup
from truegate.core.records import Outcome
from truegate.core.text import excerpt


def picked(outcome: Outcome, output: str | None, context: str | None) -> Outcome:
    """With what stands at these paths of its output. Raises CallError if there is no answer."""
    if not (output or context) or outcome.error is not None:
        return outcome
    data = unpacked(outcome.output)
    if context:
        outcome = structs.replace(outcome, context=documents(lookup(data, context)))
    if output and (answer := lookup(data, output, None)) is None:
        raise CallError(f"there is nothing at {output}: {excerpt(as_text(data))}", "reply")
    return structs.replace(outcome, output=answer) if output else outcome
