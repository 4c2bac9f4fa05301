"""JSON values and their text. Whatever enters a run passes here, so it can always be stored."""

import json
import math
import os
from collections.abc import Mapping
from typing import Any

import msgspec

Json = Any
MAX_DEPTH = 100
_MOST_BITS = 14_000

encode = msgspec.json.Encoder().encode
encode_into = msgspec.json.Encoder().encode_into
encode_sorted = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder().decode


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"nested more than {MAX_DEPTH} levels deep")


def indented(value: object) -> bytes:
    """The whole of a JSON file that people read too."""
    return msgspec.json.format(encode(value)) + b"\n"


def decode(data: str | bytes, *, strict: bool = False) -> Json:
    """Parse JSON into plain values, or raise ValueError."""
    try:
        try:
            value = _decode(data)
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
    return plain(value) if containers > MAX_DEPTH else value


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
    """Text as it is; anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


MISSING: Any = msgspec.UNSET


def lookup(value: Json, path: str) -> Json:
    """The value at a dotted path, or MISSING. `.` is the whole value.

    A key that itself holds dots wins over nesting. Case matters only where two keys differ in it.
    """
    if isinstance(value, dict) and path in value:
        return value[path]
    if path == ".":
        return value
    if isinstance(value, list):
        head, _, rest = path.partition(".")
        if not head.isdecimal() or int(head) >= len(value):
            return MISSING
        return lookup(value[int(head)], rest or ".")
    if not isinstance(value, dict):
        return MISSING
    head, _, rest = path.partition(".")
    if head in value and (found := lookup(value[head], rest)) is not MISSING:
        return found
    wanted = path.casefold()
    for key, item in value.items():
        name = key.casefold()
        if name == wanted:
            return item
        if wanted.startswith(name + "."):
            found = lookup(item, path[len(key) + 1 :])
            if found is not MISSING:
                return found
    return MISSING
