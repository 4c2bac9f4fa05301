"""The small values that every service takes: ids and pages."""

import logging
import os
import re
from typing import Generic, TypeVar

from msgspec import Struct

from truegate.core.errors import Refused
from truegate.core.text import excerpt

T = TypeVar("T")

log = logging.getLogger("truegate.lab")

MAX_PAGE = 200
# The largest whole number that a column holds.
MAX_NUMBER = 2**31 - 1

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class Page(Struct, Generic[T], frozen=True):
    """`total` may be null while there is `more`."""

    items: list[T]
    total: int | None
    more: bool

    @classmethod
    def of(cls, items: list[T], offset: int, total: int) -> "Page[T]":
        return cls(items, total, offset + len(items) < total)

    @classmethod
    def cut(cls, items: list[T], offset: int, limit: int) -> "Page[T]":
        """Of up to one item more than the limit, where counting them all would be slow."""
        more = len(items) > limit
        known = not more and (items or not offset)
        return cls(items[:limit], offset + len(items) if known else None, more)


def check_page(offset: int, limit: int) -> None:
    if not (0 <= offset <= MAX_NUMBER and 1 <= limit <= MAX_PAGE):
        raise Refused(f"Give an `offset` of 0 or more, and a `limit` from 1 to {MAX_PAGE}.")


def random_id() -> str:
    return os.urandom(8).hex()


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def check_id(text: str, kind: str) -> str:
    if not is_id(text):
        raise Refused(
            f"{excerpt(text, 70)!r} cannot be the id of {kind}. Use up to 64 letters, digits, "
            "dots, hyphens and underscores, and start with a letter or a digit."
        )
    return text
