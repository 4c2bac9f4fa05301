"""The values of a case's record. A table has only text, so its cells may stand for others."""

import ast
import math
import re
import warnings
from contextlib import suppress

from truegate.core.jsontext import MISSING, Json, plain, unpacked
from truegate.core.paths import lookup
from truegate.core.records import Case

_TRUTH = {"true": True, "false": False}
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_LONGEST_LITERAL = 2**20


def value_at(case: Case, path: str) -> Json:
    """What the case's record has at a path, or MISSING. Null, NaN and a blank cell are no value."""
    value = lookup(case.source, path)
    return value if is_a_value(value, tabular=case.tabular) else MISSING


def is_a_value(value: Json, *, tabular: bool) -> bool:
    if isinstance(value, str):
        return not tabular or bool(value.strip())
    return value is not None and not (isinstance(value, float) and not math.isfinite(value))


def is_conversation(value: Json) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(isinstance(message, dict) and "role" in message for message in value)
    )


def cell_value(cell: Json) -> Json:
    """The truth value, whole number, list or mapping that a cell spells; or else the cell."""
    if not isinstance(cell, str):
        return cell
    if _WHOLE_NUMBER.fullmatch(text := cell.strip()):
        return int(text)
    return _TRUTH.get(text.lower(), structured(cell))


def documents(value: Json) -> list[Json] | None:
    """A retrieved context, with one item a document. One that is no list is a single document."""
    if value is None or value is MISSING:
        return None
    found = structured(value)
    return found if isinstance(found, list) else [value]


def structured(text: Json) -> Json:
    """The list or mapping that a text holds, as JSON or as Python and pandas write it."""
    value = unpacked(text)
    if value is not text or not isinstance(text, str) or len(text) > _LONGEST_LITERAL:
        return value
    if text.lstrip().startswith(("[", "{")):
        failures = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
        with suppress(*failures), warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text.strip())
            # NumPy's `['a' 'b']` would be read as one text.
            if "".join(repr(value).split()) == "".join(text.split()):
                return plain(value)
    return text
