"""Records from a file of any supported format, each with the place where it starts."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import PurePath
from typing import TextIO

from truegate.core import jsontext
from truegate.core.errors import Refused, missing_extra
from truegate.core.files import File, check_size, open_bytes, open_text, shown
from truegate.core.jsonstream import JsonStream
from truegate.core.jsontext import Json
from truegate.core.settings import Origin
from truegate.core.yamltext import MAX_YAML_BYTES, parse_yaml
from truegate.datasets import tables
from truegate.datasets.dataset import MAX_FILE_BYTES, MAX_RECORD_CHARACTERS, Dataset

Records = Iterator[tuple[str, Json]]

_ENCODING_REMEDY = (
    ", or name its encoding in the suite's `dataset` block: `encoding: cp1252` reads Excel's CSV "
    "from Western Windows, and `encoding: utf-16` reads Unicode text from Excel or PowerShell"
)


def read_records(path: File, dataset: Dataset) -> Records:
    ending = dataset.format or PurePath(path.name).suffix.lower().removeprefix(".")
    if ending not in _READERS:
        raise Refused(
            f"{shown(path)}: cannot tell its format from its name. End it in one of "
            f".{', .'.join(_READERS)}, or set `format` in the suite's `dataset` block."
        )
    check_size(path, MAX_FILE_BYTES)
    return _READERS[ending](path, dataset)


def _open(path: File, dataset: Dataset) -> AbstractContextManager[TextIO]:
    return open_text(path, dataset.text_encoding, _ENCODING_REMEDY)


def _lines(stream: TextIO, name: str) -> Iterator[str]:
    number = 0
    while line := stream.readline(MAX_RECORD_CHARACTERS + 1):
        number += 1
        if len(line) > MAX_RECORD_CHARACTERS:
            raise Refused(
                f"{name}:{number}: the line is over the limit of "
                f"{MAX_RECORD_CHARACTERS // 2**20} MiB for one record. Shorten it."
            )
        yield line


def _decoded(text: str, place: str) -> Json:
    try:
        return jsontext.decode(text)
    except json.JSONDecodeError as error:
        raise Refused(
            f"{place}: not valid JSON: {error.msg.removesuffix(' at')} at column {error.pos + 1}. "
            "Each line must hold one whole JSON object; name a file with one array .json."
        ) from None
    except ValueError as error:
        raise Refused(f"{place}: {error}. Simplify the record.") from None


def _jsonl(path: File, dataset: Dataset) -> Records:
    name = shown(path)
    with _open(path, dataset) as stream:
        for number, line in enumerate(_lines(stream, name), 1):
            if not line.isspace():
                place = f"{name}:{number}"
                # Files that were joined keep the byte order mark of each.
                yield place, _decoded(line.removeprefix("\ufeff"), place)


def _json(path: File, dataset: Dataset) -> Records:
    name = shown(path)
    with _open(path, dataset) as stream:
        document = JsonStream(stream, name, MAX_RECORD_CHARACTERS)

        def cases() -> Records:
            for _ in document.items():
                place = f"{name}:{document.line}"
                yield place, _decoded(document.value(), place)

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


def _yaml(path: File, dataset: Dataset) -> Records:
    check_size(path, MAX_YAML_BYTES, "Use JSONL, which is streamed.")
    with _open(path, dataset) as stream:
        data, origin = parse_yaml(stream.read(), shown(path))
    if isinstance(data, dict) and isinstance(data.get("cases"), list):
        return listed_records(data["cases"], origin, "cases")
    if isinstance(data, list):
        return listed_records(data, origin)
    raise Refused(f"{origin.name}: expected a list of cases, or a `cases:` key that holds one.")


def listed_records(records: list[Json], origin: Origin, *path: str) -> Records:
    """Records that are already in memory, as inline cases are."""
    for index, record in enumerate(records):
        yield origin.places.get((*path, index), f"{origin.name}, case {index + 1}"), record


def _delimited(path: File, dataset: Dataset) -> Records:
    with _open(path, dataset) as stream:
        yield from tables.read_delimited(_lines(stream, shown(path)), shown(path), dataset.fields)


def _parquet(path: File, dataset: Dataset) -> Records:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise missing_extra(f"{shown(path)}: reading Parquet", "tables") from None
    name, number = shown(path), 0
    try:
        with open_bytes(path) as stream, parquet.ParquetFile(stream) as file:
            for batch in file.iter_batches(batch_size=256):
                for record in batch.to_pylist():
                    number += 1
                    values = jsontext.plain(record)
                    if len(jsontext.encode(values)) > MAX_RECORD_CHARACTERS:
                        raise ValueError(f"row {number} is over the limit for one record")
                    yield f"{name}, row {number}", values
    except (ArrowException, OSError, ValueError) as error:
        raise Refused(f"{name}: cannot read it as Parquet: {error}. Export it again.") from None


_READERS: dict[str, Callable[[File, Dataset], Records]] = {
    "jsonl": _jsonl,
    "ndjson": _jsonl,
    "json": _json,
    "yaml": _yaml,
    "yml": _yaml,
    "csv": _delimited,
    "tsv": _delimited,
    "xlsx": tables.read_workbook,
    "parquet": _parquet,
}
