"""What is known of any model's reply: which part is reasoning, and which endings are whole."""

import re
from collections.abc import Collection
from typing import NamedTuple

from msgspec import structs

from truegate.core.jsontext import as_text
from truegate.core.records import Outcome

# How providers, local servers and apps say that an answer came to its natural end.
NATURAL_ENDS = (
    *("stop", "end_turn", "stop_sequence", "done", "complete", "completed", "finish", "success"),
    *("RUN_FINISHED", "finished", "end", "eos", "eos_token", "stop_token", "end_of_turn"),
)
# A model that asks for a tool, or declines, has also said all that it meant to.
_OTHER_ENDS = ("tool_calls", "tool_call", "tool_use", "function_call", "refusal")

_TAGS = "think|thinking|thought|reasoning"
# A tag between backticks is being talked about.
_TAG = re.compile(rf"(?<!`)(?:<(/?)(?:{_TAGS})>|\[(/?)(?-i:THINK)\])", re.I)


def is_among(reason: str, reasons: Collection[str]) -> bool:
    """Servers differ in case, and in `-` for `_`."""
    return reason in reasons or _folded(reason) in map(_folded, reasons)


def is_finished(reason: str | None, more: Collection[str] = ()) -> bool:
    """Whether a reply that ended so is known to be whole. One with no reason is."""
    return not reason or reason == "stop" or is_among(reason, (*NATURAL_ENDS, *_OTHER_ENDS, *more))


def is_out_of_tokens(reason: str | None) -> bool:
    return is_among(reason or "", ("length", "max_tokens", "max_output_tokens"))


def _folded(reason: str) -> str:
    return reason.strip().lower().replace("-", "_")


class Parts(NamedTuple):
    """`reasoning` came before the answer. `asides` are marked as reasoning, but came within it."""

    answer: str
    reasoning: str = ""
    asides: str = ""


def without_reasoning(outcome: Outcome) -> Outcome:
    """With what its text marks as reasoning among its details."""
    if not isinstance(outcome.output, str):
        return outcome
    if (parts := split_reasoning(outcome.output)).answer is outcome.output:
        return outcome
    details = dict(outcome.details)
    for key, text in (("reasoning", parts.reasoning), ("narration", parts.asides)):
        if text:
            details[key] = f"{as_text(details[key])}\n{text}" if details.get(key) else text
    return structs.replace(outcome, output=parts.answer, details=details)


def split_reasoning(text: str) -> Parts:
    """A reply without what stands between tags such as `<think>`.

    Some chat templates write the opening tag themselves, so a first tag that closes is enough.
    What came before it may as well have been said, so it is an aside too.
    """
    if not _TAG.search(text):
        return Parts(text)
    answer, reasoning, asides = list[str](), list[str](), list[str]()
    at, opened, begun = 0, None, False
    for number, tag in enumerate(_TAG.finditer(text)):
        closes = tag[1] or tag[2]
        if opened is None and not closes:
            answer.append(before := text[at : tag.start()])
            at, opened, begun = tag.start(), tag.end(), begun or bool(before.strip())
        elif closes and (opened is not None or not number):
            (asides if begun else reasoning).append(thought := text[opened or 0 : tag.start()])
            asides += [thought] * (opened is None)
            at, opened = tag.end(), None
    if opened is not None and not begun:
        reasoning.append(text[opened:])
    else:  # A tag that opens within an answer and never closes is only a word.
        answer.append(text[at:])
    if not (reasoning or asides):
        return Parts(text)
    return Parts("".join(answer).strip(), "\n".join(reasoning).strip(), "\n".join(asides).strip())
