"""Tables as people save them: any common delimiter, titles above the header, blank rows."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from truegate.core.errors import Refused, note, suggest
from truegate.core.jsontext import Json
from truegate.core.paths import name_key
from truegate.core.text import counted, excerpt
from truegate.datasets.dataset import MAX_RECORD_CHARACTERS, Dataset, Fields, over_the_limit

Table = Iterator[tuple[int, list[str]]]
# Where a bad row is noted, if the reading is to go on after it.
Problems = list[Refused] | None

_DELIMITERS = {",": "a comma", ";": "a semicolon", "\t": "a tab", "|": "a bar"}
HEADER_WITHIN = 50


class NoInputColumn(Refused):
    """No header names the input. `columns` are those of the likeliest header."""

    columns: Sequence[str] = ()


def read_delimited(
    lines: Iterator[str], name: str, dataset: Dataset, problems: Problems, *, tabs: bool = False
) -> Iterator[tuple[str, Json]]:
    """The header is the first line that names the input column, and it decides the delimiter."""
    top, delimiters = list(islice(lines, HEADER_WITHIN)), "\t" if tabs else "".join(_DELIMITERS)
    if not dataset.header:
        even = (it for it in sorted(delimiters) if _splits_evenly(top, it))
        return _delimited(
            chain(top, lines), next(even, delimiters[0]), name, 0, problems, headed=False
        )
    readings = [
        (index, delimiter, _cells(line, delimiter))
        for index, line in enumerate(top)
        for delimiter in delimiters
    ]
    start, delimiter, _ = readings[find_header([it for *_, it in readings], name, dataset.fields)]
    return _delimited(chain(top[start:], lines), delimiter, name, start, problems)


def _splits_evenly(lines: list[str], delimiter: str) -> bool:
    with suppress(csv.Error):
        widths = {len(cells) for cells in csv.reader(lines, delimiter=delimiter) if cells}
        return len(widths) == 1 and widths != {1}
    return False


def read_headed(lines: Iterator[str], name: str) -> Iterator[tuple[str, Json]]:
    """For a table with no known column: its first line is the header."""
    skipped, header = next(((at, it) for at, it in enumerate(lines) if it.strip()), (0, ""))
    delimiter = max(_DELIMITERS, key=lambda it: len(_cells(header, it)))
    if not any(cell.strip() for cell in _cells(header, delimiter)):
        raise Refused(f"{name}: the file has no header. Name the columns in its first line.")
    return _delimited(chain([header], lines), delimiter, name, skipped, None)


def _delimited(
    lines: Iterator[str],
    delimiter: str,
    name: str,
    skipped: int,
    problems: Problems,
    *,
    headed: bool = True,
) -> Iterator[tuple[str, Json]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    table = _rows(lines, delimiter, name, skipped, headed, problems)
    if delimiter == "\t":
        table = _tabbed_rows(lines, name, skipped)
    remedy = f"Put quotes around a cell that holds {_DELIMITERS[delimiter]}."
    return table_records(table, name, remedy, problems, headed=headed)


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return []


def _tabbed_rows(lines: Iterator[str], name: str, skipped: int) -> Table:
    """A spreadsheet quotes a cell as in CSV. To other programs a quote is only a character."""
    waiting: deque[str] = deque()

    def ahead() -> Iterator[str]:
        yield from list(waiting)
        for line in lines:
            waiting.append(line)
            yield line

    number, width = skipped + 1, 0
    while first := waiting[0] if waiting else next(ahead(), ""):
        cells, taken = first.rstrip("\r\n").split("\t"), 1
        if '"' in first:
            reader = csv.reader(ahead(), delimiter="\t", strict=True)
            with suppress(csv.Error):
                quoted, spanned = next(reader), list(islice(waiting, reader.line_num))
                are_rows = len(spanned) > 1 and all(it.count("\t") + 1 == width for it in spanned)
                if are_rows and width == 1:
                    raise Refused(
                        f"{name}:{number}: the quote that starts this line may join it to the "
                        "next, or be part of its text. Save the cases as CSV or JSONL."
                    )
                if not are_rows and (len(quoted) == width or len(cells) != width):
                    cells, taken = quoted, len(spanned)
        yield number, cells
        number, width = number + taken, width or len(cells) * bool(first.strip())
        for _ in range(taken):
            waiting.popleft()


def _rows(
    lines: Iterator[str], delimiter: str, name: str, skipped: int, headed: bool, problems: Problems
) -> Table:
    header = next(lines, "")
    # Typed by hand as `id, input`: then the space after a delimiter is layout in every row.
    spaced = headed and f"{delimiter} " in header
    reader = csv.reader(
        chain([header], lines), delimiter=delimiter, strict=True, skipinitialspace=spaced
    )
    while True:
        line = skipped + reader.line_num + 1
        try:
            yield line, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            limit = MAX_RECORD_CHARACTERS // 2**20
            refusal = Refused(
                f"{name}:{line}: cannot read the row ({error}). A quoted cell must end in a quote, "
                f'write a quote inside it as "", and be within {limit} MiB.'
            )
            # Without its header, or past a quote that swallowed other lines, no row can be trusted.
            is_one_row = skipped + 1 < line == skipped + reader.line_num
            note(refusal, problems if is_one_row else None)


def find_header(candidates: Sequence[list[str]], name: str, fields: Fields) -> int:
    """Which candidate is the header. A lone cell may be a title, so several cells go first."""
    wanted = name_key(fields.input or "input")
    names = [[name_key(cell) for cell in cells if cell.strip()] for cells in candidates]
    if not any(names):
        raise Refused(f"{name}: the file holds no cases. Add a header and at least one row.")
    found = [i for i, cells in enumerate(names) if wanted in cells or (cells and wanted == ".")]
    if found:
        return next((index for index in found if len(names[index]) > 1), found[0])
    unsplit = any(re.search("[,;]", cells[0]) for cells in names if len(cells) == 1)
    if unsplit and name.endswith(".tsv"):
        raise Refused(
            f"{name}: its header has no tabs, at which a .tsv file is split.",
            "If it has commas or semicolons, name it .csv.",
        )
    likely = next((i for i, cells in enumerate(names) if len(cells) > 1), None)
    columns = candidates[names.index(next(filter(None, names))) if likely is None else likely]
    refusal = NoInputColumn(
        f"{name}: no header names the column {fields.input or 'input'!r}. "
        f"{suggest(wanted, [excerpt(column, 40) for column in columns])}",
        "Set `fields: {input: COLUMN}` in the suite's `dataset` block. If it has no header, add "
        '`header: false`, and write `input: "0"` for the first column.',
        code="no_input_column",
    )
    refusal.columns = [column.strip() for column in columns if column.strip()]
    raise refusal


def table_records(
    table: Table,
    name: str,
    remedy: str,
    problems: Problems,
    *,
    headed: bool = True,
    ragged: bool = False,
) -> Iterator[tuple[str, Json]]:
    """Unless it is `headed`, columns are numbered from 0. A `ragged` row omits its last blanks."""
    table = (row for row in table if any(map(str.strip, row[1])))
    if not (first := next(table, None)):
        return
    line, cells = first
    header = [cell.strip() if headed else str(at) for at, cell in enumerate(cells)]
    named = [column for column in header if column]
    if len(set(named)) < len(named):
        twice = next(column for index, column in enumerate(named) if column in named[:index])
        raise Refused(f"{name}:{line}: two columns are named {twice!r}. Rename one.")
    # A delimiter at the end of the header must not make room for a cell that was split in two.
    width = max(index for index, column in enumerate(header) if column) + 1
    for line, cells in table if headed else chain([first], table):
        if sum(map(len, cells)) > MAX_RECORD_CHARACTERS:
            raise over_the_limit(f"{name}:{line}")
        if ragged:
            if not headed and len(cells) > width:
                header, width = list(map(str, range(len(cells)))), len(cells)
            cells += [""] * (width - len(cells))
            cells = cells if any(map(str.strip, cells[width:])) else cells[:width]
        if not width <= len(cells) <= len(header) or any(cell.strip() for cell in cells[width:]):
            advice = remedy if len(cells) > width else "Give every row a cell for each column."
            found = counted(len(cells), "cell")
            standard = "the header" if headed else "the first row"
            note(Refused(f"{name}:{line}: {found}, but {standard} has {width}. {advice}"), problems)
        elif headed and [cell.strip() for cell in cells] == header:
            note(Refused(f"{name}:{line}: the header appears again. Delete this row."), problems)
        else:
            record = {column: cell for column, cell in zip(header, cells, strict=False) if column}
            yield f"{name}:{line}", Cells(record)


class Cells(dict[str, str]):
    """A record from a table, where a blank cell is the only way to leave a value out."""
