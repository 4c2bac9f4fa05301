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
# A verdict and a label.
_CELLS = ((True, True), (False, False), (True, False), (False, True))


def calibration(
    report: Report, labels: Mapping[RowKey, bool], grader: str | None, warnings: list[str]
) -> Calibration:
    """Each label is of an answered row. A row with no answer is wrong whoever judges."""
    _check_graded(report, grader)
    cells: Counter[tuple[bool | None, bool]] = Counter()
    disagreements: dict[str, None] = {}
    answers = passes = 0
    for row in report.rows:
        if row.error is not None:
            continue
        passed = judged(row, grader)
        answers, passes = answers + 1, passes + bool(passed)
        if (label := labels.get((row.case_id, row.repeat))) is not None:
            cells[passed, label] += 1
            if passed not in (label, None) and len(disagreements) < _FIRST_CASES:
                disagreements[row.case_id] = None
    both, neither, lenient, harsh = (cells[it] for it in _CELLS)
    # The judged rate counts an error as wrong, so the table that corrects it must too.
    table = Table(both, lenient, harsh + cells[None, True], neither + cells[None, False])
    graded = both + neither + lenient + harsh
    if not graded:
        raise Refused(
            "None of the labelled answers could be graded, so there is nothing to measure.",
            f"Grade them again: truegate resume {report.run_id} --retry-errors",
        )
    verdicts = Table(both, lenient, harsh, neither)
    rows, size, good = report.summary.counted, cells.total(), both + harsh
    cases = answers * report.summary.cases / report.summary.rows
    rate, (low, high) = corrected_rate(table, passes / answers, answers, cases)
    answered, agreed = answers / rows, kappa(verdicts)
    return Calibration(
        run_id=report.run_id,
        grader=grader,
        rows=rows,
        labels=size,
        judged_rate=passes / rows,
        corrected_rate=rate * answered,
        interval=(low * answered, high * answered),
        agreement=_proportion(both + neither, graded),
        kappa=agreed,
        kappa_interval=None if agreed is None else kappa_interval(verdicts),
        sensitivity=_proportion(both, good),
        specificity=_proportion(neither, graded - good),
        disagreements=list(disagreements),
        warnings=[
            *warnings,
            *_ungraded(size - graded),
            *_warnings(report, size, good, graded - good, answers),
        ],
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


def judged(row: Row, grader: str | None) -> bool | None:
    """Whether it passed the row, or None if it could not tell."""
    found = ({it.grader: it.status, **criterion_statuses(it)} for it in row.scores)
    scores = (statuses[grader] for statuses in found if grader in statuses)
    status = row.status if grader is None else next(scores, None)
    return status == "pass" if status in ("pass", "fail") else None


def _ungraded(count: int) -> Iterator[str]:
    if count:
        yield (
            f"{counted(count, 'labelled answer')} could not be graded, as when a judge's call "
            "fails. That is no disagreement: only the two rates count them."
        )


def _proportion(count: int, of: int) -> Proportion:
    if not of:
        return Proportion(0, 0, None, None)
    return Proportion(count, of, count / of, wilson(count / of, of))


def _warnings(report: Report, size: int, good: int, bad: int, answers: int) -> Iterator[str]:
    if size < min(_ENOUGH_LABELS, answers):
        yield (
            f"Too few labels to say much: {size:,}. Label at least "
            f"{min(_ENOUGH_LABELS, answers):,} answers."
        )
    for count, label, figure in (
        (good, "pass", "sensitivity"),
        (bad, "fail", "specificity"),
    ):
        if count < _ENOUGH_OF_EACH:
            yield f"Too few labels are {label} ({count:,}) to measure the judge's {figure} well."
    if unanswered := report.summary.counted - answers:
        yield f"Both rates count as wrong the {counted(unanswered, 'row')} with no answer."
    if Weights(report.plan.selection):
        yield "The run is a weighted sample. Both rates are of its rows, each counted once."
    if report.summary.skipped:
        yield "The run stopped early. Both rates are of the rows that ran."
