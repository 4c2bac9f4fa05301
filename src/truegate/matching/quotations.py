"""Whether a quotation really stands in some passages."""

import re
from collections.abc import Iterable

from truegate.matching.words import tokens

# Fewer words than this are in almost any text.
_FEWEST_WORDS = 3
_GAP = re.compile(r"\[?(?:\.\.\.|…)\]?")
# Signs that change what a number means. Other punctuation may be copied loosely.
_MEANINGFUL = frozenset("%$€£¥<>=+")


def _line(text: str) -> str:
    kept = (it for it in tokens(text) if it in _MEANINGFUL or any(map(str.isalnum, it)))
    return f" {' '.join(kept)} "


class Passages:
    def __init__(self, texts: Iterable[str]) -> None:
        self._lines = list(map(_line, texts))

    def hold(self, quotation: str) -> bool:
        """As whole words in order, whatever their case, spacing and typography. Each part of one
        that leaves something out must be long enough to be a quotation by itself."""
        parts = [line for part in _GAP.split(quotation) if (line := _line(part)).strip()]
        return bool(parts) and any(_holds(line, parts) for line in self._lines)


def _holds(line: str, parts: list[str]) -> bool:
    at = 0
    for part in parts:
        if (len(part.split()) < _FEWEST_WORDS and part != line) or (at := line.find(part, at)) < 0:
            return False
        at += len(part) - 1
    return True
