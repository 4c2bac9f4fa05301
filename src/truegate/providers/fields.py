"""Reading the fields that the replies of every format have."""

from truegate.core import jsontext
from truegate.core.jsontext import Json
from truegate.core.records import Usage


def usage_of(input_tokens: Json, output_tokens: Json) -> Usage | None:
    """Usage where both counts are there. No request has no tokens, so 0 and 0 means uncounted."""
    if type(input_tokens) is not int or type(output_tokens) is not int:
        return None
    counted = input_tokens >= 0 and output_tokens >= 0 and 0 < input_tokens + output_tokens < 2**40
    return Usage(input_tokens, output_tokens) if counted else None


def text_or_none(value: Json) -> str | None:
    return value if isinstance(value, str) and value else None


def arguments_of(arguments: Json) -> Json:
    """A tool call's arguments, parsed. Text that a model cut short stays text."""
    if not isinstance(arguments, str):
        return {} if arguments is None else arguments
    try:
        return jsontext.decode(arguments or "{}")
    except ValueError:
        return arguments
