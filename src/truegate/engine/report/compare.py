"""Comparing two runs, and finding the baseline of a new one."""

import os

from truegate.analysis.baseline import check_usable
from truegate.analysis.pairing import compare_reports
from truegate.core.comparison import Comparison
from truegate.core.errors import Refused
from truegate.core.report import Report
from truegate.engine.report.load import find_report, load_report
from truegate.store.store import Location, Store

Run = Report | str | os.PathLike[str]


def compare(first: Run, second: Run, *, store: Location = None) -> Comparison:
    """Pair two runs case by case. Each is a Report, a report file or a run id.

    Raises Refused where the result would mislead: other graders, or no case in common.
    """
    return compare_reports(report_of(first, store), report_of(second, store))


def report_of(run: Run, store: Location) -> Report:
    return run if isinstance(run, Report) else load_report(run, store=store)


def find_baseline(run: Report | str | None, location: Location) -> Report | None:
    """Planning writes nothing, so a killed run is refused here, and not concluded."""
    if run is None:
        return None
    report = run if isinstance(run, Report) else find_report(run, Store.existing(location))
    if report.status == "settled":
        raise Refused(
            f"Run {report.run_id} stopped early, so it has no result for most of its cases. A "
            "baseline needs them all: name a run without --stop-early."
        )
    check_usable(report)
    return report
