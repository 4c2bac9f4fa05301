"""What an assertion checks: the answer, or the part of it that its transforms pick."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from truegate.core.jsontext import Json
from truegate.importers.promptfoo.javascript import path_in
from truegate.importers.promptfoo.source import Unsupported
from truegate.importers.promptfoo.targets import Variant

_ROOT = r"output|JSON\.parse\(\s*output\s*\)"


class Subject(NamedTuple):
    """`steps` lead into the answer's JSON. It is `parsed` if JSON text is read as data first.

    It `must_be_json` if a transform parses the answer and takes all of it.
    """

    steps: str
    parsed: bool
    must_be_json: bool


def subject_of(variants: Sequence[Variant], transforms: Iterable[Json]) -> Subject:
    """The transforms are applied in turn. Raises Unsupported if they do more than pick a part."""
    answers = {it.answer for it in variants}
    steps, parsed = "", answers == {"parsed"}
    for transform in filter(None, transforms):
        try:
            root, more = path_in(transform, _ROOT)
        except Unsupported as problem:
            raise Unsupported(f"its transform {problem}") from None
        if "calls" in answers:
            raise Unsupported("its transform may read tool calls")
        if root != "output" and steps:
            raise Unsupported("its transform parses JSON that stands inside JSON")
        parsed = parsed or root != "output"
        if more and not parsed and "text" in answers:
            raise Unsupported("its transform takes a part of an answer that is text")
        steps += more
    return Subject(steps, parsed, parsed and not steps and "text" in answers)
