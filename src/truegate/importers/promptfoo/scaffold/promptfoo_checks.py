"""Graders for the promptfoo assertions that Truegate does not have built in.

`truegate import promptfoo` wrote this file, and it is yours to change.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import jsonschema_rs
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from truegate import Case, Outcome, Score


def _no_number(word: str) -> None:
    raise ValueError(f"{word} is no number")


_STRICT = json.JSONDecoder(parse_constant=_no_number)
_BRACE = re.compile(r"[{}]")
_COMMENT = re.compile(r"""("(?:\\.|[^"\\])*"|'[^'\n]*'|://)|//""")


def cost(case: Case, outcome: Outcome, max_usd: float) -> Score:
    if outcome.cost_usd is None:
        return Score("indeterminate", reason="its cost is unknown. Give the target a `price`")
    return _score(
        outcome.cost_usd <= max_usd, f"it cost ${outcome.cost_usd:g}, against ${max_usd:g}"
    )


def is_json(case: Case, outcome: Outcome, schema: Any = None) -> Score:
    """A text must itself spell JSON, even if it was picked out of JSON."""
    try:
        value = _STRICT.decode(_text(outcome))
    except ValueError as error:
        return _score(False, f"not JSON: {error}")
    return _score(_fits(value, schema), "it is JSON" + ", held to the schema" * bool(schema))


def contains_json(case: Case, outcome: Outcome, schema: Any = None) -> Score:
    """The answer holds an object, which fits the schema if there is one. A list is not enough."""
    found = any(_fits(it, schema) for it in _objects(_text(outcome)))
    return _score(
        found, f"it holds {'a' if found else 'no'} JSON object" + " that fits" * bool(schema)
    )


def levenshtein(case: Case, outcome: Outcome, value: str, most: float) -> Score:
    row = list(range(len(wanted := _units(value)) + 1))
    for count, unit in enumerate(_units(_text(outcome)), 1):
        above, row = row, [count]
        for at, other in enumerate(wanted):
            row.append(min(row[at] + 1, above[at + 1] + 1, above[at] + (unit != other)))
    return _score(row[-1] <= most, f"the edit distance is {row[-1]}, against {most:g}")


def word_count(case: Case, outcome: Outcome, least: float = 0, most: float | None = None) -> Score:
    """A word is whatever stands between spaces."""
    count = len(_text(outcome).split())
    return _score(count >= least and (most is None or count <= most), f"it has {count} words")


def _objects(text: str) -> Iterator[Any]:
    """As lenient as promptfoo: what YAML reads as a mapping counts, even with a brace left open."""
    text = text.removesuffix("{")
    start = text.find("{")
    while start >= 0:
        try:
            found, end = _STRICT.raw_decode(text, start)
        except ValueError:
            found, end = _loose_object(text, start)
        if found is not None:
            yield found
        start = text.find("{", end)


def _loose_object(text: str, start: int) -> tuple[Any, int]:
    depth, end = 0, len(text)
    for brace in _BRACE.finditer(text, start):
        if not (depth := depth + (1 if brace[0] == "{" else -1)):
            end = brace.end()
            break
    yaml = YAML(typ="safe", pure=True)
    yaml.allow_duplicate_keys = True
    source = _COMMENT.sub(lambda it: it[1] or " #", text[start:end]) + "}" * depth
    try:
        return json.loads(json.dumps(yaml.load(source), default=str)), end
    except (YAMLError, TypeError, ValueError):
        return None, start + 1


def _fits(value: Any, schema: Any) -> bool:
    return not schema or jsonschema_rs.is_valid(schema, value, validate_formats=True)


def _text(outcome: Outcome) -> str:
    if isinstance(outcome.output, str):
        return outcome.output
    return json.dumps(outcome.output, ensure_ascii=False, separators=(",", ":"))


def _units(text: str) -> memoryview:
    """JavaScript counts in UTF-16, where an emoji is two."""
    return memoryview(text.encode("utf-16-le", "surrogatepass")).cast("H")


def _score(passed: bool, reason: str) -> Score:
    return Score("pass" if passed else "fail", float(passed), reason)
