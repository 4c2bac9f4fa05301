"""Comparing runs, and finding the baseline of a new one."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import overload

from truegate.analysis.baseline import check_usable
from truegate.analysis.pairing import compare_reports
from truegate.analysis.variants import compare_variants
from truegate.core.baseline import BaselineFile
from truegate.core.comparison import Comparison
from truegate.core.errors import Refused
from truegate.core.jsontext import Json, as_text
from truegate.core.report import Report
from truegate.core.secrets import may_be_masked
from truegate.core.variants import Variants
from truegate.engine.report.baseline_file import ENDING, file_of_cell, read_baseline
from truegate.engine.report.load import find_report, load_report
from truegate.engine.report.matrix import cells_in_file
from truegate.engine.suite.loading import LoadedSuite
from truegate.engine.suite.options import VerdictOptions
from truegate.store.store import Location, Store

Run = Report | str | os.PathLike[str]
Earlier = Report | BaselineFile


@overload
def compare(first: Run, second: Run, *, store: Location = None) -> Comparison: ...
@overload
def compare(
    first: Run, second: Run, third: Run, *more: Run, store: Location = None
) -> Variants: ...
def compare(first: Run, second: Run, *more: Run, store: Location = None) -> Comparison | Variants:  # type: ignore[misc]
    """Pair runs case by case with the first. Each is a Report, a report file or a run id.

    Raises Refused where the result would mislead: no grader or no case in common.
    """
    reports = [report_of(run, store) for run in (first, second, *more)]
    return compare_variants(reports) if more else compare_reports(*reports)


def report_of(run: Run, store: Location) -> Report:
    return run if isinstance(run, Report) else load_report(run, store=store)


def own_baseline(suite: LoadedSuite, options: VerdictOptions | None = None) -> str | None:
    """The file that the suite names, or else the options' fallback."""
    if name := suite.settings.baseline:
        return os.path.normpath(suite.workspace.folder / name)
    wanted = options and not (options.no_baseline or options.no_judge)
    return options.fallback_baseline if options and wanted else None


def find_baselines(
    run: Report | str | None, location: Location, cells: Sequence[Mapping[str, Json]]
) -> list[Earlier | None]:
    """One for each cell: its own baseline file, or in the file of a matrix, the cell with the same
    values. Anything else serves all the cells."""
    if isinstance(run, str) and run.lower().endswith(ENDING):
        shared = Path(run).absolute()
        own = (file_of_cell(shared, values) for values in cells)
        paths = [it if it.exists() or not shared.exists() else shared for it in own]
        files = {path: read_baseline(path) for path in dict.fromkeys(paths)}
        return [files[path] for path in paths]
    if not isinstance(run, str) or not (earlier := cells_in_file(Path(run).absolute())):
        return [find_baseline(run, location)] * len(cells)
    found = []
    for values in cells:
        if not (same := [file for then, file in earlier if may_be_masked(then, values)]):
            raise Refused(
                f"{run} is of a matrix that has no cell {as_text(dict(values))}.",
                "Name the report of one cell, or start afresh with --no-baseline.",
            )
        found.append(find_baseline(str(same[0]), location))
    return found


def find_baseline(run: Report | str | None, location: Location) -> Earlier | None:
    """Planning writes nothing, so a killed run is refused here, and not concluded."""
    if run is None:
        return None
    if isinstance(run, str) and run.lower().endswith(ENDING):
        return read_baseline(Path(run).absolute())
    report = run if isinstance(run, Report) else find_report(run, Store.existing(location))
    if report.status == "settled":
        raise Refused(
            f"Run {report.run_id} stopped early, so it has no result for most of its cases.",
            "A baseline needs them all: name a run without --stop-early.",
        )
    check_usable(report)
    return report
