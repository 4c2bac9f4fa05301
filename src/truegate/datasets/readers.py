"""Records from a file of any supported format, each with the place where it starts."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import PurePath
from typing import TextIO

from truegate.core import jsontext
from truegate.core.errors import Refused, note
from truegate.core.files import File, check_size, open_text, shown
from truegate.core.jsonstream import JsonStream
from truegate.core.jsontext import Json
from truegate.core.settings import Origin
from truegate.core.yamltext import MAX_YAML_BYTES, parse_yaml
from truegate.datasets import tables
from truegate.datasets.dataset import MAX_FILE_BYTES, MAX_RECORD_CHARACTERS, Dataset, over_the_limit
from truegate.datasets.parquet import read_parquet
from truegate.datasets.tables import Problems

Records = Iterator[tuple[str, Json]]

_ENCODING_REMEDY = (
    "Save it as UTF-8, or name its encoding in the suite's `dataset` block: `encoding: cp1252` "
    "reads Excel's CSV from Western Windows."
)


def read_records(path: File, dataset: Dataset, problems: Problems = None) -> Records:
    """With `problems`, a bad line of JSONL or row of a table is noted there and passed over."""
    ending = dataset.format or PurePath(path.name).suffix.lower().removeprefix(".")
    if ending not in _READERS:
        raise Refused(
            f"{shown(path)}: cannot tell its format from its name, which ends in none of "
            f".{', .'.join(_READERS)}.",
            "Rename it, or set `format` in the suite's `dataset` block.",
            code="unknown_format",
        )
    check_size(path, MAX_FILE_BYTES)
    return _READERS[ending](path, dataset, problems)


def _open(path: File, dataset: Dataset) -> AbstractContextManager[TextIO]:
    return open_text(path, dataset.text_encoding, _ENCODING_REMEDY)


def _lines(stream: TextIO, name: str) -> Iterator[str]:
    number = 0
    while line := stream.readline(MAX_RECORD_CHARACTERS + 1):
        number += 1
        if len(line) > MAX_RECORD_CHARACTERS:
            raise over_the_limit(f"{name}:{number}")
        yield line


def _decoded(text: str, name: str, line: int) -> tuple[str, Json]:
    place = f"{name}:{line}"
    try:
        return place, jsontext.decode(text, spelling=True)
    except json.JSONDecodeError as error:
        raise Refused(
            f"{place}: not valid JSON: {error.msg.removesuffix(' at')} at column {error.pos + 1}.",
            "Each line must hold one whole JSON object; name a file with one array .json.",
        ) from None
    except ValueError as error:
        raise Refused(f"{place}: {error}.", "Simplify the record.") from None


def _jsonl(path: File, dataset: Dataset, problems: Problems) -> Records:
    name = shown(path)
    with _open(path, dataset) as stream:
        for number, line in enumerate(_lines(stream, name), 1):
            try:
                if not line.isspace():
                    # Files that were joined keep the byte order mark of each.
                    yield _decoded(line.removeprefix("\ufeff"), name, number)
            except Refused as refusal:
                note(refusal, problems)


def _json(path: File, dataset: Dataset, problems: Problems) -> Records:
    name = shown(path)
    with _open(path, dataset) as stream:
        document = JsonStream(stream, name, MAX_RECORD_CHARACTERS)

        def cases() -> Records:
            for _ in document.items():
                line = document.line
                yield _decoded(document.value(), name, line)

        if found := document.peek() == "[":
            yield from cases()
        elif document.peek() == "{":
            for key in document.keys():  # noqa: SIM118 (not a dict)
                if key == "cases" and document.peek() == "[":
                    found = True
                    yield from cases()
                else:
                    document.value()
            document.end()
        if not found:
            raise Refused(
                f'{name}: expected an array of cases, or {{"cases": [...]}}, and nothing before it.'
            )
        document.end()


def _yaml(path: File, dataset: Dataset, problems: Problems) -> Records:
    check_size(path, MAX_YAML_BYTES, "Use JSONL, which is streamed.")
    with _open(path, dataset) as stream:
        data, origin = parse_yaml(stream.read(), shown(path), spelling=True)
    if isinstance(data, dict) and isinstance(data.get("cases"), list):
        return listed_records(data["cases"], origin, "cases")
    if isinstance(data, list):
        return listed_records(data, origin)
    raise Refused(f"{origin.name}: expected a list of cases, or a `cases:` key that holds one.")


def listed_records(records: list[Json], origin: Origin, *path: str) -> Records:
    """Records that are already in memory, as inline cases are."""
    for index, record in enumerate(records):
        yield origin.places.get((*path, index), f"{origin.name}, case {index + 1}"), record


def _delimited(path: File, dataset: Dataset, problems: Problems, *, tabs: bool = False) -> Records:
    with _open(path, dataset) as stream:
        yield from tables.read_delimited(
            _lines(stream, shown(path)), shown(path), dataset, problems, tabs=tabs
        )


def _workbook(path: File, dataset: Dataset, problems: Problems) -> Records:
    from truegate.datasets.workbooks import read_workbook

    return read_workbook(path, dataset, problems)


_READERS: dict[str, Callable[[File, Dataset, Problems], Records]] = {
    "jsonl": _jsonl,
    "ndjson": _jsonl,
    "json": _json,
    "yaml": _yaml,
    "yml": _yaml,
    "csv": _delimited,
    "tsv": partial(_delimited, tabs=True),
    "xlsx": _workbook,
    "parquet": lambda path, dataset, problems: read_parquet(path, dataset),
}
