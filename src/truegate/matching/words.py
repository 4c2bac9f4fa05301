"""Text as the words, numbers and signs that a reader sees, whatever its script or typography."""

from functools import cache
from typing import Any

from truegate.matching.folding import UNSPACED, fold_case, plain_typography

_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}_]--[{UNSPACED}\p{{Hangul}}]]"
_INSIDE_A_WORD = r"(?<=\d)[.,:](?=\d)|(?<=[nN])'(?=[tT]\b)"
_POWERS_OF_TEN = "十百千万萬億亿"
_HAN_DIGITS = "\u3007零一二三四五六七八九两兩"
_OTHER_TOKENS = rf"\p{{Hangul}}++|[{UNSPACED}]\p{{M}}*+|\S"
# A number that has its unit straight after it, as in 256GB or 9:00am.
_UNITS = (
    r"[kKMGT]i?B|[kmc\u03bcn]?m|[km]g|g|m[lL]|ms|s|min|h|[kMG]?Hz|k?Wh?|[ap]m|[AP]M|lbs?|oz|mph|px"
)
_MEASURE = rf"\d++(?:[.,:]\d++)*+(?=(?:{_UNITS})(?!{_LETTER}))"
# A repeat that is tried from every digit has a bound. A model can write digits by the thousand.
_EXPRESSIONS = {
    "token": rf"{_LETTER}(?:{_LETTER}|{_INSIDE_A_WORD})*+|{_OTHER_TOKENS}",
    # The same, but a number keeps its sign, its point, its denominator and its powers of ten.
    "whole token": (
        rf"(?:\d[\d.,]{{0,40}}+|[{_HAN_DIGITS}])?"
        rf"[{_POWERS_OF_TEN}][\d{_HAN_DIGITS}{_POWERS_OF_TEN}]*+"
        rf"|(?:(?<!{_LETTER}|[)%.-])-?\.?(?=\d))?"
        rf"(?:{_MEASURE}|{_LETTER}(?:{_LETTER}|{_INSIDE_A_WORD}|(?<=\d)[/^\u2044](?=\d))*+)"
        rf"|{_OTHER_TOKENS}"
    ),
    # NFKC would join these to the word before: a trademark sign, the mark of a footnote.
    "loose symbol": r"\p{So}|(?<![\d^]|\b[ck]?m)[\p{No}--[\u2080-\u2089]]",
    "raised": r"(?<=\d)(?=\p{No})",
    "sign before currency": r"(?<![\w)%])-(\p{Sc})(?=\d)",
    "emphasis": r"`|(?<!\d)\*|\*(?!\d)|(?<!\w)_++|(?<!_)_++(?!\w)",
    "hyphen": r"(?<=[\p{L}\p{M}])-(?=\p{L})",
    "no cents": (
        r"(?<= -?[\d,]{1,40})\.00?(?= )"
        r"|(?<= -?\d{1,3}(?:,\d{3}){0,9}),(?=(?:\d{3},){0,9}\d{3}[ .])"
    ),
    "thousands": r"(?<=(?<![\d.,])\d{1,3}(?:.\d{3}){0,9})[\xa0\u2009\u202f'\u2019](?=\d{3}(?!\d))",
}


@cache
def expression(name: str) -> Any:
    import regex  # Unlike `re`, it knows scripts and marks.

    return regex.compile(_EXPRESSIONS[name], regex.V1)


def tokens(
    text: str, *, ignore_case: bool = True, whole_numbers: bool = False, emphasis: bool = False
) -> list[str]:
    """Each word and each sign, in order. Markdown's marks count only with `emphasis`."""
    text = expression("thousands").sub(",", text.replace("\\_", "_"))
    if not text.isascii():
        text = expression("loose symbol").sub(r" \g<0> ", expression("raised").sub("^", text))
        text = plain_typography(text)
    if not emphasis:
        text = expression("emphasis").sub(" ", text)
    text = expression("hyphen").sub(" ", text)
    if whole_numbers:
        text = expression("sign before currency").sub(r"\1-", text)
    found: list[str] = expression("whole token" if whole_numbers else "token").findall(text)
    return fold_case(" ".join(found)).split() if ignore_case else found


def words(text: str) -> list[str]:
    """The tokens that are not signs, with case folded."""
    return [token for token in tokens(text) if any(map(str.isalnum, token))]
