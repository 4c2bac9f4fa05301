"""Finding the runs of a matrix, from its file or from one of its runs."""

from pathlib import Path

import msgspec
from msgspec import Struct

from truegate.core.errors import Refused
from truegate.core.files import check_size, open_text, shown
from truegate.core.jsontext import Json
from truegate.core.report import MATRIX_FORMAT, Report
from truegate.engine.report.load import load_report
from truegate.store.groups import find_group
from truegate.store.store import Location, Store

_MAX_BYTES = 256 * 2**20


class _Cell(Struct):
    values: dict[str, Json]
    report: str


class _Listing(Struct):
    runs: list[_Cell]


def cells_in_file(path: Path) -> list[tuple[dict[str, Json], Path]]:
    """The values and the report file of each cell, if this is the file of a matrix."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return []
    with open_text(path) as stream:
        if f'"{MATRIX_FORMAT}"' not in (start := stream.read(60)):
            return []
        check_size(path, _MAX_BYTES)
        try:
            cells = msgspec.json.decode(start + stream.read(), type=_Listing).runs
        except (msgspec.DecodeError, RecursionError) as error:
            raise Refused(f"{shown(path)}: not a whole matrix: {error}.", "Run it again.") from None
    return [(cell.values, path.parent / Path(cell.report).name) for cell in cells]


def runs_named(reference: str, location: Location) -> list[Report]:
    """One run; or all the cells, for a matrix's file, and for `last` if that is of a matrix."""
    if not cells_in_file(Path(reference).absolute()):
        report = load_report(reference, store=location)
        if not (reference == "last" and report.plan.matrix):
            return [report]
    return matrix_reports(reference, location)


def matrix_reports(reference: str, location: Location) -> list[Report]:
    """Of every cell. `reference` is the matrix's file, or any of its runs."""
    if cells := cells_in_file(Path(reference).absolute()):
        return [load_report(file) for _, file in cells]
    plan, store = load_report(reference, store=location).plan, Store.existing(location)
    if not (plan.matrix and store and (group := find_group(store.database, plan.group_id or ""))):
        raise Refused(
            f"{reference} is one run, and no matrix in this store.",
            "Name another to compare it with.",
        )
    return [load_report(run_id, store=location) for run_id in group.members.values()]
