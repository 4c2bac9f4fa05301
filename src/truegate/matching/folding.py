"""One spelling for text that reads the same: its accents, its case and its typography."""

import re
import unicodedata
from typing import Literal

from truegate.core.jsontext import well_formed

# Thai, Lao, Myanmar, Khmer, kana and Han put no space between words, so each letter is one.
UNSPACED = (
    "\u0e01-\u0e30\u0e32\u0e33\u0e40-\u0e46\u0e81-\u0eb0\u0eb2\u0eb3\u0ebd-\u0ec6\u1000-\u102a"
    "\u1780-\u17b3\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3400-\u4dbf"
    "\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9d\U00020000-\U0003ffff"
)

_APOSTROPHES = "\u2018\u2019\u201b\u02bc\u2032\u00b4\uff07"
_INVISIBLE = (
    "\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff"
)
_PLAIN_SIGNS = (
    dict.fromkeys(_APOSTROPHES, "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
)
# The letters whose other case is not one letter, or is another one in Turkish.
_PLAIN_LETTERS = {"\u0130": "I", "\u0131": "i", "\xdf": "ss", "\u1e9e": "SS"}
_TYPOGRAPHY = re.compile(f"[{''.join(_PLAIN_SIGNS)}{_INVISIBLE}]")
_APOSTROPHE = re.compile(f"[{_APOSTROPHES}]")
_GRAPHEME_JOINER = "\u034f"
_MARK_RUN = re.compile(r"[^\w\x00-\x7f]{30}")
# Any number of backslashes, since JSON inside JSON doubles them.
_ESCAPE = re.compile(r'\\\\*+(?:u([0-9a-fA-F]{4})|([nrt"/]))?')
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "/": "/"}


# Common characters that `respelt` leaves as they are, and common signs that it makes ASCII.
UNCHANGED = (
    "\xab\xbb\xbf-\xde\xe0-\u012f\u0400-\u0482\u2014\u2022\u20ac\u3001\u3002\u3008-\u3011"
    "\u3041-\u3096\u30a1-\u30fc\u4e00-\u9fff\uac00-\ud7a3\U0001f300-\U0001faff"
)
RESPELT_SIGNS = "\xa0\u2013\u2018\u2019\u201c\u201d\u3000\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f"


def composed(text: str, form: Literal["NFC", "NFKC"] = "NFC") -> str:
    """The text in a Unicode normal form, in linear time."""
    if unicodedata.is_normalized(form, text):
        return text
    # Normalising takes quadratic time in a run of accents, so a joiner breaks up long ones.
    broken = _MARK_RUN.sub(rf"\g<0>{_GRAPHEME_JOINER}", text)
    return unicodedata.normalize(form, broken).replace(_GRAPHEME_JOINER, "")


def one_i(text: str) -> str:
    """The text with Turkish's dotted and dotless i as the ASCII one."""
    return text.replace("\u0130", "I").replace("i\u0307", "i").replace("\u0131", "i")


def fold_case(text: str) -> str:
    return text.lower() if text.isascii() else one_i(text.casefold())


def comparable(text: str, *, ignore_case: bool) -> str:
    """The text with composed accents, and `\\n` between lines."""
    text = composed(text).replace("\r\n", "\n")
    return fold_case(text) if ignore_case else text


def straightened(text: str) -> str:
    """The comparable text, with plain apostrophes."""
    return comparable(_APOSTROPHE.sub("'", text), ignore_case=False)


def plain_typography(text: str) -> str:
    """The text with plain quotes and dashes, no invisible characters, and in NFKC."""
    if text.isascii():
        return text
    return composed(_TYPOGRAPHY.sub(lambda found: _PLAIN_SIGNS.get(found[0], ""), text), "NFKC")


def respelt(text: str) -> str:
    """The text in plain typography, and in letters whose case any engine can ignore."""
    if text.isascii():
        return text
    text = plain_typography(text).replace("i\u0307", "i")
    for letter, plain in _PLAIN_LETTERS.items():
        text = text.replace(letter, plain)
    return text


def unescaped(text: str) -> str:
    """The text as whoever parses it as JSON will see it."""

    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else _ESCAPED.get(escape[2], escape[0])

    return well_formed(_ESCAPE.sub(character, text)) if "\\" in text else text


def readings(text: str) -> list[str]:
    """Each different way to read a text, in all of which what is forbidden is sought."""
    if text.isascii() and "\\" not in text:
        return [text]
    decoded = unescaped(text)
    texts = [text] if decoded == text else [text, decoded]
    return texts + [plain for it in texts if (plain := respelt(it)) != it]
