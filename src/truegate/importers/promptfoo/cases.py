"""Tests as cases: with the default test, scenarios, and each combination of listed variables."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

from truegate.core.errors import Refused
from truegate.core.files import open_text, shown
from truegate.core.jsontext import MAX_DEPTH, Json, as_text
from truegate.datasets.dataset import Dataset
from truegate.datasets.readers import read_records
from truegate.datasets.tables import read_headed
from truegate.importers.promptfoo.assertions import REASONS, UNPORTED, Scope, from_cell, graders_of
from truegate.importers.promptfoo.source import FILE, Source, Unsupported, listed, mapping
from truegate.importers.promptfoo.templates import rendered

MAX_CASES = 100_000
Test = dict[str, Json]

_KEYS = ("description", "vars", "assert", "metadata", "options")
_OPTIONS = ("provider", "transform", "postprocess", "disableVarExpansion", "disableDefaultAsserts")
_ANSWERED = {"type": "regex", "value": r"\S", "name": "answered"}
_ANSWERED_OR_CALLED = {
    "type": "transport",
    "terminal_reasons": [*REASONS["stop"], *REASONS["tool_calls"]],
    "allow_empty": True,
    "name": "answered",
}
_BINARY = re.compile(r"\.(pdf|png|jpe?g|gif|webp|bmp|svg|mp[34]|wav|webm|ogg)$", re.I)


def read_cases(source: Source, variables: set[str]) -> list[dict[str, Json]]:
    """`variables` are those that the prompts use."""
    cases: list[dict[str, Json]] = []
    ids: Counter[str] = Counter()
    for place, test in _tests(source):
        try:
            for values in _combinations(source, test, MAX_CASES - len(cases)):
                name = as_text(test.get("description") or len(cases) + 1).strip()
                ids[name] += 1
                case_id = name if ids[name] == 1 else f"{name} #{ids[name]}"
                cases.append({"id": case_id} | _case(source, place, test, values, variables))
        except Unsupported as problem:
            source.lose(place, f"a whole test, for {problem}")
    return cases


def _tests(source: Source) -> Iterator[tuple[str, Test]]:
    config = source.config
    default = _merged(source, list(_entries(source, config.get("defaultTest"), "defaultTest")))
    if not (config.get("tests") or config.get("scenarios")):
        yield "defaultTest", default
    for place, test in _entries(source, config.get("tests"), "tests"):
        yield place, _merged(source, [("", default), (place, test)])
    for place, scenario in _entries(source, config.get("scenarios"), "scenarios"):
        source.lose_others(place, scenario, ("description", "config", "tests"))
        settings = list(_entries(source, scenario.get("config"), f"{place}.config")) or [("", {})]
        tests = list(_entries(source, scenario.get("tests"), f"{place}.tests")) or [(place, {})]
        for layers in product(settings, tests):
            yield layers[1][0], _merged(source, [("", default), *layers])


def _entries(
    source: Source, given: Json, key: str, depth: int = MAX_DEPTH
) -> Iterator[tuple[str, Test]]:
    for index, entry in enumerate(listed(given)):
        place = f"{key}.{index}" if isinstance(given, list) else key
        try:
            if isinstance(entry, str) and depth:
                for path in source.paths(entry):
                    yield from _in_file(source, path, depth - 1)
            elif "path" in (test := mapping(entry, "a test")):
                raise Unsupported(f"the tests that {as_text(test['path'])} makes")
            else:
                yield place, test
        except Unsupported as problem:
            source.lose(place, problem)


def _in_file(source: Source, path: Path, depth: int) -> Iterator[tuple[str, Test]]:
    match path.suffix.lower():
        case ".csv" | ".tsv":
            with open_text(path) as stream:
                for place, cells in read_headed(stream, shown(path)):
                    yield place, _from_cells(cells)
        case ".jsonl":
            for place, record in read_records(path, Dataset(path=path.name)):
                yield place, mapping(record, "a test")
        case ".yaml" | ".yml" | ".json":
            yield from _entries(source, source.data(path), shown(path), depth)
        case _:
            raise Unsupported(f"the tests in {path.name}")


def _from_cells(cells: dict[str, str]) -> Test:
    test: Test = {"vars": {}, "assert": [], "metadata": {}}
    for column, cell in cells.items():
        if not column.startswith("__"):
            test["vars"][column] = cell
        elif not cell.strip():
            continue
        elif column.startswith("__expected"):
            test["assert"].append(from_cell(cell.strip()) | {"metric": cells.get("__metric")})
        elif column.startswith("__metadata:"):
            name = column.removeprefix("__metadata:")
            parts = [it.strip().replace("\\,", ",") for it in re.split(r"(?<!\\),", cell)]
            test["metadata"][name.removesuffix("[]")] = parts if name.endswith("[]") else cell
        elif column != "__metric":
            test["description" if column == "__description" else column] = cell
    return test


def _merged(source: Source, layers: list[tuple[str, Test]]) -> Test:
    """Later ones add to earlier ones. A layer with no place has been looked at."""
    merged: Test = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    for place, test in layers:
        try:
            options = mapping(test.get("options"), "`options`")
            if place:
                source.lose_others(place, test, _KEYS)
                source.lose_others(place, options, _OPTIONS)
            inherited = [] if options.get("disableDefaultAsserts") else merged["assert"]
            merged["assert"] = inherited + listed(test.get("assert"))
            merged["description"] = test.get("description") or merged.get("description")
            merged["options"] |= options
            merged["metadata"] |= mapping(test.get("metadata"), "`metadata`")
            for given in listed(test.get("vars")):
                for found in (
                    map(source.data, source.paths(given)) if isinstance(given, str) else [given]
                ):
                    merged["vars"] |= mapping(found, "`vars`")
        except Unsupported as problem:
            source.lose(place, problem)
    return merged


def _combinations(source: Source, test: Test, room: int) -> Iterator[dict[str, Json]]:
    def choices(value: Json) -> list[Json]:
        expands = isinstance(value, list) and value and isinstance(value[0], str)
        given = value if expands and not test["options"].get("disableVarExpansion") else [value]
        return [found for it in given for found in _values(source, it)]

    lists = {name: choices(value) for name, value in test["vars"].items()}
    if math.prod(map(len, lists.values())) > room:
        raise Refused(f"The tests expand to more than {MAX_CASES:,} cases. Import them in parts.")
    return (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))


def _values(source: Source, value: Json) -> list[Json]:
    if not (isinstance(value, str) and value.startswith(FILE)):
        return ["" if value is None else value]
    if _BINARY.search(value):
        raise Unsupported(f"the file {value.removeprefix(FILE)}, which is not text")
    return [as_text(source.data(path)) for path in source.paths(value)]


def _case(
    source: Source, place: str, test: Test, values: dict[str, Json], variables: set[str]
) -> dict[str, Json]:
    for name, value in values.items():
        with suppress(Unsupported):  # One variable may name another. Other braces are text.
            values[name] = rendered(value, values) if isinstance(value, str) else value
    for name in sorted(variables - values.keys()):
        source.note(f"Some tests have no `{name}`, so it is empty text there.")
        values[name] = ""
    options, names = test["options"], Counter[str]()
    transformed = bool(options.get("transform") or options.get("postprocess"))
    graders = list(
        graders_of(
            source, place, test["assert"], Scope(values, options.get("provider"), transformed)
        )
    )
    if all(grader.get("report_only") for grader in graders):
        source.note("A test that no assertion decides passes if it is answered.")
        graders.append(_ANSWERED_OR_CALLED if source.has_tools else _ANSWERED)
    unported = any(grader.get("function") == f"{UNPORTED}:check" for grader in graders)
    for index, grader in enumerate(graders):
        names[name := grader["name"]] += 1
        graders[index] = grader | {"name": name if names[name] == 1 else f"{name} #{names[name]}"}
    tags = dict(test["metadata"])
    case = {"category": as_text(tags.pop("category", "")), "tags": _tags(tags), "graders": graders}
    case |= {"promptfoo_assert": test["assert"]} if unported else {}
    return {"input": values} | {key: value for key, value in case.items() if value}


def _tags(metadata: dict[str, Json]) -> dict[str, str]:
    """Each item of a list is a tag of its own, so that --tag can select by it."""
    tags: dict[str, str] = {}
    for key, value in metadata.items():
        if isinstance(value, list):
            tags |= {f"{key}.{as_text(item)}": "true" for item in value}
        elif value is not None:
            tags[key] = as_text(value)
    return tags
