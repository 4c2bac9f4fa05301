"""The runs of a matrix, side by side."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from truegate.core.jsontext import as_text
from truegate.core.plan import Cell
from truegate.core.report import Report
from truegate.core.text import excerpt
from truegate.render import facts, wording
from truegate.render.terminal import VERDICT_STYLES, print_columns, text
from truegate.render.wording import cell_name


def _cell(report: Report) -> Cell:
    assert report.plan.matrix
    return report.plan.matrix


def print_matrix(out: Console, reports: Sequence[Report]) -> None:
    names = list(_cell(reports[0]).values)
    rows: list[Sequence[str | Text]] = [
        (
            *(excerpt(as_text(value), 40) for value in _cell(it).values.values()),
            text(it.verdict, VERDICT_STYLES[it.verdict]),
            wording.passed(it.summary),
            wording.span(it.summary.interval),
            wording.duration(it.summary.latency_ms.p95),
            facts.cost(it.spend.cost_usd),
            it.run_id[-6:],
        )
        for it in reports
    ]
    headings = (*names, "Verdict", "Passed", "95% interval", "p95", "Cost", "Run")
    print_columns(out, headings, rows, right=[len(names) + column for column in (1, 3, 4)])
    for report in reports:
        if report.reasons:
            out.print()
            out.print(text(cell_name(_cell(report)), "bold"))
        for reason in report.reasons:
            out.print(Text.assemble("  - ", text(reason.message)))
