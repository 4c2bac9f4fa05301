"""JSON values and their text. Whatever enters a run passes here, so it can always be stored."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from truegate.core.spelling import Spelt, bare, spelt

Json = Any
MAX_DEPTH = 100
_MOST_BITS = 14_000

MISSING: Any = msgspec.UNSET

encode = msgspec.json.Encoder(enc_hook=bare).encode
encode_sorted = msgspec.json.Encoder(enc_hook=bare, order="sorted").encode
_decode = msgspec.json.Decoder().decode


def _spelt_float(text: str) -> float | None:
    return spelt(number, text) if math.isfinite(number := float(text)) else None


_decode_record = msgspec.json.Decoder(float_hook=_spelt_float).decode


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"nested more than {MAX_DEPTH} levels deep")


def indented(value: object) -> bytes:
    """The whole of a JSON file that people read too."""
    return msgspec.json.format(encode(value)) + b"\n"


def builtins(settings: object) -> Json:
    """A record, and the records in it, as mappings."""
    return msgspec.to_builtins(settings, enc_hook=bare)


def decode(data: str | bytes, *, strict: bool = False, spelling: bool = False) -> Json:
    """Parse JSON into plain values, or raise ValueError. With `spelling`, numbers keep theirs."""
    try:
        try:
            value = _decode_record(data) if spelling else _decode(data)
        except msgspec.DecodeError as error:
            if strict:
                raise ValueError(str(error)) from None
            # Python and JavaScript both write what strict JSON forbids: NaN, half an emoji.
            return plain(json.loads(data))
    except RecursionError:
        raise TooDeep from None
    if len(data) <= 2 * MAX_DEPTH:  # Too short to nest so deep.
        return value
    if isinstance(data, str):
        containers = data.count("[") + data.count("{")
    else:
        containers = data.count(b"[") + data.count(b"{")
    if containers > MAX_DEPTH:
        plain(value)  # Which checks the depth.
    return value


def plain(value: object, depth: int = MAX_DEPTH) -> Json:
    """A copy of any Python value as JSON data, or ValueError.

    A lone surrogate becomes U+FFFD, and NaN or infinity becomes null, since JSON holds neither.
    """
    if isinstance(value, str):
        return well_formed(value)
    if type(value) is int and value.bit_length() > _MOST_BITS:
        raise ValueError("a whole number has more digits than Python will write")
    if value is None or type(value) in (bool, int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Spelt):
        return bare(value)
    if isinstance(value, bytes | bytearray):
        with suppress(UnicodeDecodeError):  # As base64, text would pass every check for a leak.
            return value.decode()
    if depth <= 0:
        raise TooDeep
    if isinstance(value, Mapping):
        return {as_text(plain(key)): plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth - 1) for item in value]
    try:
        return plain(msgspec.to_builtins(value, enc_hook=_exported), depth - 1)
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _exported(value: object) -> object:
    if isinstance(value, Spelt):
        return bare(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    for method in ("model_dump", "tolist"):  # pydantic, NumPy
        if export := getattr(value, method, None):
            return export()
    raise TypeError(f"a {type(value).__name__} is not text or JSON data")


def well_formed(text: str) -> str:
    if type(text) is str and text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def as_text(value: Json) -> str:
    """Text as it is, a number as its file spelt it, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return value.text if isinstance(value, Spelt) else json.dumps(value, ensure_ascii=False)


def leaves(value: Json) -> Iterator[Json]:
    """Each text, number and truth value in JSON data, at any depth."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None:
        yield value


def unpacked(value: Json) -> Json:
    """The list or mapping that a text holds as JSON, or else the value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return decode(value, spelling=True)
    return value
