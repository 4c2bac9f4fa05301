"""Numbers that remember how a file spelt them, so that `3.10` is not `3.1` to a text check.

Such a number is an ordinary one to arithmetic, to JSON and so to every hash.
"""

from typing import Any

import msgspec

# How the store keeps one: as a mapping with this one key, which no user's data has.
_KEY = "\0number"
_ENCODED_KEY = msgspec.json.encode(_KEY)


class Spelt:
    text: str


class _Float(Spelt, float):
    pass


class _Int(Spelt, int):
    pass


class _Text(Spelt, str):
    number: int | float


def as_phrase(number: Spelt) -> str:
    """Its spelling, for a setting that takes only plain types. It is still hashed as the number."""
    phrase = _Text(number.text)
    phrase.text, phrase.number = number.text, bare(number)
    return phrase


def spelt(number: int | float, text: str) -> int | float:
    """The number, with `text` as its spelling unless Python would write the same."""
    if repr(number) == text:
        return number
    kept = _Int(number) if isinstance(number, int) else _Float(number)
    kept.text = text
    return kept


def bare(value: object) -> int | float:
    """The plain number that a spelt one is. For use as msgspec's `enc_hook`."""
    if isinstance(value, _Text):
        return value.number
    if not isinstance(value, _Int | _Float):
        raise TypeError(f"a {type(value).__name__} is not text or JSON data")
    return int(value) if isinstance(value, int) else float(value)


def unspelt(value: Any) -> Any:
    """A copy of JSON data with plain numbers."""
    if isinstance(value, dict):
        return {key: unspelt(item) for key, item in value.items()}
    if isinstance(value, list):
        return [unspelt(item) for item in value]
    return bare(value) if isinstance(value, _Int | _Float) else value


_keeping = msgspec.json.Encoder(enc_hook=lambda number: {_KEY: [bare(number), number.text]})
encode_spelt = _keeping.encode
encode_spelt_into = _keeping.encode_into


def has_spellings(encoded: bytes) -> bool:
    return b"\\" in encoded and _ENCODED_KEY in encoded  # One byte is found far sooner.


def decode_spelt(encoded: bytes) -> Any:
    """What `encode_spelt` wrote."""
    return _revived(msgspec.json.decode(encoded))


def _revived(value: Any) -> Any:
    if isinstance(value, list):
        return [_revived(item) for item in value]
    if not isinstance(value, dict):
        return value
    match value.get(_KEY):
        case [int() | float() as number, str(text)]:
            return spelt(number, text)
    return {key: _revived(item) for key, item in value.items()}
