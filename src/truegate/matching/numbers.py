"""The number that a text gives as its answer. No piece of a longer one, a unit or a time is it."""

import re
import unicodedata
from fractions import Fraction
from typing import NamedTuple

from truegate.matching.folding import UNSPACED, plain_typography

_SCALES = {
    2: "hundred|百",
    3: "thousand|tausend|mil|हज़ार|हजार|тысяч\\w*|тыс|千|천",
    4: "万|萬|만",
    5: "lakhs?|लाख",
    6: "millions?|million(?:en|i|e)|mill[oó]n(?:es)?|milh(?:ão|ões)|mio|mn|млн|миллион\\w*|百万",
    7: "crores?|करोड़|千万",
    8: "億|亿|억",
    9: "billions?|milliard\\w*|bilh(?:ão|ões)|mrd|bn|млрд|миллиард\\w*",
    12: "trillions?|трлн|兆|万亿|조",
}
# Only straight after the digits, and only in this case: `5 m` and `5m` are metres.
_SUFFIXES = {"k": 3, "K": 3, "M": 6, "B": 9}
_LETTER = rf"[^\W\d{UNSPACED}\uac00-\ud7a3]"
_SCALE = "|".join(reversed(_SCALES.values()))  # 百万 before 百.
_GROUPED = r"\d{1,3}(?:(?:\ \d{3}){1,99}(?![\d:/]|,\d{3}))"
_DIGITS = rf"(?:{_GROUPED}|\d++)(?:[.,:'_]\d++)*+"
# What joins the parts of a time, a date, a height or a power.
_JOINER = (
    r"/|\s/\s|\^-?|\*\*-?|\s?[x\u00d7*\u00b7]\s?(?=10(?:\^|\*\*))|[eE][-+]?|-(?=\d+-\d)|(?<=-\d)-"
    r"|(?<=-\d\d)-|\s(?=\d+/\d)|'\s?|h|[時时点點分年月시분]之?\s?"
    r"|\s?(?:hours?|hrs?|h|minutes?|mins?|feet|foot|ft),?\s(?:and\s)?"
)
# Compiled at its first use, since that takes longer than all the rest of this module.
_FIGURE = rf"""
      (?<![A-Za-z]) (?:USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|Rs|R) (?=\d)  # which is no unit
    | {_LETTER}++ (?: \^-? | \.(?=\d+\.) )? \d (?: {_LETTER} | \d | \.\d )*+ | {_LETTER}++
    | (?P<sign> (?<!{_LETTER}) (?<![\d)%-]) - [$\u20ac\u00a3\u00a5\u20b9]? | [负負] )?
      (?P<body> \u221a? (?:{_DIGITS} | (?<![\w.]) \.\d++) (?: (?:{_JOINER}) {_DIGITS} )*+ \u03c0? )
      (?: (?P<suffix> [kKMB] ) (?!{_LETTER}|\d) | \s? (?P<scale> (?i:{_SCALE}) ) (?!-?{_LETTER}) )?
      (?P<half> \s? (?i: [ap]\.?m\b ) )?
"""
_DECIMAL = re.compile(
    r"(?:\d+|\d{1,3}(?:[,' _]\d{3})+|\d{1,2}(?:,\d\d)+,\d{3})(?:\.\d+)?|\.\d+", re.A
)
_LIST = re.compile(r"\d{1,2}(?:,\d{1,2}){2,}", re.A)
_POWER = re.compile(r"(?:(.+?) ?[x\u00d7*\u00b7] ?)?(\d{1,3})(?:\^|\*\*)(-?\d{1,3})")
_FRACTION = re.compile(r"(?:(\d+) )?([\d.,]+) ?/ ?([\d.,]+)")
_MOST_DIGITS = 400
_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}")
_CITATION = re.compile(
    r"(?<![:=])(?<![:=]\s)(?<!\bis\s)\[\^?\d{1,3}(?:[,-]\s?\d{1,3}){0,20}\]"
    r"|\u3010[^\u3011]{0,80}\u3011|https?://\S+"
)
_SOURCE_LINE = re.compile(r"(?<=\n)\[\^?\d{1,3}\]:? [^\n]*")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in {
        r"\{,\}|\u066c": ",",
        "\u066b": ".",
        r"\\[,!]": "",
        r"\\\$|\b(?:US|CA|AU|NZ|HK|[ACRS])\$": "$",
        r"(?<![^\W_])_{1,2}(?=[-$\d])|(?<=\d)_{1,2}(?![^\W_])": " ",
        r"(?<!\d)(\d++)\u5206[\u306e\u4e4b](\d+)": r"\2/\1",
        r"(?<=\d)\u00b7(?=\d)(?!10[\^*])": ".",
        r"\\[dt]?frac\s?(\d)(\d)": r" \1/\2",
        r"\\[dt]?frac\s?\{(-?)([\d.,]+)\}\{([\d.,]+)\}": r" \1\2/\3",
        r"\\[dt]?frac\s?\{([^{}]{1,40})\}\{([^{}]{1,40})\}": r"\1/\2",
        r"(?<=\d) +(?= \d+/)|(?<=-) (?=\d+/)": "",
        r"(?:\\sqrt\s?[{(]?|sqrt\(|\u221a\()": "\u221a",
        r"\s?\\pi\b": "\u03c0",
        r"\s?\\(?:times|cdot)\s?": "\u00d7",
        r"\^[{(](-?\d+)[})]": r"^\1",
        r"\\(?:text|mathrm|mathbf|textbf)\{([^{}]*+)\}": r"\1",
        r"(?i)(?<![\d)] )\b(?:minus|negative) (?=[$\d])|\u30de\u30a4\u30ca\u30b9": "-",
        r"(?<!\d)\*\*|\*\*(?!-?\d)": "",
    }.items()
]
_RAISED = re.compile("[\u207b]?[\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+")
_VULGAR = re.compile("(?<=\\d)(?=[\u00bc-\u00be\u2150-\u215e])")
_OTHER_DIGIT = re.compile(r"[^\D0-9]")


