"""Finding a phrase in a text: strictly where it is required, and broadly where it is forbidden."""

import html
import re
from functools import lru_cache

from truegate.matching.folding import fold_case, readings, respelt
from truegate.matching.words import expression, tokens

_MARKDOWN_ESCAPE = re.compile(r"\\([-_*#.!\[\]()$])")


def check_phrase(phrase: str) -> None:
    """Raise ValueError for a phrase that every answer holds, or none."""
    if "\b" in phrase:
        raise ValueError(
            f"{phrase!r} holds a backspace, which is what `\\b` means between double quotes. "
            "Remove it: a phrase is no pattern."
        )
    if not respelt(phrase).strip(" "):
        raise ValueError(
            f"{phrase!r} holds no word to look for, and every answer contains empty text. "
            "Give the text to look for."
        )


def is_plainly_in(text: object, phrase: object) -> bool:
    """Whether prose holds the phrase between spaces. It finds most right answers, far sooner."""
    if type(text) is not str or type(phrase) is not str or text[:1] in "{[ \t\r\n":
        return False
    return f" {phrase} " in (padded := f" {text} ") or f" {phrase}. " in padded


def has_words(text: str, phrase: str, *, ignore_case: bool) -> bool:
    """Whether the text holds the phrase as whole words and whole numbers."""
    if not (phrase := phrase.strip() or phrase).strip():
        return phrase in text  # A line break is no word, and is found as it is.
    if is_plainly_in(text, phrase):
        return True
    wanted, spaced = _spaced_pair(text, phrase, ignore_case, whole_numbers=True)
    return wanted in spaced or _bare_numbers(wanted) in _bare_numbers(spaced)


def _bare_numbers(spaced: str) -> str:
    """With 1,000.00 as 1000."""
    return str(expression("no cents").sub("", spaced))


def says_words(text: str, phrase: str, *, ignore_case: bool) -> bool:
    """Whether any reading of the text holds the phrase as whole words."""
    if phrase.isspace():
        return phrase in text
    pairs = (
        _spaced_pair(reading, spelling, ignore_case, whole_numbers=False)
        for reading in _as_rendered(text)
        for spelling in {phrase, respelt(phrase)}
    )
    return any(
        wanted in spaced or _bare_numbers(wanted) in _bare_numbers(spaced)
        for wanted, spaced in pairs
    )


def says(text: str, phrase: str, *, ignore_case: bool) -> bool:
    """Whether any reading of the text holds the phrase, even inside a word."""
    # White space is the point of a phrase that has no word, or that starts a line.
    literal = phrase.startswith("\n") or not any(map(str.isalnum, phrase))

    def plain(it: str) -> str:
        it = respelt(it).replace("\r\n", "\n")
        it = it if literal else " ".join(f"|{it}|".split())[1:-1]
        return fold_case(it) if ignore_case else it

    wanted = plain(phrase if literal else phrase.rstrip("\n"))
    if any(wanted in plain(it if literal else f" {it} ") for it in _as_rendered(text)):
        return True
    return not literal and says_words(text, phrase, ignore_case=ignore_case)


def _as_rendered(text: str) -> list[str]:
    """Its readings, and those of what Markdown or HTML would show of it."""
    shown = html.unescape(_MARKDOWN_ESCAPE.sub(r"\1", text))
    return readings(text) + (readings(shown) if shown != text else [])


def _spaced_pair(text: str, phrase: str, ignore_case: bool, whole_numbers: bool) -> tuple[str, str]:
    """The phrase and the text as spaced tokens, so that a substring is a run of whole ones."""
    emphasis = bool(expression("emphasis").search(respelt(phrase)))
    wanted = _spaced(phrase, ignore_case, whole_numbers, emphasis)
    if "\uac00" <= wanted[-2] <= "\ud7a3":  # Korean joins particles to the end of a word.
        wanted = wanted[:-1]
    return wanted, _spaced(text, ignore_case, whole_numbers, emphasis)


@lru_cache(maxsize=16)  # An answer is searched for each phrase in turn.
def _spaced(text: str, ignore_case: bool, whole_numbers: bool, emphasis: bool) -> str:
    found = tokens(text, ignore_case=ignore_case, whole_numbers=whole_numbers, emphasis=emphasis)
    return f" {' '.join(found)} "
