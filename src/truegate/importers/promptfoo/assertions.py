"""Assertions as graders. One that has no grader gets a stand-in that no row can pass."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

import re2

from truegate.core.errors import Refused
from truegate.core.jsontext import Json, as_text
from truegate.core.settings import Origin, convert
from truegate.core.yamltext import parse_yaml
from truegate.graders import AnyGrader
from truegate.importers.promptfoo.providers import model_of, read_provider
from truegate.importers.promptfoo.source import Source, Unsupported, listed
from truegate.importers.promptfoo.templates import rendered

UNPORTED = "unported"
_DEFAULT_JUDGE = "openai:gpt-4.1-2025-04-14"
# promptfoo's name for a reason, and each vendor's.
REASONS = {
    "stop": ["stop", "end_turn", "stop_sequence"],
    "length": ["length", "max_tokens"],
    "tool_calls": ["tool_calls", "function_call", "tool_use"],
    "content_filter": ["content_filter", "refusal"],
}
# In a cell, text that does not start with one of promptfoo's types is an answer to equal.
_TYPES = (
    r"i?contains(?:-[a-z]+)?|is-[a-z-]+|equals|regex|starts-with|finish-reason|latency|cost|"
    r"[a-z]+-rubric|grade|javascript|fn|eval|python|ruby|webhook|similar(?::cosine|:dot|:euclidean)?|"
    r"levenshtein|[bg]leu|meteor|rouge-n|perplexity(?:-score)?|classifier|moderation|guardrails|pi|"
    r"factuality|g-eval|model-graded-[a-z]+|(?:answer|conversation)-relevance|context-[a-z]+|"
    r"word-count|tool-call-f1|skill-used|trace-[a-z-]+|trajectory:[a-z-]+"
)
_CELL = re.compile(rf"(not-)?({_TYPES})(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.S)
_PIECE = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\$", re.S)
_ASCII = {r"\d": "0-9", r"\w": "0-9A-Z_a-z"}
_KEYS = ("type", "value", "metric", "weight", "provider")


class Scope(NamedTuple):
    """What an assertion takes from its test."""

    variables: dict[str, Json]
    judge: Json
    transformed: bool


def from_cell(cell: str) -> dict[str, Json]:
    if cell.startswith("file://") and re.search(r"\.(py|[cm]?[jt]s)(:\w+)?$", cell):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    if not (found := _CELL.fullmatch(cell)):
        return {"type": "equals", "value": cell}
    negation, kind, threshold, value = found.groups("")
    kind = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}.get(kind, kind)
    limit = {"threshold": float(threshold)} if threshold else {}
    return {"type": negation + kind, "value": value.strip() or None} | limit


def graders_of(source: Source, place: str, given: Json, scope: Scope) -> Iterator[dict[str, Json]]:
    for entry in listed(given):
        assertion = entry if isinstance(entry, dict) else {"type": as_text(entry)}
        kind = as_text(assertion.get("type"))
        if kind == "assert-set" and not assertion.keys() & {"threshold", "weight"}:
            yield from graders_of(source, place, assertion.get("assert"), scope)
            continue
        try:
            grader = _grader(source, place, assertion, scope)
        except Unsupported as problem:
            source.lose(place, f"the assertion `{kind}`{f': {problem}' * bool(problem.args)}")
            name = f"{UNPORTED}-{kind}"
            grader = {"type": "python", "function": f"{UNPORTED}:check", "name": name}
        yield grader | ({"report_only": True} if assertion.get("weight") == 0 else {})


def _grader(
    source: Source, place: str, assertion: dict[str, Json], scope: Scope
) -> dict[str, Json]:
    kind = as_text(assertion.get("type"))
    if scope.transformed or assertion.get("transform"):
        raise Unsupported("it checks what a `transform` makes of the answer")
    grader = _of_kind(source, place, kind.removeprefix("not-"), assertion, scope)
    if kind.startswith("not-"):
        heeds_case = grader["type"] in ("contains", "equals") and "ignore_case" not in grader
        grader |= {"negate": True} | ({"ignore_case": False} if heeds_case else {})
    if grader["type"] in ("contains", "regex"):  # promptfoo searches JSON as one text.
        grader["output"] = "$"
    grader |= {"name": as_text(assertion.get("metric") or kind)}
    try:
        convert(grader, AnyGrader, Origin(""))
    except Refused as refusal:
        raise Unsupported(refusal.problem.removesuffix(".")) from None
    known = (*_KEYS, "threshold") if grader["type"] == "latency" else _KEYS
    for key in assertion.keys() - known:
        source.lose(place, f"the `{key}` of `{kind}`")
    return grader


def _of_kind(
    source: Source, place: str, kind: str, assertion: dict[str, Json], scope: Scope
) -> dict[str, Json]:
    def value() -> Json:
        if (given := assertion.get("value")) in (None, ""):
            raise Unsupported("it has no value")
        return rendered(source.loaded(given), scope.variables)

    if found := re.fullmatch(r"(i?)contains(?:-(all|any))?", kind):
        sought = (
            {"value": _texts(value()), "match": found[2]}
            if found[2]
            else {"value": as_text(value())}
        )
        return (
            {"type": "contains", "within_words": True}
            | sought
            | ({"ignore_case": True} if found[1] else {})
        )
    match kind:
        case "equals":
            expected = value()
            return {
                "type": "equals",
                "value": expected if isinstance(expected, dict | list) else as_text(expected),
            }
        case "regex":
            return {"type": "regex", "value": _PIECE.sub(_as_in_javascript, as_text(value()))}
        case "starts-with":
            return {"type": "regex", "value": "^" + re2.escape(as_text(value()))}
        case "is-json":
            return {
                "type": "json_schema",
                "value": _schema(value()) if assertion.get("value") else {},
            }
        case "finish-reason":
            reasons = REASONS.get(reason := as_text(value()).lower(), [reason])
            return {"type": "transport", "terminal_reasons": reasons, "allow_empty": True}
        case "latency":
            return {"type": "latency", "max_ms": assertion.get("threshold")}
        case "llm-rubric":
            model = _judge(source, place, assertion.get("provider") or scope.judge)
            return {
                "type": "judge",
                "rubric": as_text(value()),
                "use_golden": False,
                "model": model,
            }
    raise Unsupported


def _as_in_javascript(found: re.Match[str]) -> str:
    """There the shorthands know only ASCII, and `$` takes no newline before it."""
    piece = found[0]
    if piece.startswith("["):
        return re.sub(r"\\.", lambda it: _ASCII.get(it[0], it[0]), piece, flags=re.S)
    if members := _ASCII.get(piece.lower()):
        return f"[{'^' * piece.isupper()}{members}]"
    return r"\z" if piece == "$" else piece


def _texts(value: Json) -> list[str]:
    if isinstance(value, list):
        return list(map(as_text, value))
    parts = next(csv.reader([as_text(value)], skipinitialspace=True), [])
    return [part.strip() for part in parts if part.strip()]


def _schema(value: Json) -> Json:
    try:
        return parse_yaml(value, "")[0] if isinstance(value, str) else value
    except Refused:
        raise Unsupported("its schema is neither JSON nor YAML") from None


def _judge(source: Source, place: str, given: Json) -> dict[str, Json]:
    if not given:
        source.note(f"No grading provider is named, so `llm-rubric` asks {_DEFAULT_JUDGE}.")
    if isinstance(given, dict) and "text" in given:
        given = given["text"]
    return model_of(source, read_provider(source, source.loaded(given or _DEFAULT_JUDGE), place))
