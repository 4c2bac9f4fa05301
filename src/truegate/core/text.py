"""Phrasing for messages, and text made safe to show."""

import re
import shlex
import sys
import unicodedata
from collections.abc import Sequence

# Control characters, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# A runner obeys `::name` at the start of a line, and `##[name]` or `##vso[name]` anywhere in it.
_LOG_COMMAND = re.compile(r"((?<!\S):(?=:[A-Za-z])|#(?=#(?:vso)?\[))([:#])")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def name_of(text: str) -> str:
    """A category or a tag, the same however a keyboard composes its accents."""
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).strip()


def some_of(shown: Sequence[str], total: int) -> str:
    """The first few of `total` things, and how many are left out."""
    return ", ".join(shown) + (f", and {total - len(shown):,} more" if total > len(shown) else "")


def excerpt(text: str, length: int = 120) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: length * 8].split())
    return line if len(line) <= length and len(text) <= length * 8 else line[: length - 3] + "..."


def visible(text: str) -> str:
    """The text with every character that a terminal or a parser would obey written as an escape."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def for_a_log(text: str) -> str:
    """The same, and with nothing that GitHub Actions or Azure Pipelines would take as a command."""
    return _LOG_COMMAND.sub(r"\1\\\2", visible(text))


def percent(rate: float) -> str:
    """A rate to one decimal, or to as many more as keep it from rounding to all or nothing."""
    for places in range(1, 8):
        shown = f"{rate * 100:.{places}f}"
        if rate in (0, 1) or float(shown) not in (0, 100):
            break
    return f"{shown}%"


def command_line(*words: object) -> str:
    """Quoted for this system's shell, so that it can be pasted."""
    if sys.platform == "win32":
        from subprocess import list2cmdline

        return list2cmdline(map(str, words))
    return shlex.join(map(str, words))
