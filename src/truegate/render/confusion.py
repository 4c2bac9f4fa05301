"""A confusion matrix, and a sweep of thresholds, in the terminal."""

from rich.console import Console

from truegate.analysis.sweep import Sweep
from truegate.core.labels import INDETERMINATE
from truegate.core.report import Classifier, Proportion, Summary
from truegate.core.text import counted, excerpt
from truegate.render import wording
from truegate.render.terminal import Cell, print_columns, text

_WIDEST_MATRIX = 8
_MOST_DISAGREEMENTS = 8
_SHOWN_CASES = 3


def print_confusion(out: Console, summary: Summary, *, whole: bool) -> None:
    """With `whole`, every kind of disagreement is listed."""
    if not (classifier := summary.classifier) or not summary.confusion:
        return
    columns = list(next(iter(summary.confusion.values())))
    if len(columns) <= _WIDEST_MATRIX + 1:
        out.print()
        _print_matrix(out, summary, classifier, columns)
    found = classifier.disagreements
    if shown := found if whole else found[:_MOST_DISAGREEMENTS]:
        rows = [
            (
                excerpt(it.expected, 30),
                excerpt(it.actual, 30),
                f"{it.rows:,}",
                ", ".join(excerpt(name, 30) for name in it.first_cases[:_SHOWN_CASES]),
            )
            for it in shown
        ]
        out.print()
        print_columns(out, ("Expected", "Got", "Rows", "First cases"), rows, right=(2,))
    if len(shown) < len(found):
        out.print(text(f"The commonest {len(shown)} of {len(found):,} disagreements.", "dim"))


def _print_matrix(
    out: Console, summary: Summary, classifier: Classifier, columns: list[str]
) -> None:
    def cell(expected: str, actual: str, count: int) -> Cell:
        wrong = "yellow" if actual == INDETERMINATE else "red"
        return text(f"{count:,}", "dim" if not count else "green" if actual == expected else wrong)

    labels = classifier.labels
    rows: list[list[Cell]] = [
        [
            excerpt(expected, 20),
            *(cell(expected, actual, count) for actual, count in counts.items()),
            wording.rate(labels[expected].recall.rate if expected in labels else None),
        ]
        for expected, counts in summary.confusion.items()
    ]
    precision = [labels[name].precision.rate if name in labels else None for name in columns[:-1]]
    rows.append([text("Precision", "dim"), *map(wording.rate, precision)])
    headings = ("Expected \\ got", *(excerpt(name, 20) for name in columns), "Recall")
    print_columns(out, headings, rows, right=range(1, len(headings)))


def print_sweep(out: Console, sweep: Sweep) -> None:
    """Every twentieth of the range, and the policy's own threshold."""

    def figures(part: Proportion) -> tuple[str, str, str]:
        return f"{part.count:,}/{part.of:,}", wording.rate(part.rate), wording.span(part.interval)

    shown = {step / 20 for step in range(21)} | {sweep.threshold}
    rows = [
        (
            text(f"now {it.threshold:g}", "bold")
            if it.threshold == sweep.threshold
            else f"{it.threshold:.2f}",
            *figures(it.false_positives),
            *figures(it.misses),
        )
        for it in sweep.points
        if it.threshold in shown
    ]
    out.print(text(f"Run {sweep.run_id}: {counted(sweep.rows, 'row')}, strategy {sweep.strategy}"))
    out.print()
    rates = ("Rate", "95% interval")
    headings = ("Review at", "False positives", *rates, "Misses", *rates)
    print_columns(out, headings, rows, right=(0, 1, 2, 4, 5))
    out.print()
    out.print(
        text(
            f"At every threshold: {sweep.flagged_by_rules:,} flagged by rules; "
            f"{sweep.indeterminate:,} indeterminate, and so wrong."
        )
    )
    out.print(text("A threshold chosen on these cases fits them. Check it on others.", "dim"))
