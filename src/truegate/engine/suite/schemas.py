"""JSON Schemas of the files that users write, made from the records that read them."""

from typing import get_args

import msgspec

from truegate.core.jsontext import Json
from truegate.engine.suite.loading import SuiteSettings
from truegate.engine.suite.release_file import Command, Lane, ReleaseKeys
from truegate.graders import AnyGrader
from truegate.policy.policy import Policy

_TEXT, _NOTHING = {"type": "string"}, {"type": "null"}


def schema_of(kind: str) -> dict[str, Json]:
    """An editor's first check. Truegate itself checks more, such as how settings fit together."""
    schema = {"suite": _suite, "policy": _policy, "release": _release}[kind]()
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, **schema, "title": f"Truegate {kind}"}


def kind_of(data: Json) -> str | None:
    keys = data.keys() if isinstance(data, dict) else set()
    if "id" in keys and keys & {"rules", "detectors"}:
        return "policy"
    return "suite" if "target" in keys else "release" if "lanes" in keys else None


def _generated(top: type, *others: type) -> dict[str, Json]:
    _, records = msgspec.json.schema_components([top, *others])
    for record in records.values():
        record["additionalProperties"] = False
        if (tag := record.get("properties", {}).get("type", {})).get("enum"):
            record["title"] = tag["enum"][0]
    return {**records.pop(top.__name__), "$defs": records}


def _or(schema: dict[str, Json], key: str, *short_forms: Json) -> None:
    schema[key] = {"anyOf": [schema[key], *short_forms]}


def _suite() -> dict[str, Json]:
    schema = _generated(SuiteSettings)
    keys, schema["required"] = schema["properties"], ["target"]
    tags = [grader.__struct_config__.tag for grader in get_args(AnyGrader)]
    _or(keys["graders"], "items", {"enum": tags})
    _or(keys, "dataset", _TEXT, {"type": "array", "items": _TEXT, "minItems": 1})
    _or(keys, "sample", {"type": "integer", "minimum": 1})
    for key in ("gate", "graders", "matrix"):
        _or(keys, key, _NOTHING)
    # A matrix may give a target the settings that it lacks.
    whole, named = keys["target"], {"required": ["provider"]}
    keys["target"] = {"type": "object", "anyOf": [{"required": ["type"]}, named]}
    # A provider gives the type.
    whole = {"anyOf": [whole, schema["$defs"]["OpenAI"] | {"required": ["provider", "model"]}]}
    return schema | {"if": {"required": ["matrix"]}, "else": {"properties": {"target": whole}}}


def _policy() -> dict[str, Json]:
    schema = _generated(Policy)
    for key in ("rules", "detectors"):
        _or(schema["properties"], key, _NOTHING)
    return schema


def _release() -> dict[str, Json]:
    schema = _generated(ReleaseKeys, Lane, Command)

    def each(record: type, short_form: Json) -> dict[str, Json]:
        either = {"anyOf": [{"$ref": f"#/$defs/{record.__name__}"}, short_form]}
        return {"type": ["object", "null"], "additionalProperties": either}

    argv = {"type": "array", "items": _TEXT, "minItems": 1}
    schema["properties"] |= {"lanes": each(Lane, _TEXT), "checks": each(Command, argv)}
    return schema
