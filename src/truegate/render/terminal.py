"""The terminal's building blocks. Every string becomes a Text, so none is ever read as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from truegate.core.text import for_a_log

Cell = str | Text

VERDICT_STYLES = {"passed": "green", "advisory": "yellow", "blocked": "red"}
STATUS_STYLES = {
    "pass": "green",
    "fail": "red",
    "indeterminate": "yellow",
    "ungraded": "dim",
    "skipped": "dim",
}


def console(*, stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:  # A log has no width, and a broken line cannot be searched or pasted.
        made.width = 4000
    return made


def text(content: str, style: str = "") -> Text:
    """One line, whatever the content holds."""
    return Text(for_a_log(content).replace("\n", "\\n").replace("\t", " "), style)


def _cell(content: Cell, style: str = "") -> Text:
    return content if isinstance(content, Text) else text(content, style)


def print_table(out: Console, table: Table) -> None:
    """Without the padding at the end of each line."""
    for line in out.render_lines(table, pad=False):
        joined = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        joined.rstrip()
        out.print(joined, soft_wrap=True)


def print_facts(out: Console, facts: Iterable[tuple[str, Cell]]) -> None:
    """Labels down the left. A fact with no value is left out."""
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in facts:
        if value:
            table.add_row(text(label, "dim"), _cell(value))
    print_table(out, table)


def print_columns(
    out: Console, headings: Sequence[str], rows: Iterable[Sequence[Cell]], right: Sequence[int] = ()
) -> None:
    """`right` lists the columns that hold figures."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for index, heading in enumerate(headings):
        figures = index in right
        table.add_column(
            text(heading), justify="right" if figures else "left", overflow="fold", no_wrap=figures
        )
    for row in rows:
        table.add_row(*map(_cell, row))
    print_table(out, table)


def print_command(out: Console, purpose: str, command: str) -> None:
    out.print(Text.assemble((f"{purpose}: ", "dim"), text(command, "bold")), soft_wrap=True)
