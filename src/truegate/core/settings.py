"""Typed settings from plain data, with errors that name the file, the line and the remedy."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect

from truegate.core.errors import Refused, suggest
from truegate.core.jsontext import Json, as_text
from truegate.core.text import excerpt

KeyPath = tuple[str | int, ...]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """A record whose fields are the keys of a block in a user's file.

    `convert` refuses unknown keys, and reports a ValueError from `__post_init__` at its block.
    """


class Origin(msgspec.Struct, frozen=True):
    """Where data came from. `places` maps a path in it to `file:line`, or to a flag."""

    name: str
    places: Mapping[KeyPath, str] = {}

    def place(self, path: KeyPath) -> str:
        for length in range(len(path), 0, -1):
            if place := self.places.get(path[:length]):
                return place
        return self.name

    def refuse(self, path: KeyPath, message: str) -> Refused:
        return Refused(
            ": ".join(filter(None, [self.place(path), ".".join(map(str, path)), message]))
        )


def convert(data: Json, kind: Any, origin: Origin, path: KeyPath = ()) -> Any:
    """`data` as a `kind`, or Refused. `path` is where `data` stands in `origin`."""
    _check_keys(data, _type_info(kind), origin, path)
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        message, _, where = str(error).partition(" - at `")
        steps = re.findall(r"\.(\w+)|\[(\d+)\]", where.partition("[...]")[0])
        inner: KeyPath = tuple(key or int(index) for key, index in steps)
        for step in inner:
            data = data[step]
        raise origin.refuse(path + inner, _in_plain_words(message, data)) from None


@cache
def _type_info(kind: Any) -> inspect.Type:
    return inspect.type_info(kind)


def _members(kind: inspect.Type) -> list[inspect.Type]:
    if isinstance(kind, inspect.Metadata):
        return _members(kind.type)
    if isinstance(kind, inspect.UnionType):
        return [member for option in kind.types for member in _members(option)]
    return [kind]


def _check_keys(data: Json, kind: inspect.Type, origin: Origin, path: KeyPath) -> None:
    members = _members(kind)
    structs = [member for member in members if isinstance(member, inspect.StructType)]
    if isinstance(data, dict) and structs:
        struct = _tagged(data, structs, origin, path) if structs[0].tag_field else structs[0]
        fields = {field.encode_name: field.type for field in struct.fields}
        for key, value in data.items():
            if key in fields:
                _check_keys(value, fields[key], origin, (*path, key))
            elif key != struct.tag_field:
                raise origin.refuse((*path, key), f"unknown key. {suggest(key, fields)}")
        return
    for member in members:
        if isinstance(data, list) and isinstance(member, inspect.CollectionType):
            for index, item in enumerate(data):
                _check_keys(item, member.item_type, origin, (*path, index))
        elif isinstance(data, dict) and isinstance(member, inspect.DictType):
            for key, item in data.items():
                _check_keys(item, member.value_type, origin, (*path, key))
    if isinstance(kind, inspect.LiteralType) and data not in kind.values:
        choices = suggest(as_text(data), [str(value) for value in kind.values if value])
        raise origin.refuse(path, f"{excerpt(repr(data))} is not allowed. {choices}")


def _tagged(
    data: dict[str, Json], structs: list[inspect.StructType], origin: Origin, path: KeyPath
) -> inspect.StructType:
    by_tag = {str(struct.tag): struct for struct in structs}
    if "type" not in data:
        raise origin.refuse(path, f"`type` is missing. {suggest('', by_tag)}")
    tag = as_text(data["type"])
    if tag not in by_tag:
        raise origin.refuse((*path, "type"), f"unknown type {tag!r}. {suggest(tag, by_tag)}")
    return by_tag[tag]


_TYPE_NAMES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a mapping",
    "null": "nothing",
}


def _in_plain_words(message: str, value: Json) -> str:
    if missing := re.fullmatch(r"Object missing required field (`.+`)", message):
        return f"{missing[1]} is missing. Add it."
    expected = re.fullmatch(r"Expected `([\w |]+)`(?:, got `(\w+)`|(.*))", message)
    if not expected:
        return message
    names = [_TYPE_NAMES.get(name, name) for name in expected[1].split(" | ") if name != "null"]
    wanted = f"expected {' or '.join(names)}{expected[3] or ''}"
    if expected[2]:
        quotes = " Put it in quotes." if "text" in names and isinstance(value, int | float) else ""
        if isinstance(value, str) and re.fullmatch(r"-?[\d.]+|true|false", value):
            quotes = " Remove its quotes."
        return f"{wanted}, but found {_TYPE_NAMES.get(expected[2], expected[2])}.{quotes}"
    if not isinstance(value, int | float):
        return f"{wanted}."
    share = " Write a share from 0 to 1, such as 0.9 for 90%." if wanted.endswith("<= 1.0") else ""
    return f"{wanted}, but found {value}.{share}"
