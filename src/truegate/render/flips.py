"""What a regrade changed."""

from rich.console import Console

from truegate.core.report import Report
from truegate.core.text import counted, excerpt
from truegate.core.trace import previous_status
from truegate.render.terminal import STATUS_STYLES, Cell, print_columns, text
from truegate.render.transcript import row_name

_MOST_FLIPS = 20


def print_flips(out: Console, report: Report, *, whole: bool = False) -> None:
    if not report.plan.parent:
        return
    repeated = report.plan.selection.repeated
    flips: list[tuple[Cell, ...]] = []
    for row in report.rows:
        if (before := previous_status(row)) != row.status:
            name = row_name(row, repeated, 60)
            statuses = (text(it, STATUS_STYLES.get(it, "")) for it in (before, row.status))
            flips.append((name, *statuses, excerpt(row.problem, 100)))
    out.print()
    out.print(text(f"{counted(len(flips), 'row')} flipped since run {report.plan.parent}", "bold"))
    if flips:
        print_columns(out, ("Case", "Before", "Now", ""), flips if whole else flips[:_MOST_FLIPS])
    if len(flips) > _MOST_FLIPS and not whole:
        out.print(text(f"`truegate show {report.run_id} --failures` lists them all.", "dim"))
