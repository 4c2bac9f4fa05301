"""YAML 1.2 as plain JSON data, with the line of every key."""

import io
import math
import re
import sys
from typing import Any

from truegate.core.errors import Refused
from truegate.core.jsontext import MAX_DEPTH, Json, well_formed
from truegate.core.settings import KeyPath, Origin
from truegate.core.spelling import spelt

MAX_YAML_BYTES = 8 * 2**20
# Aliases let a small file stand for a huge value.
MAX_VALUES = 2_000_000
MAX_CHARACTERS = 256 * 2**20

_TAG = "tag:yaml.org,2002:"
_PADDED_NUMBER = re.compile(r"[-+]?0\d+")
# Keys whose value is one word, which no `#` could be a part of.
_KEYWORDS = {"type", "match", "action", "scope", "fail_mode", "strategy", "dialect", "format"}
_KEYWORDS |= {"encoding", "order", "function", "model", "base_url", "dataset", "suite", "path"}
_TAKEN_FOR_A_COMMENT = re.compile(r"[ \t]+#[^\s#]")
_ALL_TAKEN_FOR_A_COMMENT = re.compile(r":?[ \t]+#[^\s#]")


def parse_yaml(
    text: str, name: str, *, spelling: bool = False, any_comment: bool = False
) -> tuple[Json, Origin]:
    """The one document in `text`, or Refused. Dates, and numbers such as 007, stay text.

    With `spelling`, other numbers keep theirs. With `any_comment`, `#4512` may be a comment.
    """
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False
    yaml.max_depth = MAX_DEPTH + 1
    try:
        root = yaml.compose(text)
        reader = _Reader(yaml.constructor, name, "" if any_comment else text, spelling)
        return (None if root is None else reader.read(root, ())), Origin(name, reader.places)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        if type(error).__name__ == "MaxDepthExceededError":
            raise _too_deep(f"{name}:{mark.line + 1}") from None
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise Refused(
            f"{name}:{mark.line + 1}: not valid YAML: {problem}. Check the indentation, "
            "and put quotes around text that holds `: ` or starts with a symbol."
        ) from None
    except YAMLError as error:
        raise Refused(f"{name}: not valid YAML: {str(error).splitlines()[0]}.") from None
    except AssertionError:  # How the library turns down a version.
        raise Refused(
            f"{name}: its %YAML line names an unknown version. Write %YAML 1.2."
        ) from None
    except RecursionError:
        raise _too_deep(name) from None


def as_yaml(value: Json) -> str:
    """Text that `parse_yaml` reads as the same value, with text of several lines in blocks."""
    from ruamel.yaml import YAML
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

    def quoted(text: str) -> str:
        return text if text.isprintable() else DoubleQuotedScalarString(text)

    def laid_out(it: Json) -> Json:
        if isinstance(it, dict):
            return {quoted(key): laid_out(item) for key, item in it.items()}
        if isinstance(it, list | tuple):
            return list(map(laid_out, it))
        if not isinstance(it, str):
            return it
        is_block = "\n" in it and it[0].strip() and it.replace("\n", "").isprintable()
        return LiteralScalarString(it) if is_block else quoted(it)

    yaml, text = YAML(), io.StringIO()
    yaml.width = sys.maxsize
    yaml.dump(laid_out(value), text)
    return text.getvalue()


def _too_deep(place: str) -> Refused:
    return Refused(f"{place}: nested more than {MAX_DEPTH} levels deep. Flatten it.")


class _Reader:
    def __init__(self, constructor: Any, name: str, text: str, spelling: bool) -> None:
        self._text = text
        self._spelling = spelling
        self.places: dict[KeyPath, str] = {}
        self._constructor = constructor
        self._name = name
        self._values = 0
        self._characters = 0

    def read(self, node: Any, path: KeyPath) -> Json:
        self._values += 1
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values and {MAX_CHARACTERS // 2**20} MiB"
            raise Refused(f"{self._name}: its aliases expand past the limit of {limit}. Use JSONL.")
        if len(path) > MAX_DEPTH:
            raise _too_deep(self._place(node))
        if not node.tag.startswith(_TAG) or "python" in node.tag:
            raise Refused(f"{self._place(node)}: the tag {node.tag} is not supported. Quote it.")
        if node.id == "scalar":
            return self._scalar(node)
        if node.id == "sequence":
            return [self._child(item, item, (*path, i)) for i, item in enumerate(node.value)]
        return self._mapping(node, path)

    def _place(self, node: Any) -> str:
        return f"{self._name}:{node.start_mark.line + 1}"

    def _child(self, key: Any, value: Any, path: KeyPath) -> Json:
        if len(path) <= 6:
            self.places[path] = self._place(key)
        if value.id == "scalar" and not value.style and self._text and path[-1] not in _KEYWORDS:
            self._check_whole(key, value)
        return self.read(value, path)

    def _check_whole(self, key: Any, value: Any) -> None:
        """Refuse bare text that YAML ends at a `#`, where a reader would see no comment."""
        if value.value:
            cut = _TAKEN_FOR_A_COMMENT.match(self._text, value.end_mark.index)
        else:
            cut = _ALL_TAKEN_FOR_A_COMMENT.match(self._text, key.end_mark.index)
        if cut and value.tag.removeprefix(_TAG) in ("str", "null") and value.value != "null":
            line = self._text.count("\n", 0, cut.end()) + 1
            raise Refused(
                f"{self._name}:{line}: YAML would end this text at the `#`. Put quotes around it; "
                "or if that starts a comment, put a space after the `#`."
            )

    def _scalar(self, node: Any) -> Json:
        self._characters += len(node.value)
        kind = node.tag.removeprefix(_TAG)
        if kind not in ("null", "bool", "int", "float") or _PADDED_NUMBER.fullmatch(node.value):
            return well_formed(node.value)
        try:
            value = self._constructor.construct_object(node)
        except (ValueError, KeyError, IndexError):
            return node.value
        if not self._spelling or kind not in ("int", "float"):
            return value
        if isinstance(value, float) and not math.isfinite(value):  # Such as the id 1234e5678.
            return value if node.value.lstrip("+-").startswith(".") else node.value
        return spelt(value, node.value)

    def _mapping(self, node: Any, path: KeyPath) -> dict[str, Json]:
        own: dict[str, Json] = {}
        merged: dict[str, Json] = {}
        for key, value in node.value:
            if key.id != "scalar":
                raise Refused(
                    f"{self._place(key)}: a key must be text. Put quotes around a `{{{{ ... }}}}`."
                )
            if key.tag == f"{_TAG}merge":
                for base in value.value if value.id == "sequence" else [value]:
                    if base.id != "mapping":
                        raise Refused(f"{self._place(key)}: `<<` takes a mapping. Name one.")
                    merged = self.read(base, (*path, "<<")) | merged
            elif (name := well_formed(key.value)) in own:
                raise Refused(f"{self._place(key)}: the key {name!r} appears twice. Remove one.")
            else:
                own[name] = self._child(key, value, (*path, name))
        return merged | own
