"""The answer is JSON that fits a JSON Schema."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from truegate.core import jsontext
from truegate.core.jsontext import Json, as_text
from truegate.core.records import Outcome, Score
from truegate.core.spelling import unspelt
from truegate.core.text import excerpt
from truegate.graders.reference import PASS, ReferenceGrader

# Each draft as `$schema` names it, its validator, and the keywords that it does not have yet.
_SINCE_2020 = {"prefixItems", "$dynamicRef"}
_SINCE_2019 = _SINCE_2020 | {"dependentRequired", "dependentSchemas", "minContains", "maxContains"}
_SINCE_2019 |= {"unevaluatedItems", "unevaluatedProperties", "$recursiveRef"}
_SINCE_7 = _SINCE_2019 | {"if", "then", "else"}
_DRAFTS = {
    "draft/2020-12": ("Draft202012Validator", set[str]()),
    "draft/2019-09": ("Draft201909Validator", _SINCE_2020),
    "draft-07": ("Draft7Validator", _SINCE_2019),
    "draft-06": ("Draft6Validator", _SINCE_7),
    "draft-04": ("Draft4Validator", _SINCE_7 | {"const", "contains", "propertyNames"}),
}
_HOLD_SCHEMAS_BY_NAME = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
_HOLD_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "propertyNames"),
    *("additionalProperties", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "not"),
    *("if", "then", "else"),
}
_CHECKS = {
    *(*_HOLD_SCHEMAS, *_HOLD_SCHEMAS_BY_NAME, *_SINCE_2019, "$ref", "type", "enum", "const"),
    *("required", "format", "pattern", "multipleOf", "uniqueItems", "minimum", "maximum"),
    *("exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems", "maxItems"),
    *("minProperties", "maxProperties"),
}
_DEFINITIONS = {"$defs", "definitions"}
_NOTES = {"default", "example", "examples", "discriminator", "contentSchema", "propertyOrdering"}
_FORMATS = (
    *("date", "time", "date-time", "duration", "email", "idn-email", "hostname", "idn-hostname"),
    *("ipv4", "ipv6", "uri", "uri-reference", "iri", "iri-reference", "uuid", "uri-template"),
    *("json-pointer", "relative-json-pointer", "regex"),
)
_PATTERN_BYTES = 2**27


class JsonSchema(ReferenceGrader, tag="json_schema", frozen=True, kw_only=True):
    """The schema is `value` (or `schema`, the same thing), or else the case's."""

    schema: Json = None

    def __post_init__(self) -> None:
        if self.schema is not None:
            from msgspec.structs import force_setattr

            if self.value not in (None, self.schema):
                raise ValueError("`schema` and `value` mean the same. Keep one.")
            force_setattr(self, "value", self.schema)
        super().__post_init__()

    def reference(self, value: Json) -> Any:
        return _validator(value.encode() if isinstance(value, str) else jsontext.encode(value))

    def compare(self, outcome: Outcome, reference: Any) -> Score:
        answer = outcome.output
        # A text that `output` picked from JSON is a value already.
        if isinstance(answer, str) and (not self.output or answer.lstrip()[:1] in ("{", "[")):
            try:
                answer = jsontext.decode(answer, strict=True)
            except ValueError as error:
                return Score("fail", reason=f"not JSON: {error}")
        if (problem := next(reference.iter_errors(unspelt(answer)), None)) is None:
            return PASS
        return Score("fail", reason=f"at {_place(problem)}: {excerpt(problem.message, 200)}")


def _place(error: Any) -> str:
    steps = (f"[{it}]" if isinstance(it, int) else f".{it}" for it in error.instance_path)
    return "$" + "".join(steps)


@lru_cache(maxsize=256)
def _validator(encoded: bytes) -> Any:
    import jsonschema_rs

    try:
        schema = jsontext.decode(encoded)
    except ValueError:
        schema = None
    if not isinstance(schema, dict):
        raise ValueError("the schema must be a mapping, such as {type: object}.")
    validator, later_keywords = _DRAFTS[_draft(schema.pop("$schema", None))]
    for part in _parts(schema):
        _check_keywords(part, later_keywords)
    if schema and not schema.keys() & _CHECKS:
        raise ValueError("the schema has no keyword that checks anything. Add `type`, for one.")
    # Patterns run in linear time, and a reference to a file or an address is never followed.
    patterns = jsonschema_rs.RegexOptions(size_limit=_PATTERN_BYTES)
    try:
        return getattr(jsonschema_rs, validator)(
            schema, validate_formats=True, pattern_options=patterns, offline=True
        )
    except ValueError as error:
        problem = excerpt(getattr(error, "message", str(error)), 200)
        hint = " A pattern has no look-around and no back-references." * ('"regex"' in problem)
        raise ValueError(f"not a JSON Schema: {problem}. Correct it.{hint}") from None


def _draft(named: Json) -> str:
    address = r"https?://json-schema\.org/(?:(.+)/)?schema#?"
    found = re.fullmatch(address, as_text(named or "https://json-schema.org/schema"))
    if found and (draft := found[1] or "draft/2020-12") in _DRAFTS:
        return draft
    raise ValueError(
        f"`$schema` is {excerpt(as_text(named))!r}. Name one of {', '.join(_DRAFTS)} at "
        "json-schema.org, or remove it."
    )


def _parts(schema: Json) -> Iterator[dict[str, Json]]:
    """The schema, and each one inside it."""
    if isinstance(schema, list):
        for item in schema:
            yield from _parts(item)
    elif isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            if key in _HOLD_SCHEMAS_BY_NAME | _DEFINITIONS and isinstance(value, dict):
                yield from _parts(list(value.values()))
            elif key in _HOLD_SCHEMAS:
                yield from _parts(value)


def _check_keywords(schema: dict[str, Json], later_keywords: set[str]) -> None:
    """A validator passes over what it does not know, so a slip would be a check never made."""
    if isinstance(target := schema.get("$ref"), str) and not target.startswith("#"):
        raise ValueError(f"the $ref {target!r} is outside the schema. Copy it into $defs.")
    for key in sorted(schema.keys() & later_keywords):
        raise ValueError(f"the schema's draft has no `{key}`. Name a later one in `$schema`.")
    for key in sorted(schema.keys() - _CHECKS - _DEFINITIONS - _NOTES):
        if key.startswith("x-"):
            continue
        if near := get_close_matches(key, _CHECKS, n=1, cutoff=0.75):
            raise ValueError(
                f"the schema has the unknown keyword {key!r}. Did you mean {near[0]!r}?"
            )
        if isinstance(schema[key], dict) and "type" in schema[key]:
            raise ValueError(f"{key!r} is no keyword of a schema. Put it under `properties`.")
    named = as_text(schema.get("format", "date"))
    if named not in _FORMATS and (near := get_close_matches(named, _FORMATS, n=1, cutoff=0.65)):
        raise ValueError(f"the schema has the unknown format {named!r}. Did you mean {near[0]!r}?")
