"""An assertion's value, as the text, list, pattern, schema or code that it means."""

import ast
import csv
import re
import warnings
from collections.abc import Iterator

from truegate.core.errors import Refused
from truegate.core.jsontext import Json, as_text
from truegate.core.yamltext import parse_yaml
from truegate.importers.promptfoo import javascript, nunjucks
from truegate.importers.promptfoo.scaffold.promptfoo_adapter import as_function
from truegate.importers.promptfoo.source import FILE, Source, Unsupported

_PIECE = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\$|\.|\(\?[A-Za-z]|\{,", re.S)
_ASCII = {r"\d": "0-9", r"\w": "0-9A-Z_a-z"}
# RE2 gives these a meaning. In JavaScript each is a plain letter.
_ONLY_LETTERS = re.compile(r"\\[pPAzZQEaC]")
# Ajv's, which Truegate's validator would pass over.
_UNCHECKED_FORMATS = (
    *("url", "byte", "int32", "int64", "iso-time", "iso-date-time", "json-pointer-uri-fragment"),
)
# Ajv reads draft 7, but as this one does: with more formats, and the keywords beside a `$ref`.
_DRAFT = "https://json-schema.org/draft/2019-09/schema"


def value_of(source: Source, given: Json, variables: dict[str, Json]) -> Json:
    """Text is a template, alone or in a list. What a file or a mapping holds is not."""

    def filled(it: Json) -> Json:
        if not isinstance(it, str):
            return javascript.normalized(it)
        if it.startswith("package:"):
            raise Unsupported(f"the code in {it}")
        return source.loaded(it) if it.startswith(FILE) else nunjucks.render(it, variables)

    if given in (None, ""):
        raise Unsupported("it has no value")
    if isinstance(given, dict):
        return source.loaded(given)
    return list(map(filled, given)) if isinstance(given, list) else filled(given)


def texts(value: Json) -> list[str]:
    if isinstance(value, list):
        return list(map(javascript.text, value))
    parts = next(csv.reader([as_text(value).replace('\\"', '""')], skipinitialspace=True), [])
    return [part.strip() for part in parts if part.strip()]


def pattern(value: Json) -> str:
    return _PIECE.sub(_as_in_javascript, javascript.text(value))


def _as_in_javascript(found: re.Match[str]) -> str:
    """There the shorthands know only ASCII, and `$` takes no newline before it."""
    piece = found[0]
    if piece.startswith("(?") or piece in ("[]", "[^]") or _ONLY_LETTERS.match(piece):
        raise Unsupported(f"`{piece}` would not mean what it does in JavaScript")
    if piece.startswith("["):
        return re.sub(r"\\.", lambda it: _ASCII.get(it[0], it[0]), piece, flags=re.S)
    if members := _ASCII.get(piece.lower()):
        return f"[{'^' * piece.isupper()}{members}]"
    return {"$": r"\z", ".": r"[^\r\n]", "{,": r"\{,"}.get(piece, piece)


def schema(value: Json) -> dict[str, Json]:
    try:
        found = parse_yaml(value, "")[0] if isinstance(value, str) else value
    except Refused:
        raise Unsupported("its schema is neither JSON nor YAML") from None
    if not isinstance(found, dict):
        raise Unsupported("its schema is not a mapping")
    for part in _mappings(found):
        if part.get("nullable") is True or part.get("format") in _UNCHECKED_FORMATS:
            raise Unsupported("its schema has `nullable`, or a `format` that only Ajv checks")
    return found | {"$schema": _DRAFT}


def _mappings(value: Json) -> Iterator[dict[str, Json]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _mappings(item)


def code(template: str, variables: dict[str, Json]) -> str:
    """Inline Python, in which a variable may stand only for a value. It is parsed, and not run."""
    filled = nunjucks.render(template, variables)
    if (outline := _outline(filled)) is None:
        raise Unsupported("its code is not valid Python")
    if filled != template and outline != _outline(re.sub(r"\{\{.*?\}\}", "0", template)):
        raise Unsupported("a variable would become code. Read it from `context['vars']`")
    return filled


def _outline(source: str) -> str | None:
    """The code's tree, with every literal the same."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as of "\d".
            return ast.dump(_Blanking().visit(ast.parse(as_function(source))))
    except (SyntaxError, ValueError, RecursionError):
        return None


class _Blanking(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        try:
            ast.literal_eval(node)
        except (ValueError, TypeError):
            return self.generic_visit(node)
        return ast.Constant(0)
