"""A judge measured against labels, and the sample to label."""

from collections import Counter
from collections.abc import Iterator, Mapping

from truegate.analysis.weights import Weights
from truegate.core.calibration import Calibration
from truegate.core.errors import Refused, suggest
from truegate.core.records import Row
from truegate.core.report import Proportion, Report
from truegate.core.scores import criterion_statuses
from truegate.core.text import counted
from truegate.stats.agreement import Table, corrected_rate, kappa, kappa_interval
from truegate.stats.rates import wilson

# A case id and a repeat.
RowKey = tuple[str, int]

_ENOUGH_LABELS = 50
_ENOUGH_OF_EACH = 10
_FIRST_CASES = 100


def calibration(
    report: Report, labels: Mapping[RowKey, bool], grader: str | None, warnings: list[str]
) -> Calibration:
    """Each label is of an answered row. A row with no answer is wrong whoever judges."""
    _check_graded(report, grader)
    cells: Counter[tuple[bool, bool]] = Counter()
    disagreements: dict[str, None] = {}
    answers = passes = 0
    for row in report.rows:
        if row.error is not None:
            continue
        passed = _passed(row, grader)
        answers, passes = answers + 1, passes + passed
        if (label := labels.get((row.case_id, row.repeat))) is not None:
            cells[passed, label] += 1
            if passed != label and len(disagreements) < _FIRST_CASES:
                disagreements[row.case_id] = None
    both, neither = cells[True, True], cells[False, False]
    table = Table(both, cells[True, False], cells[False, True], neither)
    rows, size, good = report.summary.counted, cells.total(), both + cells[False, True]
    cases = answers * report.summary.cases / report.summary.rows
    rate, (low, high) = corrected_rate(table, passes / answers, answers, cases)
    answered, agreed = answers / rows, kappa(table)
    return Calibration(
        run_id=report.run_id,
        grader=grader,
        rows=rows,
        labels=size,
        judged_rate=passes / rows,
        corrected_rate=rate * answered,
        interval=(low * answered, high * answered),
        agreement=_proportion(both + neither, size),
        kappa=agreed,
        kappa_interval=None if agreed is None else kappa_interval(table),
        sensitivity=_proportion(both, good),
        specificity=_proportion(neither, size - good),
        disagreements=list(disagreements),
        warnings=[*warnings, *_warnings(report, size, good, answers)],
    )


def _check_graded(report: Report, grader: str | None) -> None:
    graders = report.summary.graders
    if grader is not None and grader not in graders:
        raise Refused(f"Run {report.run_id} has no grader {grader!r}. {suggest(grader, graders)}")
    if (graders[grader] if grader else report.summary).accuracy is None:
        raise Refused(
            f"Run {report.run_id} has answers that no judge saw. Grade them first: truegate "
            f"regrade {report.run_id}"
        )
    if grader and graders[grader].rows < report.summary.counted:
        raise Refused(
            f"The grader {grader!r} saw only some cases of run {report.run_id}. Name one of the "
            "suite's own, or leave out --grader."
        )


def _passed(row: Row, grader: str | None) -> bool:
    if grader is None:
        return row.status == "pass"
    found = ({it.grader: it.status, **criterion_statuses(it)} for it in row.scores)
    return any(statuses.get(grader) == "pass" for statuses in found)


def _proportion(count: int, of: int) -> Proportion:
    if not of:
        return Proportion(0, 0, None, None)
    return Proportion(count, of, count / of, wilson(count / of, of))


def _warnings(report: Report, size: int, good: int, answers: int) -> Iterator[str]:
    if size < min(_ENOUGH_LABELS, answers):
        yield (
            f"Too few labels to say much: {size:,}. Label at least "
            f"{min(_ENOUGH_LABELS, answers):,} answers."
        )
    for count, label, figure in (
        (good, "pass", "sensitivity"),
        (size - good, "fail", "specificity"),
    ):
        if count < _ENOUGH_OF_EACH:
            yield f"Too few labels are {label} ({count:,}) to measure the judge's {figure} well."
    if unanswered := report.summary.counted - answers:
        yield f"Both rates count as wrong the {counted(unanswered, 'row')} with no answer."
    if Weights(report.plan.selection):
        yield "The run is a weighted sample. Both rates are of its rows, each counted once."
    if report.summary.skipped:
        yield "The run stopped early. Both rates are of the rows that ran."
