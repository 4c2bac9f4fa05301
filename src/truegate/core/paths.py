"""The one path language, for answers and records: `a.0.b`, or JSONPath such as `$.a[0].b`."""

import unicodedata
from functools import lru_cache
from typing import Any

from truegate.core.jsontext import MISSING, Json


def lookup(value: Json, path: str, default: Json = MISSING) -> Json:
    """The value at a path, or the default. `.` and `$` are the whole value.

    A key that itself holds dots wins over nesting. In a dotted path, case, the spelling of accents
    and spaces around a key matter only where two keys differ in them.
    """
    if isinstance(value, dict) and path in value:
        return value[path]
    return default if (found := _lookup(value, path)) is MISSING else found


def _lookup(value: Json, path: str) -> Json:
    if path in (".", "$"):
        return value
    if _is_jsonpath(path):
        return _matches(value, path)
    head, _, rest = path.partition(".")
    if isinstance(value, list):
        if not head.strip().isdecimal() or int(head) >= len(value):
            return MISSING
        return lookup(value[int(head)], rest or ".")
    if not isinstance(value, dict):
        return MISSING
    if head in value and (found := lookup(value[head], rest)) is not MISSING:
        return found
    wanted = name_key(path)
    for key, item in value.items():
        if (name := name_key(key)) == wanted:
            return item
        if wanted.startswith(name + "."):
            found = lookup(item, path.split(".", key.count(".") + 1)[-1])
            if found is not MISSING:
                return found
    return MISSING


def name_key(name: str) -> str:
    """The same for all the ways in which people type one column's name."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def check_path(path: str, setting: str) -> None:
    """Raise ValueError for a path that is no path."""
    if _is_jsonpath(path):
        try:
            _query(path)
        except ValueError as error:
            raise ValueError(f"`{setting}` is not {error}") from None


def check_paths(**settings: str | None) -> None:
    for setting, path in settings.items():
        if path:
            check_path(path, setting)


def _is_jsonpath(path: str) -> bool:
    return path.startswith("$.") or any(sign in path for sign in ("[", "*", ".."))


def _matches(value: Json, path: str) -> Json:
    """One value for a path that can match only one, else a list of those that are not null."""
    try:
        query = _query(path)
    except ValueError:  # A column such as `Price [EUR]`, which the record lacks as it is typed.
        keys = value if isinstance(value, dict) else ()
        return next((value[key] for key in keys if name_key(key) == name_key(path)), MISSING)
    values = query.find(value).values()
    if query.singular_query():
        return values[0] if values else MISSING
    return [it for it in values if it is not None] or MISSING


@lru_cache(maxsize=256)
def _query(path: str) -> Any:
    import jsonpath_rfc9535 as jsonpath

    try:
        return jsonpath.compile(
            path if path.startswith("$") else f"${'' if path.startswith('[') else '.'}{path}"
        )
    except jsonpath.JSONPathError as error:
        raise ValueError(f"JSONPath: {error}. Write it as $.key[0].text or key.0.text.") from None
