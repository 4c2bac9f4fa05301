"""The question and the answer in a step, out of the values that frameworks wrap them in."""

from collections.abc import Sequence

from truegate.core.jsontext import Json, as_text
from truegate.importers.otel.messages import Message, messages_in, up_to_the_question
from truegate.importers.otel.steps import Step

_QUESTION_KEYS = ("messages", "question", "input", "query", "user_input", "prompt", "message")
_HISTORY_KEYS = ("chat_history", "history")
_ANSWER_KEYS = (
    *("answer", "output", "final_output", "result", "response", "generation"),
    *("messages", "message", "content", "text"),
)


def question_of(step: Step) -> list[Message]:
    """The conversation up to the user's last message, or nothing if the step shows none."""
    return up_to_the_question(step.asked) or up_to_the_question(_asked(step.input))


def _asked(value: Json) -> list[Message]:
    if isinstance(value, str):
        return [Message("user", value)] if value.strip() else []
    if messages := messages_in(value):
        return messages
    if not isinstance(value, dict):
        return []
    history = next((messages_in(value[key]) for key in _HISTORY_KEYS if value.get(key)), None)
    for key in value if len(value) == 1 else _QUESTION_KEYS:
        if asked := _asked(value.get(key)):
            return (history or []) + asked
    return []


def answer_of(step: Step) -> str | None:
    """The text that the step ended with, if it shows one."""
    if step.said:
        return _last_reply(step.said)
    return _answered(step.output)


def _last_reply(messages: Sequence[Message]) -> str | None:
    """What the assistant said last, unless the user has spoken since."""
    for message in reversed(messages):
        if message.role != "tool":
            return as_text(message.content) or None if message.role == "assistant" else None
    return None


def _answered(value: Json) -> str | None:
    if isinstance(value, str):
        return value
    if messages := messages_in(value):
        return _last_reply(messages)
    match value:
        case {"choices": [first, *_]}:
            return _answered(first)
        case dict():
            answers = (_answered(value.get(key)) for key in _ANSWER_KEYS)
            return next((answer for answer in answers if answer is not None), None)
    return None
