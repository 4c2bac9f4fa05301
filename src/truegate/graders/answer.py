"""What a text check reads: the final answer if it requires something, and all that was said if it
forbids something."""

import re
from collections.abc import Iterator

from msgspec import structs

from truegate.core.errors import CannotTell
from truegate.core.interfaces import Grader
from truegate.core.jsontext import MISSING, Json, as_text, leaves, unpacked
from truegate.core.paths import lookup
from truegate.core.records import Case, Outcome
from truegate.core.replies import split_reasoning
from truegate.core.text import excerpt
from truegate.core.trace import last_turn, mappings, played_turns, transcript

_FENCE = re.compile(r"\s*```(?:json)?\n([^`]*)```\s*", re.I)
_LANGUAGE = re.compile(r"\A *json", re.I)
_ANSWER_KEYS = ("answer", "output", "response", "result", "reply", "text", "content")


def graded_part(outcome: Outcome, grader: Grader) -> Outcome:
    """The outcome, with what the grader's `source`, `fenced` and `output` pick for its output."""
    part = outcome.output
    if grader.source != "answer":
        if (part := getattr(outcome, grader.source)) is None:
            raise CannotTell(f"the target gave no {grader.source}")
        outcome = structs.replace(outcome, details={})  # Earlier replies are no part of it.
    if grader.fenced and isinstance(part, str) and len(fences := part.split("```")) == 3:
        inside = _LANGUAGE.sub("", fences[1], count=1)
        part = inside.strip() if isinstance(unpacked(inside), dict | list) else part
    part = part_of_answer(part, grader.output) if grader.output else part
    return structs.replace(outcome, output=part)


def part_of_answer(output: Json, path: str) -> Json:
    """What a grader's `output` picks from an answer that is JSON, as data or as text."""
    if path in ("$", "."):
        return output
    found = lookup(_as_data(output), path)
    if found is MISSING or found is None:
        raise CannotTell(f"the answer has nothing at {path}: {excerpt(as_text(output))!r}")
    return split_reasoning(found).answer if isinstance(found, str) else found


def _as_data(output: Json) -> Json:
    """An answer that is JSON, bare or in one Markdown fence, as what it holds."""
    fenced = _FENCE.fullmatch(output) if isinstance(output, str) and "```" in output else None
    data = unpacked(fenced[1] if fenced else output)
    return data if isinstance(data, dict | list) else output


def prose(value: Json) -> str:
    """Text as it is, and JSON data as its values, one a line: an escape would hide a word."""
    return value if isinstance(value, str) else "\n".join(map(as_text, leaves(value)))


def final_text(output: Json, grader: Grader, *, numbers: bool = False) -> str:
    """The one text that is the answer. Raises CannotTell where several could be.

    A number beside a text is no candidate, unless `numbers` are what is graded.
    """
    is_named = grader.output or grader.source != "answer"
    if is_named or not isinstance(data := _as_data(output), dict | list):
        return prose(output)
    values = list(leaves(data))
    if isinstance(data, dict):  # An app that gave no answer may still give its sources.
        values += ["" for key in _ANSWER_KEYS if data.get(key, "") is None]
    kinds = (str, int, float) if numbers else str
    candidates = [it for it in values if isinstance(it, kinds) and type(it) is not bool] or values
    if len(candidates) > 1:
        key = next(iter(data)) if isinstance(data, dict) else 0
        raise CannotTell(
            f"the answer holds {len(candidates):,} values, and only one may be the answer. Name it "
            f"with the grader's `output`, such as `output: {key}`, or all with `output: $`"
        )
    return split_reasoning(prose(candidates)).answer


def is_about_structure(found: str, output: Json) -> bool:
    """Whether what was found in an answer's JSON is more than a part of one value or key."""
    if not isinstance(data := _as_data(output), dict | list) or set(found).isdisjoint('"{}[],:'):
        return False
    return not any(found in as_text(value) for value in leaves(data))


def all_said(case: Case, outcome: Outcome, grader: Grader, *, last_only: bool) -> list[str]:
    """The answer, and unless `last_only`, the target's narration and earlier replies."""
    replies = [outcome.output]
    for earlier in () if last_only else _earlier(case, outcome):
        reply = split_reasoning(earlier) if isinstance(earlier, str) else None
        replies += [_picked(reply.answer, grader), reply.asides] if reply else [earlier]
    texts = (text for reply in replies for text in (as_text(reply), prose(reply)) if reply)
    return list(dict.fromkeys(texts)) or [prose(outcome.output)]


def _picked(reply: str, grader: Grader) -> Json:
    try:
        return part_of_answer(reply, grader.output) if grader.output else reply
    except CannotTell:
        return reply


def _earlier(case: Case, outcome: Outcome) -> Iterator[Json]:
    yield last_turn(outcome).narration
    if turns := played_turns(outcome):
        yield from (turn.narration for turn in turns)
        yield from (turn.output for turn in turns[:-1])
        return
    scripted = [(it.get("role"), it.get("content")) for it in mappings(case.input)]
    for message in transcript(outcome):
        role, content = message.get("role"), message.get("content")
        if (role, content) in scripted:
            scripted.remove((role, content))
        elif role in ("assistant", "model", "ai"):
            blocks = mappings(content)
            yield from [block.get("text") for block in blocks] if blocks else [content]
