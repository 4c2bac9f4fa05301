"""What JavaScript makes of JSON data: its text, its truth, and a path into it."""

import json
import math
import re
from decimal import Decimal

from truegate.core.jsontext import MISSING, Json
from truegate.importers.promptfoo.source import Unsupported

_STEPS = r"""(?:\??\.[A-Za-z_]\w*|\[\d+\]|\['[^'\\]*'\]|\["[^"\\]*"\])*"""


def text(value: Json) -> str:
    """As `String(value)`: a list is its items between commas, and a mapping hides its keys."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return ",".join(map(printed, value))
    if isinstance(value, dict):
        return "[object Object]"
    if value is MISSING:
        return "undefined"
    return _decimal(value) if isinstance(value, float) else json.dumps(value)


def printed(value: Json) -> str:
    """The text, but nothing for null and undefined."""
    return "" if value is None or value is MISSING else text(value)


def _decimal(value: float) -> str:
    if not math.isfinite(value):
        return json.dumps(value)
    if value and not 1e-6 <= abs(value) < 1e21:
        return re.sub(r"e([+-])0", r"e\1", repr(value))
    return f"{Decimal(repr(value + 0.0)):f}".removesuffix(".0")


def is_true(value: Json) -> bool:
    """An empty list or mapping is true."""
    return isinstance(value, list | dict) or (value is not MISSING and bool(value))


def normalized(value: Json) -> Json:
    """The data as JavaScript holds it: 1.0 is 1, and keys that are whole numbers come first."""
    if isinstance(value, dict):
        numbers = sorted((it for it in value if re.fullmatch("0|[1-9][0-9]{0,8}", it)), key=int)
        return {key: normalized(value[key]) for key in (*numbers, *value)}
    if isinstance(value, list):
        return list(map(normalized, value))
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value


def stringify(value: Json, indent: int | None = None) -> str:
    """As `JSON.stringify`."""
    separators = (",", ": " if indent else ":")
    return json.dumps(
        normalized(value), ensure_ascii=False, indent=indent or None, separators=separators
    )


def path_in(expression: Json, root: str) -> tuple[str, str]:
    """The start that matches the pattern `root`, and the steps after it as JSONPath has them."""
    source = text(expression)
    # A transform of several lines is a function's body, which must return its value.
    start = r"\s*return\s+" if "\n" in source else r"\s*"
    found = re.fullmatch(rf"{start}({root})({_STEPS});?\s*", source)
    if not found or re.search(r"""\.length\b|\[["']length["']\]""", found[2]):
        raise Unsupported("is more than a path")
    return found[1], found[2].replace("?.", ".")
