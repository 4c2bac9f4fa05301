"""An input as rules see it: whole, or not at all."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Literal

from msgspec import Meta

from truegate.core import jsontext
from truegate.core.jsontext import MAX_DEPTH, Json, as_text, plain, well_formed
from truegate.core.settings import Settings

Scope = Literal["all_text", "raw_json", "tool_name"]

# Keys and types as `_folded` spells them.
_NAMING_KEYS = frozenset({"tool", "tools", "toolname", "toolnames", "toolcallname"})
# A `name` is a tool's under one of these keys or types, or beside its arguments.
_TOOL_HOLDERS = frozenset(
    {"tool", "tools", "toolcall", "toolcalls", "tooluse", "params"}
    | {"function", "functions", "functioncall"}
)
_ARGUMENT_KEYS = frozenset({"arguments", "args", "kwargs", "input", "parameters", "params"})


class Limits(Settings, frozen=True, kw_only=True):
    max_bytes: Annotated[int, Meta(ge=1, le=64 * 2**20)] = 2**20
    max_depth: Annotated[int, Meta(ge=1, le=MAX_DEPTH)] = 32


class Unreadable(Exception):
    """The input cannot be checked whole. The message never quotes it."""


class Input:
    """`value` is the input as plain JSON data. Raises Unreadable."""

    def __init__(self, given: object, limits: Limits) -> None:
        self._limits = limits
        self._room = limits.max_bytes
        self._strings: set[str] = set()
        self._numbers: list[int | float] = []
        self.value = self._copy(given, limits.max_depth)
        try:
            is_text = isinstance(self.value, str)
            self._raw = self.value.encode() if is_text else jsontext.encode(self.value)
        except ValueError:
            raise Unreadable("the input holds a number that is too long") from None
        if len(self._raw) > limits.max_bytes:
            raise self._too_large()

    def texts(self, scope: Scope) -> Iterable[str]:
        if scope == "tool_name":
            return _tool_names(self.value, "")
        if scope == "all_text" and isinstance(self.value, dict | list):
            return [*self._strings, *map(as_text, self._numbers)]
        return [self.value if isinstance(self.value, str) else self._raw.decode()]

    def _copy(self, value: object, depth: int) -> Json:
        # Never more than the value's size as JSON, so a huge input is refused before it is read.
        self._room -= len(value) if isinstance(value, str) and value else 1
        if self._room < 0:
            raise self._too_large()
        if isinstance(value, str):
            self._strings.add(text := well_formed(value))
            return text
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            self._numbers.append(number := plain(value))
            return number
        if not isinstance(value, Mapping | list | tuple):
            # Bytes, for one, would be written as base64, and no rule would see into them.
            raise Unreadable(f"the input holds a {type(value).__name__} value, not text or JSON")
        if not depth:
            most = self._limits.max_depth
            raise Unreadable(f"the input is nested deeper than `limits.max_depth`, {most}")
        if not isinstance(value, Mapping):
            return [self._copy(item, depth - 1) for item in value]
        copy = {
            as_text(self._copy(key, depth - 1)): self._copy(item, depth - 1)
            for key, item in value.items()
        }
        if len(copy) < len(value):
            raise Unreadable("two keys of the input are the same as JSON")
        return copy

    def _too_large(self) -> Unreadable:
        return Unreadable(
            f"the input is larger than `limits.max_bytes`, {self._limits.max_bytes:,}"
        )


def _tool_names(value: Json, holder: str) -> Iterator[str]:
    if isinstance(value, str) and holder in _NAMING_KEYS:
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _tool_names(item, holder)
    elif isinstance(value, dict):
        items = [(_folded(key), item) for key, item in value.items()]
        is_tool = holder in _TOOL_HOLDERS or any(_marks_a_tool(*it) for it in items)
        for key, item in items:
            yield from _tool_names(item, "toolname" if key == "name" and is_tool else key)


def _marks_a_tool(key: str, item: Json) -> bool:
    is_kind = key in ("type", "role") and isinstance(item, str)
    return key in _ARGUMENT_KEYS or (is_kind and _folded(item) in _TOOL_HOLDERS)


def _folded(key: str) -> str:
    """One spelling for `tool_call`, `toolCall` and `tool-call`."""
    return key.lower().replace("_", "").replace("-", "")