class Figure(NamedTuple):
    """A number as it is written. A time, a date or one that is unclear has no `value`."""

    text: str
    value: Fraction | None

    def is_same(self, other: "Figure") -> bool:
        """For those without a value. A time that says neither am nor pm fits both."""
        mine, theirs = (re.findall(r"\d+|[^\d\s]", it.text.lower()) for it in (self, other))
        mine, theirs = ([part.lstrip("0") for part in it] for it in (mine, theirs))
        rest = "".join(max(mine, theirs, key=len)[min(len(mine), len(theirs)) :])
        same = all(one == two for one, two in zip(mine, theirs, strict=False))
        return same and rest.replace(".", "") in ("", "am", "pm")


def last_figure(text: str) -> Figure | None:
    """The number in the last `\\boxed{}`, or else the last one that is no citation."""
    if boxes := _BOX.findall(text):
        return _last(re.sub(r"^\s*-\s+|(?<=\d), ?(?=\d(?!\d\d))", _in_a_box, boxes[-1]))
    return _last(_CITATION.sub(" ", _SOURCE_LINE.sub("", text))) or _last(text)


def _in_a_box(found: re.Match[str]) -> str:
    """There a dash is a sign, and a list of numbers is one answer that equals no number."""
    return "-" if "-" in found[0] else ":"


def _last(text: str) -> Figure | None:
    figure, end, scale = None, -2, 0
    for found in re.finditer(_FIGURE, text := _plain(text), re.X):
        if not found["body"]:
            continue
        before, figure = figure, _figure(found)
        # 1万2000, or 2 million 500 thousand.
        goes_on = scale and text[end : found.start()] in ("", " ", " and ")
        if goes_on and before and before.value and figure.value and 0 < figure.value < scale:
            total = before.value + (figure.value if before.value > 0 else -figure.value)
            figure = Figure(f"{before.text[-80:]} {figure.text}", total)
        end, scale = found.end(), 10 ** _power(found) if found["scale"] else 0
    return figure


def _plain(text: str) -> str:
    if not text.isascii():
        text = plain_typography(_VULGAR.sub(" ", _RAISED.sub(r"^\g<0>", text)))
        text = text.replace("\u2044", "/").replace("\u2212", "-")
        text = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0])), text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _power(found: re.Match[str]) -> int:
    if name := found["scale"]:
        return next(it for it, names in _SCALES.items() if re.fullmatch(names, name, re.I))
    return _SUFFIXES.get(found["suffix"], 0)


def _figure(found: re.Match[str]) -> Figure:
    body = found["body"]
    if _LIST.fullmatch(body):
        body = body.rpartition(",")[2]
        return Figure(body, Fraction(body))
    value = _value(body) if len(body) <= _MOST_DIGITS else None
    if value is not None:
        value *= 10 ** _power(found) * (-1 if found["sign"] else 1)
    return Figure(found[0], value)


def _value(body: str) -> Fraction | None:
    if _DECIMAL.fullmatch(body):
        return Fraction(re.sub("[,' _]", "", body))
    if found := re.fullmatch(r"([\d.,]+)[eE]([-+]?\d{1,3})", body):
        factor = _value(found[1])
        return None if factor is None else factor * Fraction(10) ** int(found[2])
    if (found := _POWER.fullmatch(body)) and int(found[2]):
        factor = _value(found[1] or "1")
        return None if factor is None else factor * Fraction(found[2]) ** int(found[3])
    if found := _FRACTION.fullmatch(body):
        above, below = _value(found[2]), _value(found[3])
        if above is not None and below:
            return int(found[1] or 0) + above / below
    return None
