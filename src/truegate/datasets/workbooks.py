"""The rows of an xlsx workbook, with each cell as the text that the sheet shows."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError, iterparse

from truegate.core.errors import Refused, missing_extra, suggest
from truegate.core.files import File, check_size, open_bytes, shown
from truegate.core.jsontext import Json
from truegate.datasets.cell_formats import as_shown
from truegate.datasets.dataset import MAX_WORKBOOK_BYTES, Dataset
from truegate.datasets.tables import HEADER_WITHIN, Problems, find_header, table_records

# How a sheet writes a control character, such as the carriage return of a pasted line.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")
# What the library lets through from a file that is not as a spreadsheet writes it.
_DAMAGE = (
    zipfile.BadZipFile,
    ParseError,
    OSError,
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
)


def read_workbook(path: File, dataset: Dataset, problems: Problems) -> Iterator[tuple[str, Json]]:
    try:
        from openpyxl import load_workbook
    except ImportError:
        raise missing_extra(f"{shown(path)}: reading a workbook", "tables") from None
    name = shown(path)
    check_size(path, MAX_WORKBOOK_BYTES, "Export it as CSV, which is streamed.")
    try:
        with open_bytes(path) as stream, zipfile.ZipFile(stream) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise Refused(
                    f"{name}: unpacks past the limit of {MAX_WORKBOOK_BYTES // 2**20} MiB for a "
                    "workbook. Export it as CSV."
                )
            with warnings.catch_warnings(
                action="ignore"
            ):  # Of styles and extensions that it drops.
                book = load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                sheet, start = _sheet_of_cases(book.worksheets, name, dataset)
                with closing(_rows(sheet, _layout(sheet, archive), name)) as rows:
                    table = (row for row in rows if row[0] >= start)
                    remedy = "Give the column a name in the header, or clear the cell."
                    yield from table_records(
                        table, name, remedy, problems, headed=dataset.header, ragged=True
                    )
    except _DAMAGE as error:
        raise Refused(f"{name}: cannot read it as a workbook: {error}. Save it as .xlsx.") from None


def _sheet_of_cases(sheets: list[Any], name: str, dataset: Dataset) -> tuple[Any, int]:
    """The sheet, and the number of its header's row."""
    if dataset.sheet not in (None, *(titles := [sheet.title for sheet in sheets])):
        raise Refused(
            f"{name}: no sheet is named {dataset.sheet!r}. {suggest(str(dataset.sheet), titles)}"
        )
    starts, refusals = {}, [Refused(f"{name}: the file holds no cases. Add at least one row.")]
    for sheet in (it for it in sheets if dataset.sheet in (None, it.title)):
        sheet.reset_dimensions()  # Which may claim every cell there is.
        with closing(sheet.iter_rows(values_only=True)) as rows:
            top = [[as_shown(it, "General") for it in row] for row in islice(rows, HEADER_WITHIN)]
        try:
            if any(map(any, top)):
                starts[sheet] = find_header(top, name, dataset.fields) + 1 if dataset.header else 1
        except Refused as refusal:
            refusals.insert(-1, refusal)
    if len(starts) > 1:
        raise Refused(
            f"{name}: the sheets {', '.join(repr(it.title) for it in starts)} all hold cases.",
            "Set `sheet` in the suite's `dataset` block.",
            code="several_sheets",
        )
    if not starts:
        raise refusals[0]
    return starts.popitem()


class _Layout(NamedTuple):
    """`merged` has, by row and column, the last row of each merged range that starts there."""

    merged: dict[int, dict[int, int]]
    uncalculated: set[str]


def _layout(sheet: Any, archive: zipfile.ZipFile) -> _Layout:
    """What the library leaves out when it streams a sheet."""
    from openpyxl.utils import range_boundaries

    # A program that cannot calculate saves nothing, or else 0 and this request.
    zero_is_none = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    layout = _Layout(defaultdict(dict), set())
    with archive.open(sheet._worksheet_path) as source:
        for _, element in iterparse(source):
            kind = element.tag.rpartition("}")[2]
            if kind == "c" and len(element) and element[0].tag.endswith("}f"):
                value = element.findtext("{*}v")
                if (not value and element.get("t") != "str") or (value == "0" and zero_is_none):
                    layout.uncalculated.add(element.get("r", ""))
            elif kind == "mergeCell":
                column, first, _, last = range_boundaries(element.attrib["ref"])
                layout.merged[first or 1][column or 1] = last or 1
            elif kind == "row":
                element.clear()
    return layout


def _rows(sheet: Any, layout: _Layout, name: str) -> Generator[tuple[int, list[str]], None, None]:
    """A cell that is merged over several rows stands in each."""
    covering: dict[int, tuple[int, str]] = {}
    with closing(sheet.iter_rows()) as rows:
        for number, row in enumerate(rows, 1):
            if not row or not any(cells := [_text(cell, layout, name) for cell in row]):
                continue
            covering = {column: it for column, it in covering.items() if it[0] >= number}
            for column, (_, text) in covering.items():
                cells += [""] * (column - len(cells))
                cells[column - 1] = text
            for column, last in layout.merged.get(number, {}).items():
                if column <= len(cells):
                    covering[column] = last, cells[column - 1]
            yield number, cells


def _text(cell: Any, layout: _Layout, name: str) -> str:
    if cell.data_type == "e":
        raise Refused(f"{name}: the cell {cell.coordinate} shows the error {cell.value}. Mend it.")
    if layout.uncalculated and getattr(cell, "coordinate", None) in layout.uncalculated:
        raise Refused(
            f"{name}: the formula in {cell.coordinate} has no saved value. Open the workbook in a "
            "spreadsheet and save it, or write the value in its place."
        )
    if isinstance(cell.value, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), cell.value)
    return "" if cell.value is None else as_shown(cell.value, cell.number_format)
