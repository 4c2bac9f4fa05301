"""Reading the fields that the replies of every format have."""

from truegate.core import jsontext
from truegate.core.bills import Bill, Item
from truegate.core.jsontext import Json
from truegate.core.records import Usage

_STANDARD_TIERS = {"", "auto", "default", "standard", "standard_only", "on_demand", "unspecified"}


def usage_of(input_tokens: Json, output_tokens: Json) -> Usage | None:
    """Usage where both counts are there. No request has no tokens, so 0 and 0 means uncounted."""
    if type(input_tokens) is not int or type(output_tokens) is not int:
        return None
    counted = input_tokens >= 0 and output_tokens >= 0 and 0 < input_tokens + output_tokens < 2**40
    return Usage(input_tokens, output_tokens) if counted else None


def count(value: Json) -> int:
    """A count that a reply may leave out."""
    return value if type(value) is int and value > 0 else 0


def tier_of(*names: Json) -> str | None:
    """The class of service that these name, unless it is the standard one."""
    named = {name.lower() for name in names if type(name) is str} - _STANDARD_TIERS
    return "+".join(sorted(named)) or None


def itemized(usage: Usage | None, parts: dict[str, int], tier: str | None = None) -> Usage | None:
    """The usage, with whatever else its price depends on."""
    if not usage or not (tier or any(parts.values())):
        return usage
    counts = {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens}
    counts |= {unit: used for unit, used in parts.items() if used}
    return Bill(usage.input_tokens, usage.output_tokens, (Item(counts),), tier)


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
