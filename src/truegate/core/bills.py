"""What a provider says that a call used, in as much detail as its price depends on."""

from typing import NamedTuple

from msgspec import Struct

from truegate.core.records import Usage


class Item(Struct, frozen=True):
    """What one model used, by unit, as the genai-prices catalogue names them.

    `input_tokens` and `output_tokens` are totals, and other counts of tokens are parts of them.
    It names its `model` only if several may have shared the call.
    """

    counts: dict[str, int]
    model: str | None = None


class Bill(Usage, frozen=True):
    """Usage that two prices do not cover. `tier` is a class of service other than the standard."""

    items: tuple[Item, ...] = ()
    tier: str | None = None


class Cost(NamedTuple):
    """In picodollars. Unless it is `whole`, the call also used something that has no price."""

    amount: int
    whole: bool = True


def totals(usage: Usage | None) -> Usage | None:
    """The two counts that a row keeps."""
    return Usage(usage.input_tokens, usage.output_tokens) if type(usage) is Bill else usage
