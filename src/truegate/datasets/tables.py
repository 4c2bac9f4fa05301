"""Tables as people save them: any common delimiter, titles above the header, blank rows."""

import csv
import datetime
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from truegate.core.errors import Refused, missing_extra, suggest
from truegate.core.files import File, check_size, open_bytes, shown
from truegate.core.jsontext import Json
from truegate.core.text import counted, excerpt
from truegate.datasets.dataset import MAX_RECORD_CHARACTERS, MAX_WORKBOOK_BYTES, Dataset, Fields

Table = Iterator[tuple[int, list[str]]]

_DELIMITERS = {",": "a comma", ";": "a semicolon", "\t": "a tab", "|": "a bar"}
_HEADER_WITHIN = 50


def read_delimited(lines: Iterator[str], name: str, fields: Fields) -> Iterator[tuple[str, Json]]:
    """The header is the first line that names the input column, and it decides the delimiter."""
    top = list(islice(lines, _HEADER_WITHIN))
    readings = [
        (index, delimiter, _cells(line, delimiter))
        for index, line in enumerate(top)
        for delimiter in _DELIMITERS
    ]
    start, delimiter, _ = readings[_header([cells for *_, cells in readings], name, fields)]
    return _delimited(chain(top[start:], lines), delimiter, name, start)


def read_headed(lines: Iterator[str], name: str) -> Iterator[tuple[str, Json]]:
    """For a table with no known column: its first line is the header."""
    skipped, header = next(((at, it) for at, it in enumerate(lines) if it.strip()), (0, ""))
    delimiter = max(_DELIMITERS, key=lambda it: len(_cells(header, it)))
    if not any(cell.strip() for cell in _cells(header, delimiter)):
        raise Refused(f"{name}: the file has no header. Name the columns in its first line.")
    return _delimited(chain([header], lines), delimiter, name, skipped)


def _delimited(
    lines: Iterator[str], delimiter: str, name: str, skipped: int
) -> Iterator[tuple[str, Json]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    table = _rows(lines, delimiter, name, skipped)
    return _records(table, name, f"Put quotes around a cell that holds {_DELIMITERS[delimiter]}.")


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return []


def _rows(lines: Iterator[str], delimiter: str, name: str, skipped: int) -> Table:
    header = next(lines)
    # Typed by hand as `id, input`: then the space after a delimiter is layout in every row.
    spaced = f"{delimiter} " in header
    reader = csv.reader(
        chain([header], lines), delimiter=delimiter, strict=True, skipinitialspace=spaced
    )
    line = skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise Refused(
            f"{name}:{line}: cannot read the row ({error}). A quoted cell must end in a quote, "
            'write a quote inside it as "", and be within the limit for one record.'
        ) from None


def _header(candidates: Sequence[list[str]], name: str, fields: Fields) -> int:
    """Which candidate is the header. A lone cell may be a title, so several cells go first."""
    wanted = (fields.input or "input").casefold()
    names = [[cell.strip().casefold() for cell in cells if cell.strip()] for cells in candidates]
    if not any(names):
        raise Refused(f"{name}: the file holds no cases. Add a header and at least one row.")
    found = [i for i, cells in enumerate(names) if wanted in cells or (cells and wanted == ".")]
    if found:
        return next((index for index in found if len(names[index]) > 1), found[0])
    likely = next((i for i, cells in enumerate(names) if len(cells) > 1), None)
    columns = candidates[names.index(next(filter(None, names))) if likely is None else likely]
    raise Refused(
        f"{name}: no header names the column {fields.input or 'input'!r}. Set `fields: "
        f"{{input: COLUMN}}` in the suite's `dataset` block. "
        f"{suggest(wanted, [excerpt(column, 40) for column in columns])}"
    )


def _records(table: Table, name: str, remedy: str) -> Iterator[tuple[str, Json]]:
    line, cells = next(table)
    header = [cell.strip() for cell in cells]
    named = [column for column in header if column]
    if len(set(named)) < len(named):
        twice = next(column for index, column in enumerate(named) if column in named[:index])
        raise Refused(f"{name}:{line}: two columns are named {twice!r}. Rename one.")
    # A delimiter at the end of the header must not make room for a cell that was split in two.
    width = max(index for index, column in enumerate(header) if column) + 1
    for line, cells in table:
        if not any(cell.strip() for cell in cells):
            continue
        if not width <= len(cells) <= len(header) or any(cell.strip() for cell in cells[width:]):
            advice = remedy if len(cells) > width else "Give every row a cell for each column."
            found = counted(len(cells), "cell")
            raise Refused(f"{name}:{line}: {found}, but the header has {width}. {advice}")
        if [cell.strip() for cell in cells] == header:
            raise Refused(f"{name}:{line}: the header appears again. Delete this row.")
        record = {column: cell for column, cell in zip(header, cells, strict=False) if column}
        yield f"{name}:{line}", Cells(record)


class Cells(dict[str, str]):
    """A record from a table, where a blank cell is the only way to leave a value out."""


def read_workbook(path: File, dataset: Dataset) -> Iterator[tuple[str, Json]]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise missing_extra(f"{shown(path)}: reading a workbook", "tables") from None
    name = shown(path)
    check_size(path, MAX_WORKBOOK_BYTES, "Export it as CSV, which is streamed.")
    try:
        with open_bytes(path) as stream, zipfile.ZipFile(stream) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise Refused(f"{name}: unpacks past the limit for a workbook. Export it as CSV.")
        with open_bytes(path) as stream, CalamineWorkbook.from_filelike(stream) as workbook:
            if dataset.sheet not in (None, *workbook.sheet_names):
                choices = suggest(str(dataset.sheet), workbook.sheet_names)
                raise Refused(f"{name}: no sheet is named {dataset.sheet!r}. {choices}")
            sheets = {
                title: _texts(workbook.get_sheet_by_name(title).to_python(skip_empty_area=False))
                for title in ([dataset.sheet] if dataset.sheet else workbook.sheet_names)
            }
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        raise Refused(f"{name}: cannot read it as a workbook: {error}. Save it as .xlsx.") from None
    rows, start = _sheet_of_cases(sheets, name, dataset.fields)
    table = islice(enumerate(rows, 1), start, None)
    return _records(table, name, "Give the column a name in the header, or clear the cell.")


def _sheet_of_cases(
    sheets: dict[str, list[list[str]]], name: str, fields: Fields
) -> tuple[list[list[str]], int]:
    headers, refusals = {}, []
    for title, rows in sheets.items():
        try:
            headers[title] = _header(rows[:_HEADER_WITHIN], name, fields)
        except Refused as refusal:
            refusals.append(refusal)
    if not headers:
        raise refusals[0]
    if len(headers) > 1:
        raise Refused(
            f"{name}: the sheets {', '.join(map(repr, headers))} all hold cases. "
            "Set `sheet` in the suite's `dataset` block."
        )
    title, start = headers.popitem()
    return sheets[title], start


def _texts(rows: Iterable[Sequence[object]]) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in rows]


def _text(cell: object) -> str:
    """A cell as the same sheet would have it when saved as CSV."""
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(cell)
