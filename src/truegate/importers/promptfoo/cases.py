"""Tests as cases, each with its id, its tags and its graders."""

from collections import Counter
from collections.abc import Sequence

from truegate.core.jsontext import Json, as_text
from truegate.importers.promptfoo.assertions import REASONS, UNPORTED, Grader, Grading
from truegate.importers.promptfoo.source import Source
from truegate.importers.promptfoo.targets import ADAPTER
from truegate.importers.promptfoo.tests import Test

_ANSWERED = {"type": "regex", "value": r"\S", "output": "$", "name": "answered"}
_ANSWERED_OR_CALLED = {
    "type": "transport",
    "terminal_reasons": [*REASONS["stop"], *REASONS["tool_calls"]],
    "allow_empty": True,
    "name": "answered",
}


def cases_of(source: Source, tests: Sequence[Test], grading: Grading) -> list[dict[str, Json]]:
    cases: list[dict[str, Json]] = []
    ids: Counter[str] = Counter()
    for test in tests:
        graders = list(grading.graders(test, test.assertions))
        if all(grader.get("report_only") for grader in graders):
            source.note("A test that no assertion decides passes if it is answered.")
            graders.append(_ANSWERED_OR_CALLED if grading.has_tools else _ANSWERED)
        case_id = _numbered(test.description or str(len(cases) + 1), ids)
        cases.append({"id": case_id, "input": test.input} | _details(test, graders))
    return cases


def _details(test: Test, graders: list[Grader]) -> dict[str, Json]:
    names, tags = Counter[str](), dict(test.metadata)
    functions = {grader.get("function") for grader in graders}
    details = {
        "category": as_text(tags.pop("category", "")),
        "tags": _tags(tags),
        "graders": [it | {"name": _numbered(it["name"], names)} for it in graders],
        "promptfoo_assert": UNPORTED in functions and test.assertions,
        "promptfoo_metadata": f"{ADAPTER}:assertion" in functions and test.metadata,
    }
    return {key: value for key, value in details.items() if value}


def _numbered(name: str, seen: Counter[str]) -> str:
    seen[name] += 1
    return name if seen[name] == 1 else f"{name} #{seen[name]}"


def _tags(metadata: dict[str, Json]) -> dict[str, str]:
    """Each item of a list is a tag of its own, so that --tag can select by it."""
    tags: dict[str, str] = {}
    for key, value in metadata.items():
        if isinstance(value, list):
            tags |= {f"{key}.{as_text(item)}": "true" for item in value}
        elif value is not None:
            tags[key] = as_text(value)
    return tags
