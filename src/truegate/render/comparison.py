"""A comparison on one screen, ending with what it found."""

from collections.abc import Callable, Iterator

from rich.console import Console
from rich.text import Text

from truegate.analysis.findings import edited, p_in_words, signed, signed_span
from truegate.core.comparison import Comparison, Flip, Shift, Unpaired
from truegate.core.money import show_usd
from truegate.core.text import counted, excerpt, percent, some_of
from truegate.render import metrics, wording
from truegate.render.outline import finding_badge
from truegate.render.strictness import print_matrices, strictness_facts
from truegate.render.terminal import Cell, print_columns, print_facts, text

_STYLES = {"better": "green", "worse": "red", "cannot_tell": "yellow"}
_MOST_IDS = 10
_MOST_CATEGORIES = 8


def print_comparison(out: Console, comparison: Comparison, *, whole: bool = False) -> None:
    """With `whole`, every category is shown, and every case that the comparison lists."""
    print_facts(out, _facts(comparison, None if whole else _MOST_IDS))
    if comparison.strictness:
        print_matrices(out, comparison.strictness)
    if comparison.categories:
        _print_categories(out, comparison, None if whole else _MOST_CATEGORIES)
    out.print()
    doubtful = comparison.finding == "better" and finding_badge(comparison) != "better"
    style = "yellow" if doubtful else _STYLES[comparison.finding]
    out.print(text(comparison.sentence, f"bold {style}"))


def _facts(found: Comparison, most: int | None) -> Iterator[tuple[str, Cell]]:
    for label, side in (("First", found.first), ("Second", found.second)):
        notes = [excerpt(side.suite, 60), *side.labels]
        notes += [f"{side.indeterminate:,} indeterminate"] if side.indeterminate else []
        yield label, f"{percent(side.rate)}  {side.title} ({', '.join(notes)})"
    over = f"  (95% interval {signed_span(found.interval)}; {counted(found.cases, 'paired case')})"
    yield "Difference", Text.assemble((f"{signed(found.difference)} points", "bold"), over)
    yield "p-value", p_in_words(found.p_value)
    yield "Regressed", _flips(found.regressed, found.regressed_cases, most)
    yield "Improved", _flips(found.improved, found.improved_cases, most)
    yield from strictness_facts(found.strictness, most)
    for label, cases in (
        ("Only in first", found.only_in_first),
        ("Only in second", found.only_in_second),
        ("Changed", found.changed),
    ):
        if cases.count:
            yield label, _listed(cases, most)
    yield "Edits", edited(found, most or len(found.edits))
    yield from metrics.changes(found)
    if found.first.path:  # A baseline file has none of these.
        return
    yield "Cost a row", _shift(found.cost_usd_per_row, show_usd)
    yield "Latency p50", _shift(found.latency_p50_ms, wording.duration)
    yield "Latency p95", _shift(found.latency_p95_ms, wording.duration)


def _flips(count: int, flips: list[Flip], most: int | None) -> str:
    return _listed(Unpaired(count, [flip.case_id for flip in flips]), most)


def _listed(cases: Unpaired, most: int | None) -> str:
    names = [excerpt(name, 60) for name in cases.ids[:most]]
    return f"{cases.count:,}: {some_of(names, cases.count)}" if names else "0"


def _shift(shift: Shift, show: Callable[[float], str]) -> str:
    first, second = shift.first, shift.second
    if not (first or second):
        return ""
    figures = " to ".join("unknown" if it is None else show(it) for it in (first, second))
    return f"{figures} ({second / first - 1:+.0%})" if first and second is not None else figures


def _print_categories(out: Console, found: Comparison, most: int | None) -> None:
    items = sorted(found.categories.items(), key=lambda it: (it[1].p_value, it[1].difference))
    rows = [
        (
            excerpt(name, 40) or "(none)",
            f"{it.cases:,}",
            signed(it.difference),
            signed_span(it.interval),
            p_in_words(it.holm_p_value),
            text("" if it.finding == "cannot_tell" else it.finding, _STYLES[it.finding]),
        )
        for name, it in items[:most]
    ]
    out.print()
    headings = ("Category", "Cases", "Change", "95% interval", "Holm p", "")
    print_columns(out, headings, rows, right=(1, 2))
    if len(rows) < len(items):
        out.print(text(f"The clearest {len(rows)} of {len(items):,}.", "dim"))
