"""Several runs side by side: the cells of their two tables, and those in the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Console

from truegate.analysis.findings import p_in_words, signed, signed_span
from truegate.core.text import counted, excerpt
from truegate.core.variants import Result, Variant, Variants
from truegate.render import facts, wording
from truegate.render.terminal import STATUS_STYLES, print_columns, text

# One that ends in `:` is of figures.
HEADINGS = (
    *("Variant", "Rate:", "95% interval", "Cost:", "p50:", "p95:"),
    *("Points:", "95% interval", "Holm p:", "Finding"),
)
_MOST_CASES = 15


def cells(variant: Variant) -> Sequence[str]:
    errors = [f"{variant.indeterminate:,} indeterminate"] * bool(variant.indeterminate)
    marks = ", ".join([*variant.labels, *errors])
    change = ["", "", "", ""]
    if it := variant.change:
        figures = signed(it.difference), signed_span(it.interval), p_in_words(it.holm_p_value)
        change = [*figures, it.finding.replace("_", " ")]
    return (
        variant.name + f" ({marks})" * bool(marks),
        wording.rate(variant.accuracy),
        wording.span(variant.interval),
        facts.cost(variant.cost_usd),
        facts.latency(variant.latency_p50_ms),
        facts.latency(variant.latency_p95_ms),
        *change,
    )


def tone(result: Result | None) -> str:
    """The status that a cell of the grid is drawn as."""
    if not result:
        return "skipped"
    if result.indeterminate:
        return "indeterminate"
    return "pass" if result.passed == result.rows else "fail"


def word(result: Result | None) -> str:
    if not result:
        return "not run"
    return tone(result) if result.rows == 1 else f"{result.passed:,}/{result.rows:,}"


def grid_caption(found: Variants, shown: int) -> str:
    more = f" Shown: {shown:,}." * (0 < shown < found.differing)
    return f"The variants differ on {found.differing:,} of {counted(found.cases, 'case')}.{more}"


def grid(found: Variants, most: int) -> Iterator[tuple[str, list[Result | None]]]:
    """The first cases on which the variants differ."""
    return (
        (excerpt(it.case_id, 40), it.results) for it in found.grid[: min(most, found.differing)]
    )


def print_variants(out: Console, found: Variants, *, whole: bool = False) -> None:
    rows = [
        [text(case_id), *(text(word(it), STATUS_STYLES[tone(it)]) for it in results)]
        for case_id, results in grid(found, len(found.grid) if whole else _MOST_CASES)
    ]
    if rows:
        print_columns(out, ("Case", *(it.name for it in found.variants)), rows)
    out.print(text(grid_caption(found, len(rows)), "dim"))
    out.print()
    right = [at for at, heading in enumerate(HEADINGS) if heading.endswith(":")]
    print_columns(out, [it.removesuffix(":") for it in HEADINGS], map(cells, found.variants), right)
    out.print()
    out.print(text(found.sentence, "bold"))
