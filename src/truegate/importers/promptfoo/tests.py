"""A configuration's tests: with the default test, scenarios, and each combination of variables."""

import math
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from truegate.core.errors import Refused
from truegate.core.files import open_text, shown
from truegate.core.jsontext import MAX_DEPTH, Json, as_text, leaves
from truegate.core.spelling import unspelt
from truegate.datasets.dataset import Dataset
from truegate.datasets.readers import read_records
from truegate.datasets.tables import read_headed
from truegate.importers.promptfoo import javascript
from truegate.importers.promptfoo.source import FILE, Source, Unsupported, listed, mapping
from truegate.importers.promptfoo.tables import from_cells

MAX_CASES = 100_000
Entry = dict[str, Json]

_KEYS = ("description", "vars", "assert", "metadata", "options")
_OPTIONS = (
    *("provider", "transform", "postprocess", "prefix", "suffix"),
    *("disableVarExpansion", "disableDefaultAsserts"),
)
_BINARY = re.compile(
    r"\.(pdf|png|jpe?g|gif|webp|bmp|svg|tiff?|ico|avif|hei[cf]|mp[34]|m4[av]|wav|webm|og[gv]|mov|"
    r"avi|wmv|mkv|mpe?g|flv|3gpp?|aac|flac|wma|aiff?|opus)$",
    re.I,
)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
READS_THE_ENVIRONMENT = re.compile(r"\{[{%][^{}]*(?<![\w.])env\s*[.\[]")


class Test(NamedTuple):
    """A test with one value for each variable. `input` is its case's, and starts as those."""

    place: str
    description: str
    variables: dict[str, Json]
    assertions: list[Json]
    options: dict[str, Json]
    metadata: dict[str, Json]
    input: dict[str, Json]


def read_tests(source: Source) -> list[Test]:
    tests: list[Test] = []
    for place, entry in _merged_entries(source):
        try:
            description = as_text(entry["description"] or "").strip()
            rest = entry["assert"], entry["options"], entry["metadata"]
            for values in _combinations(source, entry, MAX_CASES - len(tests)):
                tests.append(Test(place, description, values, *rest, dict(values)))
        except Unsupported as problem:
            source.lose(place, f"a whole test, for {problem}")
    return tests


def _merged_entries(source: Source) -> Iterator[tuple[str, Entry]]:
    config = source.config
    default = _merged(source, list(_entries(source, config.get("defaultTest"), "defaultTest")))
    default["description"] = None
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
    source: Source, given: Json, key: str, folder: Path | None = None, depth: int = MAX_DEPTH
) -> Iterator[tuple[str, Entry]]:
    """`folder` is that of the file which holds them, if it is not the configuration."""
    for index, entry in enumerate(listed(given)):
        place = f"{key}.{index}" if isinstance(given, list) else key
        try:
            if isinstance(entry, str) and depth:
                for path in source.paths(entry, folder):
                    yield from _in_file(source, path, depth - 1)
            elif "path" in (test := mapping(entry, "a test")):
                raise Unsupported(f"the tests that {as_text(test['path'])} makes")
            else:
                yield place, _with_variables(source, test, folder)
        except Unsupported as problem:
            source.lose(place, problem)


def _with_variables(source: Source, test: Entry, folder: Path | None) -> Entry:
    """The test, with the variables of the files that its `vars` names."""
    variables: dict[str, Json] = {}
    for given in listed(test.get("vars")):
        files = source.paths(given, folder) if isinstance(given, str) else None
        for found in map(source.data, files) if files else [given]:
            variables |= mapping(found, "`vars`")
    return test | {"vars": variables}


def _in_file(source: Source, path: Path, depth: int) -> Iterator[tuple[str, Entry]]:
    match path.suffix.lower():
        case ".csv" | ".tsv":
            with open_text(path) as stream:
                if re.search("[,;] ", stream.readline()):
                    source.note(f"In {path.name}, a cell loses the spaces that it starts with.")
            with open_text(path) as stream:
                for place, cells in read_headed(stream, shown(path)):
                    yield place, from_cells(cells)
        case ".jsonl":
            for place, record in read_records(path, Dataset(path=path.name)):
                yield from _entries(source, unspelt(record), place, path.parent, depth)
        case ".yaml" | ".yml" | ".json":
            yield from _entries(source, source.data(path), shown(path), path.parent, depth)
        case _:
            raise Unsupported(f"the tests in {path.name}")


def _merged(source: Source, layers: list[tuple[str, Entry]]) -> Entry:
    """Later ones add to earlier ones. A layer with no place has been looked at."""
    merged: Entry = {"description": None, "vars": {}, "assert": [], "metadata": {}, "options": {}}
    for place, test in layers:
        try:
            options = mapping(test.get("options"), "`options`")
            if place:
                source.lose_others(place, test, _KEYS)
                source.lose_others(place, options, _OPTIONS)
            inherited = [] if options.get("disableDefaultAsserts") else merged["assert"]
            merged["assert"] = inherited + listed(test.get("assert"))
            merged["description"] = test.get("description") or merged["description"]
            merged["vars"] |= test.get("vars", {})
            merged["options"] |= options
            merged["metadata"] |= mapping(test.get("metadata"), "`metadata`")
        except Unsupported as problem:
            source.lose(place, problem)
    return merged


def _combinations(source: Source, test: Entry, room: int) -> Iterator[dict[str, Json]]:
    def choices(value: Json) -> list[Json]:
        expands = isinstance(value, list) and value and isinstance(value[0], str)
        given = value if expands and not test["options"].get("disableVarExpansion") else [value]
        return [found for it in given for found in _values(source, it)]

    lists = {name: choices(value) for name, value in test["vars"].items()}
    if math.prod(map(len, lists.values())) > room:
        raise Refused(f"The tests expand to more than {MAX_CASES:,} cases. Import them in parts.")
    return (_resolved(dict(zip(lists, it, strict=True))) for it in product(*lists.values()))


def _values(source: Source, value: Json) -> list[Json]:
    if any(READS_THE_ENVIRONMENT.search(it) for it in leaves(value) if isinstance(it, str)):
        raise Unsupported("a variable that reads the environment")
    if not isinstance(value, str):
        return [javascript.normalized(value)]
    if re.fullmatch(r"0\d+|\d{4}-\d\d-\d\d", value):
        source.note("A variable such as 007 or 2024-01-31 stays text, even without quotes in YAML.")
    if value.startswith("package:"):
        raise Unsupported(f"a variable that the code in {value} makes")
    if not value.startswith(FILE):
        return [value.removesuffix("\n")]
    return [_held_in(source, path) for path in source.paths(value)]


def _held_in(source: Source, path: Path) -> str:
    if _BINARY.search(path.name):
        raise Unsupported(f"the file {path.name}, which is not text")
    if path.suffix.lower() in (".yaml", ".yml"):
        return javascript.stringify(source.data(path))
    return source.text(path).strip()


def _resolved(values: dict[str, Json]) -> dict[str, Json]:
    """One variable may name another. promptfoo fills in the first such name, five times over."""
    for _ in range(5):
        for name, value in values.items():
            found = _VARIABLE.search(value) if isinstance(value, str) else None
            if found and found[1] in values:
                values[name] = value.replace(found[0], javascript.text(values[found[1]]), 1)
    return values
